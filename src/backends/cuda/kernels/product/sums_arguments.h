/* Where a filter gradient's sums go, whether the plain kernel has made them or cuDNN. */
#ifndef LT_BACKENDS_CUDA_KERNELS_PRODUCT_SUMS_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_PRODUCT_SUMS_ARGUMENTS_H

#include "backends/cuda/kernels/common/arguments.h"

/* Both views have two axes, which count from the region's corner. */
typedef struct lt_cuda_gradient_sums {
    lt_cuda_view results, earlier; /* They may be the same. */
    int64_t adds;                  /* False if there are no earlier sums. */
} lt_cuda_gradient_sums;

#endif
