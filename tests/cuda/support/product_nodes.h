/* Products of random constants, whose sums are about 1. Their tensors have the given type, but now and then one is
 * float32, as the passes leave some. */
#ifndef LT_TESTS_CUDA_PRODUCT_NODES_H
#define LT_TESTS_CUDA_PRODUCT_NODES_H

#include "support/product_cases.h"

const lt_node *typed_conv(fixture *f, const conv_layer *l, lt_dtype dtype);
const lt_node *typed_filter_gradient(fixture *f, const conv_layer *l, lt_dtype dtype);

/* It has random batch axes, some of them broadcast. */
const lt_node *typed_matmul(fixture *f, lt_dtype dtype);

#endif
