/* Finds attention among the primitives that lowering has made, however the model writes it, and replaces it by the
 * attention primitive:
 *
 *     matmul(q, k) -> scales, biases, masks -> softmax -> masks, dropout -> matmul(.., v)    =>    attention(q, k, v,
 * ..)
 *
 * Reshapes, transposes and casts may lie anywhere along the way, and either product may have its operands swapped.
 * The chain stays as it is if anything else reads its scores or its weights, if it computes in float64, or if it would
 * gain nothing because the scores are smaller than its operands.
 *
 * The pass must run before autodiff, whose backward pass would read the weights. */
#ifndef LT_PASSES_ATTENTION_RECOGNISE_H
#define LT_PASSES_ATTENTION_RECOGNISE_H

#include "passes/rewrite.h"

void lt_recognise_attention(lt_rewrite *rewrite);

/* The same, for a graph that is going to be differentiated. */
void lt_recognise_trained_attention(lt_rewrite *rewrite);

#endif
