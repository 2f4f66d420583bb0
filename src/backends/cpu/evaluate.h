/* Computes small constant tensors whole, without a plan. Formats use it for shape arithmetic, and passes use it for
 * constant folding. */
#ifndef LT_BACKENDS_CPU_EVALUATE_H
#define LT_BACKENDS_CPU_EVALUATE_H

#include "graph/graph.h"

/* Computes `node` from the whole values of its inputs, on one thread, with the scalar kernels. The result is row-major
 * and lies in `zone`. A constant leaf is read from its storage. */
lt_status lt_evaluate_node(const lt_node *node, void *const *inputs, lt_zone *zone, void **values, lt_error *error);

/* Computes a constant node and all that it depends on. Fails if these take more than `limit_bytes` together. */
lt_status lt_evaluate(const lt_graph *graph, const lt_node *node, int64_t limit_bytes, lt_zone *zone, void **values,
                      lt_error *error);

#endif
