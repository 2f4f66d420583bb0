/* Takes from products the work that a library would leave to a pass of its own, so that loop fusion can place it, and
 * gives them the work that they do for less.
 *
 * Filters that several convolutions share, or that are rearranged anyway, become a plain tensor. A packing node would
 * be repeated for each reader, and be one more copy:
 *
 *     conv(x, pack_filters(flip(w)))   becomes   conv(x, cast(transpose(flip(w))))
 *
 * An addend that the library cannot take goes to a map, if that can go into its readers:
 *
 *     map(matmul(x, w, bias))   becomes   map(add(matmul(x, w), bias))
 *
 * The gradient of shared filters is summed by the pass that widens it:
 *
 *     add(earlier, filter_gradient(x, g))   becomes   filter_gradient(x, g, earlier) */
#ifndef LT_BACKENDS_CUDA_FUSION_PRODUCTS_H
#define LT_BACKENDS_CUDA_FUSION_PRODUCTS_H

#include "passes/rewrite.h"

void lt_adapt_products(lt_rewrite *rewrite);

#endif
