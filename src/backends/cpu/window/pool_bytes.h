/* Runs max pools of 8-bit integers, and estimates their cost. */
#ifndef LT_BACKENDS_CPU_WINDOW_POOL_BYTES_H
#define LT_BACKENDS_CPU_WINDOW_POOL_BYTES_H

#include "graph/backend.h"

void lt_pool_bytes_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);
void lt_pool_bytes_run(const lt_call *call);

#endif
