/* The first half of lt_recompute: readers that cannot share a stream get producers of their own. */
#ifndef LT_PASSES_SEPARATE_H
#define LT_PASSES_SEPARATE_H

#include "graph/graph.h"

/* The axis that a tensor is likely to stream along: the first that is long, or else the longest. 0 for a scalar. */
int lt_leading_axis(const lt_shape *shape);

/* Whether a node reads an operand of more than `kept_bytes` out of step with others that go through it from start to
 * end: backwards, only a part of it, or as one of several parts in a row. */
bool lt_reads_apart(const lt_node *node, int input, int64_t kept_bytes);

/* Whether a node is computed once and held, however many need it. */
bool lt_is_kept(const lt_node *node, int64_t kept_bytes);

/* Gives each such reader a copy of all that it needs and is not kept. May leave nodes that nothing reads. Leaves
 * `result` empty where nothing would change, or where it would pass `node_limit` nodes. */
lt_status lt_separate(const lt_graph *graph, int64_t kept_bytes, int node_limit, lt_graph *result, lt_error *error);

#endif
