/* Rematerialisation across barriers. A barrier is a small tensor that cannot be used until much of a large tensor has
 * streamed by, such as the mean in a normalisation. A reader of both would need the large tensor to be held whole. This
 * pass computes the large tensor a second time instead, so that both copies can stream:
 *
 *   y = conv(x)              y = conv(x)
 *   m = mean(y)       ->     m = mean(y)
 *   z = y - m                z = conv(x) - m
 *
 * A tensor is small if it has at most `kept_bytes`. These small tensors are barriers:
 * - A reduction in which the terms of one element are spread over more than `kept_bytes` of the operand. The sum in a
 *   softmax over the last axis is not one, since its terms lie together.
 * - A tensor that is computed as a large one streams by, if a reader needs much of it at once, as attention needs its
 *   keys.
 * - A slice that reads a large tensor out of step, as passes/rematerialise/producers.h defines that. */
#ifndef LT_PASSES_REMATERIALISE_BARRIERS_H
#define LT_PASSES_REMATERIALISE_BARRIERS_H

#include "graph/graph.h"

/* Rewrites an optimised graph so that no large computed tensor is held across a barrier, or held for readers that go
 * through it in different orders. Keeps the guarantees of lt_optimise. `result` must be initialised and empty. It stays
 * empty if nothing would change, or if it would have more than `node_limit` nodes. */
lt_status lt_recompute_across_barriers(const lt_graph *graph, int64_t kept_bytes, int node_limit, lt_graph *result,
                                       lt_error *error);

#endif
