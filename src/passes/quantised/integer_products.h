/* Turns a convolution or a matrix product of two dequantised tensors into an integer product of their codes:
 *
 *   quantise(relu(conv(dequantise(x), dequantise(w))))    ->    integer_product(x, w), which clamps and requantises
 *
 * The integer product absorbs the quantisation that follows it, any clamp before that quantisation, and then a
 * quantised residual sum. It still rounds at every place where the model rounds.
 *
 * A product with int32 or float32 results absorbs a cast to float32, and factors and terms for each column. */
#ifndef LT_PASSES_QUANTISED_INTEGER_PRODUCTS_H
#define LT_PASSES_QUANTISED_INTEGER_PRODUCTS_H

#include "passes/rewrite.h"

void lt_use_integer_products(lt_rewrite *rewrite);

#endif
