/* The card's kernels for the primitives of ops/elementwise. */
#ifndef LT_BACKENDS_CUDA_KERNELS_ELEMENTWISE_ELEMENTWISE_H
#define LT_BACKENDS_CUDA_KERNELS_ELEMENTWISE_ELEMENTWISE_H

#include "graph/backend.h"

extern const lt_kernel lt_cuda_map; /* It serves fused maps too. */
extern const lt_kernel lt_cuda_random, lt_cuda_iota;
extern const lt_kernel lt_cuda_checked_copy; /* for the type check and the range check */

#endif
