/* Runs separable filters in float64, with one plain loop over each output's taps. It is for accuracy, not for speed. */
#ifndef LT_BACKENDS_CPU_WINDOW_SEPARABLE_DOUBLE_H
#define LT_BACKENDS_CPU_WINDOW_SEPARABLE_DOUBLE_H

#include "graph/backend.h"
#include "ops/window/separable.h"

void lt_separable_double_cost(const lt_separable *filter, const lt_machine *machine, const lt_shape *extent,
                              lt_cost *cost);
void lt_separable_double_run(const lt_separable *filter, const lt_call *call);

#endif
