/* Max pools of 8-bit tensors, which give that type. A window that misses the input gives the type's lowest number. */
#ifndef LT_OPS_POOL_BYTES_H
#define LT_OPS_POOL_BYTES_H

#include "graph/backend.h"

void lt_pool_bytes_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);
void lt_pool_bytes_run(const lt_call *call);

#endif
