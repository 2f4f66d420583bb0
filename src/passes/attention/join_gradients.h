/* Autodiff gives each operand of an attention a gradient node of its own, and each of those computes the scores. This
 * pass joins them, so that they share one pass over the scores:
 *
 *     attention_gradient(queries), attention_gradient(keys), ..    =>    slices of attention_gradient(queries, keys,
 * ..)
 *
 * It needs a graph in which equal nodes have been merged. */
#ifndef LT_PASSES_ATTENTION_JOIN_GRADIENTS_H
#define LT_PASSES_ATTENTION_JOIN_GRADIENTS_H

#include "passes/rewrite.h"

void lt_join_attention_gradients(lt_rewrite *rewrite);

bool lt_has_attention_gradients(const lt_graph *graph);

#endif
