/* The arguments of the elementwise kernels. */
#ifndef LT_BACKENDS_CUDA_KERNELS_ELEMENTWISE_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_ELEMENTWISE_ARGUMENTS_H

#include "backends/cuda/kernels/common/arguments.h"

typedef struct lt_cuda_map_arguments {
    lt_cuda_box box;
    lt_cuda_reporter reporter;
    lt_cuda_view views[1 + LT_CUDA_INPUTS]; /* The output, and then the inputs. */
} lt_cuda_map_arguments;

/* These serve iota, which writes each element's position, and random, which writes a hash of it. */
typedef struct lt_cuda_sequence_arguments {
    lt_cuda_box box;
    lt_cuda_view output;
    lt_cuda_view positions; /* An element's position is `first` plus its offset in this view. */
    int64_t first;
    const int64_t *seed;
    uint64_t stream;
} lt_cuda_sequence_arguments;

/* The members after the views are those of lt_check_rule. */
typedef struct lt_cuda_check_arguments {
    lt_cuda_box box;
    lt_cuda_reporter reporter;
    lt_cuda_view output, input;
    double low, high;
    int64_t lowest;
    uint64_t highest, also_held;
    int32_t whole, infinite;
} lt_cuda_check_arguments;

#endif
