/* The gradient of a slice is padded with zeros, so the gradient of a split or a roll is a sum of padded parts:
 *
 *   [a 0 0] + [0 b 0] + [0 0 c]    becomes    concat(a, b, c)
 *
 * The concat writes each element once, and no part ever exists at the full size. */
#ifndef LT_PASSES_SIMPLIFY_PADDED_SUMS_H
#define LT_PASSES_SIMPLIFY_PADDED_SUMS_H

#include "graph/graph.h"

/* If `a` and `b` only pad one axis with zeros, and their parts meet, returns their sum as a concat, padded as far as it
 * still needs. Otherwise returns NULL, without failing the graph. */
lt_node *lt_join_padded(lt_graph *graph, lt_node *a, lt_node *b);

#endif
