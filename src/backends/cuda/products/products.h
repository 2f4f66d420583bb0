/* The card's kernels for convolutions, matrix products and the gradients of filters. Each has two algorithms: lowtide's
 * plain kernel, and a library. Whatever the library cannot do goes to the plain kernel. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_PRODUCTS_H
#define LT_BACKENDS_CUDA_PRODUCTS_PRODUCTS_H

#include "graph/backend.h"

enum { LT_CUDA_BY_PLAIN_KERNEL, LT_CUDA_BY_LIBRARY };

extern const lt_kernel lt_cuda_conv, lt_cuda_matmul, lt_cuda_filter_gradient;

#endif
