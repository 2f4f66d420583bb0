/* The arguments of the kernels that rearrange elements. Where they have `word_bytes`, a position's lanes are one
 * aligned word of that size, in every view. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COPY_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_COPY_ARGUMENTS_H

#include "backends/cuda/kernels/common/arguments.h"

#define LT_CUDA_TILE_BITS 10 /* A transposition's tile has 2 to the power of this many elements. */

typedef struct lt_cuda_copy_arguments {
    lt_cuda_box box;
    lt_cuda_reporter reporter;
    lt_cuda_view to, from;
    int32_t word_bytes;

    /* For a transposition, `from` is dense along the last axis but one, the rows. On that axis and the last, the box
     * counts tiles, which are 2^column_bits wide. */
    int32_t column_bits;
    int64_t rows, columns;
} lt_cuda_copy_arguments;

typedef struct lt_cuda_reshape_arguments {
    lt_cuda_box box, input_box; /* The region of the output, and the whole input. */
    lt_cuda_view to, from;
    lt_cuda_view places; /* An element's offset here, plus `first`, is its offset in bytes in a dense tensor. */
    int64_t first;
    int32_t word_bytes, word_bits;
} lt_cuda_reshape_arguments;

/* Index i of the box stands for index `start + i * step` of an axis of this size, after the border is applied. */
typedef struct lt_cuda_slice_axis {
    int64_t start, step, size;
    int64_t terms; /* For an unslice, see below. */
} lt_cuda_slice_axis;

/* For an unslice the roles change. The axes describe the first `terms` indices of `from`, and the box starts at the
 * indices `first` of the axes that they describe. */
typedef struct lt_cuda_slice_arguments {
    lt_cuda_box box;
    lt_cuda_view to, from;
    lt_cuda_slice_axis axes[LT_MAX_RANK];
    int64_t first[LT_MAX_RANK];
    lt_cuda_word fill;
    int32_t border, word_bytes;
} lt_cuda_slice_arguments;

typedef struct lt_cuda_concat_arguments {
    lt_cuda_box box;
    lt_cuda_view views[1 + LT_MAX_INPUTS]; /* The output, and then the parts, all indexed as the box is. */
    int64_t ends[LT_MAX_INPUTS];           /* Where each part ends along the axis. */
    int32_t axis, word_bytes;
} lt_cuda_concat_arguments;

/* A fused copy takes an element's row-major position from one tensor to the next, in steps, until it reaches an input.
 * No tensor has more than 2^30 elements. */
#define LT_CUDA_MOST_STEPS 20
#define LT_CUDA_MOST_DIGITS 88

/* One digit of a position, which is an index along a folded axis. A step's digits come innermost first. */
typedef struct lt_cuda_digit {
    uint32_t size, multiplier, shift; /* as in lt_cuda_divisor */

    /* The index becomes start + index * step, which is filled unless it is below `limit`. For an input, `start` is
     * where its ring wraps. */
    int32_t start, step, limit;
    int64_t stride; /* in the next tensor: in elements, or for an input in bytes */
} lt_cuda_digit;

enum { LT_CUDA_REMAP, LT_CUDA_CHOOSE, LT_CUDA_READ };

/* A concatenation's step has two digits, and then one more for each part, whose `start` and `limit` bound it along the
 * axis, and whose `step` is its next step. */
typedef struct lt_cuda_step {
    int16_t kind, first_digit, digit_count;
    int8_t next, dtype;
    char *data;
    int64_t wrap_bytes, lane_stride;
    uint64_t fill; /* an element of the output's type */
} lt_cuda_step;

typedef struct lt_cuda_fused_copy_arguments {
    lt_cuda_box box;
    lt_cuda_view to;
    lt_cuda_reporter reporter;
    int32_t first, places[LT_MAX_RANK]; /* An element's position is `first` plus its indices times these. */
    int32_t element_bytes;
    lt_cuda_step steps[LT_CUDA_MOST_STEPS];
    lt_cuda_digit digits[LT_CUDA_MOST_DIGITS];
} lt_cuda_fused_copy_arguments;

typedef struct lt_cuda_slide_arguments {
    char *data;
    int64_t rows, pitch, shift, bytes;
    lt_cuda_divisor chains; /* The threads for each row. */
    int64_t word_bytes;
} lt_cuda_slide_arguments;

#endif
