/* A reshape is a copy, and a sum of its result seldom needs that copy. Exporters write a GroupNorm this way:
 *
 *   mean(reshape(x, [n, groups, rest]), rest)    ->    mean(reshape(mean(x, pixels), [n, groups, channels]), channels)
 */
#ifndef LT_PASSES_SIMPLIFY_RESHAPED_SUMS_H
#define LT_PASSES_SIMPLIFY_RESHAPED_SUMS_H

#include "graph/graph.h"

/* Returns what `reduce` gives for `operand`, without reading that. Returns NULL unless `operand` is a reshape, the
 * reduction is a sum, a mean or a variance, and it leaves little or nothing to reshape. */
lt_node *lt_reduce_before_reshape(lt_graph *graph, const lt_node *reduce, const lt_node *operand);

#endif
