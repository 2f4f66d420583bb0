/* The arguments of the kernels that work on cuDNN's results. products/problem.h describes the tensors. */
#ifndef LT_BACKENDS_CUDA_KERNELS_LIBRARIES_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_LIBRARIES_ARGUMENTS_H

#include "backends/cuda/kernels/product/sums_arguments.h"

/* The bits of a verdict. Without the second, all the sums that were tried had no terms but zeros, or were not finite.
 */
enum { LT_CUDA_SUM_IS_WRONG = 1, LT_CUDA_SUM_IS_TELLING = 2 };

typedef struct lt_cuda_sums_arguments {
    const char *x, *w, *y, *bias, *residual; /* The last two may be NULL. */
    int32_t dtype, for_filters;
    int64_t samples, groups, inputs, outputs;
    int64_t input[3], output[3], taps[3], stride[3], dilation[3], pad[3];
    int64_t count; /* The elements of the result. */
    uint32_t *verdict;
    lt_cuda_reporter reporter;
} lt_cuda_sums_arguments;

/* `tile` is dense, as [rows, taps, inputs]. `sums` is [rows, columns], where column `c` stands for the tap
 * (skipped + c) % taps of the input (skipped + c) / taps. */
typedef struct lt_cuda_tile_arguments {
    const char *tile;
    lt_cuda_gradient_sums sums;
    lt_cuda_divisor columns, taps;
    int64_t rows, inputs, skipped;
    int32_t dtype;
} lt_cuda_tile_arguments;

#endif
