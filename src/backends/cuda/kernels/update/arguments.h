/* The arguments of the optimiser's kernels. */
#ifndef LT_BACKENDS_CUDA_KERNELS_UPDATE_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_UPDATE_ARGUMENTS_H

#include "backends/cuda/kernels/common/arguments.h"

/* The members from `moment_count` on are those of lt_update_rule. */
typedef struct lt_cuda_update_arguments {
    float *gradient, *weight, *first_moment, *second_moment;
    uint32_t *not_finite;
    int64_t count;
    int32_t moment_count;
    float scale, decay, keep, rate;
    float first_keep, first_gain, second_keep, second_gain, root_scale, epsilon;
} lt_cuda_update_arguments;

typedef struct lt_cuda_squares_arguments {
    const float *values;
    double *partials, *sum; /* There is a partial sum for each block of the first kernel. */
    int64_t count, blocks;
} lt_cuda_squares_arguments;

#endif
