/* Random numbers without state: each is a hash of its position, so any region, layout and recomputation draws the same.
 */
#ifndef LT_OPS_RANDOM_H
#define LT_OPS_RANDOM_H

#include "graph/graph.h"

extern const lt_op lt_op_random;

/* A float32 tensor, uniform in [0, 1). `seed` is an int64 tensor of one element, and `stream` tells apart the tensors
 * that share it. */
lt_node *lt_random(lt_graph *graph, lt_node *seed, uint64_t stream, const lt_shape *shape);

#endif
