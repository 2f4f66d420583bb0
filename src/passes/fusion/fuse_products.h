/* Epilogue fusion. A convolution or a matrix product absorbs the scales, biases, residual sum and activation that
 * follow it, and a convolution also absorbs the zero padding before it. This is how a BatchNorm disappears in
 * inference:
 *
 *   relu(conv(pad(x), w) * scale + bias + skip)    ->    conv(x, w * scale) with padding, bias, residual and clamp
 *
 * A product absorbs a map only if nothing else reads the product's result. The pass also marks the convolutions that
 * must not use Winograd's method, as passes/fusion/sensitivity.h explains. */
#ifndef LT_PASSES_FUSION_FUSE_PRODUCTS_H
#define LT_PASSES_FUSION_FUSE_PRODUCTS_H

#include "passes/rewrite.h"

void lt_fuse_products(lt_rewrite *rewrite);

#endif
