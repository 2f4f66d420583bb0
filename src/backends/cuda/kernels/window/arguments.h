/* The arguments of the separable filters, and of the gradient of a max pool. */
#ifndef LT_BACKENDS_CUDA_KERNELS_WINDOW_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_WINDOW_ARGUMENTS_H

#include "backends/cuda/kernels/common/arguments.h"

/* An lt_taps. */
typedef struct lt_cuda_taps {
    int64_t first, count;
} lt_cuda_taps;

/* A filtered axis has an entry for each of the region's indices: its taps, and then their weights. */
typedef struct lt_cuda_filtered_axis {
    const char *entries;
    int64_t entry_bytes, weight_count, dilation;
    int64_t axis;
} lt_cuda_filtered_axis;

/* The input counts from 0 on the filtered axes, and from the region's corner on the others. */
typedef struct lt_cuda_separable_arguments {
    lt_cuda_box box;
    lt_cuda_view output, input;
    lt_cuda_reporter reporter;
    lt_cuda_filtered_axis axes[LT_MAX_RANK];
    lt_cuda_word empty;
    int32_t element_bytes; /* of the output */
    int32_t sums;          /* If false, it takes the maximum, which is also how one tap is copied. */
} lt_cuda_separable_arguments;

typedef struct lt_cuda_pooled_axis {
    lt_cuda_divisor stride, dilation;
    int64_t taps, pad, size;            /* `size` is the input's. */
    int64_t most_taps;                  /* that one window has inside the input */
    int64_t first_input;                /* of the region */
    int64_t first_window, window_count; /* of those that overlap the region */
    int64_t axis;
} lt_cuda_pooled_axis;

/* The first kernel's box is the windows, and it writes which tap wins each. The second's is the region. `values` counts
 * from 0 on the pooled axes, and `winners` and `gradients` count from the first window. */
typedef struct lt_cuda_unpool_arguments {
    lt_cuda_box box;
    lt_cuda_view output, values, gradients, winners;
    lt_cuda_reporter reporter;
    lt_cuda_pooled_axis axes[LT_MAX_RANK];
} lt_cuda_unpool_arguments;

#endif
