/* Runs any separable filter, and estimates its cost. */
#ifndef LT_BACKENDS_CPU_WINDOW_SEPARABLE_H
#define LT_BACKENDS_CPU_WINDOW_SEPARABLE_H

#include "graph/backend.h"
#include "ops/window/separable.h"

void lt_separable_cost(const lt_separable *filter, const lt_node *node, const lt_machine *machine,
                       const lt_shape *extent, lt_cost *cost);
void lt_separable_run(const lt_separable *filter, const lt_call *call);

#endif
