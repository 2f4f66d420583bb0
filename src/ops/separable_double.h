/* Separable filters in float64: one plain loop over each output's taps, for accuracy rather than speed. */
#ifndef LT_OPS_SEPARABLE_DOUBLE_H
#define LT_OPS_SEPARABLE_DOUBLE_H

#include "ops/window/separable.h"

void lt_separable_double_cost(const lt_separable *filter, const lt_machine *machine, const lt_shape *extent,
                              lt_cost *cost);
void lt_separable_double_run(const lt_separable *filter, const lt_call *call);

#endif
