/* The arguments of the plain products, their packing and their filter gradient. ops/product/product.h has the words. */
#ifndef LT_BACKENDS_CUDA_KERNELS_PRODUCT_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_PRODUCT_ARGUMENTS_H

#include "backends/cuda/kernels/product/sums_arguments.h"

#define LT_CUDA_TILE 64 /* A block computes this many rows by this many columns. */
#define LT_CUDA_WINDOW_AXES 3

typedef struct lt_cuda_window_axis {
    lt_cuda_divisor taps;
    int64_t start, stride, dilation; /* `start` is the input index of the first tap of the region's first row. */
    int64_t size;                    /* of the input */
} lt_cuda_window_axis;

/* How rows read the first operand. Its view counts from the region's corner on the axes without a window, and from 0 on
 * the others and on the channels. */
typedef struct lt_cuda_windows {
    lt_cuda_box rows; /* The region's leading axes. */
    lt_cuda_view input;
    lt_cuda_window_axis axes[LT_CUDA_WINDOW_AXES]; /* For the axes from 1 on. */
    int32_t count, channel_axis;
    int64_t taps, inputs;
    lt_cuda_divisor outputs; /* of one group */
} lt_cuda_windows;

/* All the columns count from 0, and the rows of `output` and `residual` count from the
 * region's corner. A vector that a product lacks is NULL. */
typedef struct lt_cuda_epilogue {
    lt_cuda_view output, residual;
    const float *biases;
    lt_cuda_reporter reporter;
    int32_t has_residual, leaky, clamped;
    float gain, offset, slope, low, high;

    /* These are for integers. `low` and `high` are then the bounds of lt_requantising. */
    float own_scale, residual_scale, residual_zero, sum_low, sum_high;
    int32_t zero;
    const float *scales, *weight_zeros, *input_zero;
} lt_cuda_epilogue;

/* The weights are [column, taps..., input] or [batch..., column, input]. After each group lie `group_gap` bytes more.
 */
typedef struct lt_cuda_product_arguments {
    lt_cuda_windows windows;
    lt_cuda_epilogue epilogue;
    lt_cuda_view weights;
    int64_t group_gap;
    int32_t column_axis, batch_axes;
    int64_t first_column, end_column, first_group;
    lt_cuda_divisor quads; /* of a group's inputs */

    /* A block's number counts batches, tiles of a batch's rows, groups, and tiles of a group's columns. Where a thread
     * takes one output, its number counts rows and columns. */
    int64_t batch_rows;
    lt_cuda_divisor row_tiles, groups, column_tiles, columns;
} lt_cuda_product_arguments;

/* For an epilogue alone. The box is the region, and `sums` counts from its corner. */
typedef struct lt_cuda_finish_arguments {
    lt_cuda_box box;
    lt_cuda_view sums;
    lt_cuda_epilogue epilogue;
    int64_t first_column;
} lt_cuda_finish_arguments;

/* The box is [places for columns, taps..., inputs], and `packed` is dense over it. A series has `series_places` places,
 * of which `series` are used. */
typedef struct lt_cuda_pack_arguments {
    lt_cuda_box box;
    lt_cuda_view packed, weights;
    lt_cuda_reporter reporter;
    lt_cuda_divisor series_places;
    int64_t series, first_place;
} lt_cuda_pack_arguments;

/* The sums have a row for each output channel, and a column for each input channel and tap. The windows' rows are the
 * pixels to sum over, and are cut into slabs. With several slabs, each writes dense sums to `partials`. */
typedef struct lt_cuda_filter_gradient_arguments {
    lt_cuda_windows windows;
    lt_cuda_view gradient; /* Its channels count from 0. */
    lt_cuda_gradient_sums sums;
    float *partials;
    int64_t first_output, end_output, first_column, end_column, first_group;
    int64_t first_input, end_input; /* The channels of a group that the columns touch. */
    int64_t slabs, slab_pixels;
    lt_cuda_divisor quads, taps, outputs, columns;
    lt_cuda_divisor groups, output_tiles, column_tiles;
} lt_cuda_filter_gradient_arguments;

#endif
