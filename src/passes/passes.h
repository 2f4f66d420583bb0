/* Graph rewrites. Each reads one graph and builds another, which shares no memory with it. */
#ifndef LT_PASSES_PASSES_H
#define LT_PASSES_PASSES_H

#include "graph/graph.h"

/* Computed constants up to this size are shared by their readers. */
#define LT_SMALL_CONSTANT_BYTES (8 * LT_KIB)

/* Turns a lowered graph into the one that the planner takes. `result` is initialised and empty. In it:
 * - every node leads to an output;
 * - activations and packed weights are kept as `precision` says;
 * - every output has a node of its own, which is not a leaf;
 * - nodes are ordered to free bytes early, one branch after another;
 * - a computed constant that is not small serves one reader, and stands directly before it, as a packing node does.
 *   Only one that takes dozens of nodes to compute is treated like any other tensor. */
lt_status lt_optimise(const lt_graph *graph, lt_precision precision, lt_graph *result, lt_error *error);

/* Rewrites an optimised graph so that no computed tensor of more than `kept_bytes` is held across a barrier: it is
 * computed again from those that are kept. A barrier is a reduction to within that size whose terms for one element
 * are spread over more, which those of a softmax over the last axis are not; or a kept tensor that a reader needs much
 * of at once, as attention does its keys. Nor is one held for readers that go through it in different orders. Keeps the
 * guarantees of lt_optimise.
 * Leaves `result` empty where nothing would change, or where it would pass `node_limit` nodes. */
lt_status lt_recompute(const lt_graph *graph, int64_t kept_bytes, int node_limit, lt_graph *result, lt_error *error);

/* As a number of segments: the backward pass begins by computing the whole forward one again. */
#define LT_ALL_AGAIN INT32_MAX

/* Rewrites an optimised graph so that its backward pass computes forward tensors again instead of having them saved.
 * Cheap ones are computed from those that are saved anyway. With more than one segment, the forward pass is cut into
 * parts that each save about that share of the bytes, and all but the last are computed again from where they start.
 * Tensors within `small_bytes` are always saved. Keeps the guarantees of lt_optimise. */
lt_status lt_checkpoint(const lt_graph *graph, int segments, int64_t small_bytes, lt_graph *result, lt_error *error);

#endif
