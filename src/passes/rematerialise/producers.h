/* Gives a reader that goes through a large tensor out of step with the other readers its own copy of the tensor's
 * producers.
 *
 * Circular padding needs a tensor's last rows before its first, and a detector's head joins its levels one after
 * another. With shared producers, the whole tensor would wait in memory for the later reader. A copy of the producers
 * computes only the region that its own reader needs:
 *
 *   y = conv(x);  z = y + flip(y)    ->    z = conv(x) + flip(conv(x)) */
#ifndef LT_PASSES_REMATERIALISE_PRODUCERS_H
#define LT_PASSES_REMATERIALISE_PRODUCERS_H

#include "graph/graph.h"

/* Returns the axis that a tensor is likely to stream along: the first long one, or else the longest. It is 0 for a
 * scalar. */
int lt_leading_axis(const lt_shape *shape);

/* True if the operand has more than `kept_bytes`, and the node does not read it in step with a reader that goes from
 * start to end. That is so if the node reads it backwards, reads at most half of it, or concatenates it with other
 * tensors along the leading axis. */
bool lt_reads_out_of_step(const lt_node *node, int input, int64_t kept_bytes);

/* True for a node that exists once, however many readers need it: a leaf, or a tensor that is small enough to hold.
 * Any other node may be computed again. */
bool lt_is_kept(const lt_node *node, int64_t kept_bytes);

/* Gives each reader that is out of step a copy of all the nodes that it depends on, back to the kept ones. May leave
 * dead nodes. `result` stays empty if nothing would change, or if it would have more than `node_limit` nodes. */
lt_status lt_duplicate_producers(const lt_graph *graph, int64_t kept_bytes, int node_limit, lt_graph *result,
                                 lt_error *error);

#endif
