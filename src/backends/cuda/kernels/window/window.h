/* The card's kernels for the primitives of ops/window. */
#ifndef LT_BACKENDS_CUDA_KERNELS_WINDOW_WINDOW_H
#define LT_BACKENDS_CUDA_KERNELS_WINDOW_WINDOW_H

#include "graph/backend.h"

extern const lt_kernel lt_cuda_separable; /* for pool, resample and spread */
extern const lt_kernel lt_cuda_max_pool_gradient;

#endif
