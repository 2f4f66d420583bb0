/* The arguments of attention and of its gradient. ops/attention has their meaning. */
#ifndef LT_BACKENDS_CUDA_KERNELS_ATTENTION_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_ATTENTION_ARGUMENTS_H

#include "backends/cuda/kernels/product/arguments.h"
#include "ops/attention/gradient.h"

typedef struct lt_cuda_range {
    int64_t lo, hi;
} lt_cuda_range;

/* An lt_edit. `value` is its `if_true` or its `ratio`. */
typedef struct lt_cuda_edit {
    int32_t action, input;
    int64_t offset;
    float fill, value;
} lt_cuda_edit;

/* The region's columns of one part of a gradient, counted within that part. */
typedef struct lt_cuda_part {
    lt_cuda_range columns;
    int64_t first;     /* The output's column for the part's column 0. */
    int64_t strip_end; /* The strips of this part and of the parts before it. */
} lt_cuda_part;

/* A block takes one head, one tile of `rows`, and one strip of columns, which is WIDE tiles wide. On the batch axes,
 * all views count from the region's corner. The inputs' tokens and columns count from 0, and the output's and the
 * carry's from the corner. */
typedef struct lt_cuda_attention_arguments {
    lt_cuda_box heads; /* It has size 1 on all but the batch axes. */
    lt_cuda_view inputs[LT_MAX_INPUTS], output, carry;
    lt_cuda_view positions; /* A weight's position for dropout is `first_position` plus its offset in this view. */
    lt_cuda_reporter reporter;
    lt_cuda_divisor row_tiles, strips;
    lt_cuda_range rows, columns; /* of the region */
    lt_cuda_range queries, keys; /* of the scores that it depends on */
    int64_t query_count, key_count, depth, width;
    int64_t reach; /* The keys that lie further than this after their query are hidden. */
    int64_t first_position;
    uint64_t stream;
    lt_cuda_edit edits[LT_MAX_EDITS];
    int32_t edit_count, score_edits, earlier_edits;
    int32_t token_axis, void_rows, masks_weights;
    int32_t starts, ends; /* Whether the call is the first, and the last, for its outputs. */
    float scale, weight_scale, cap;

    /* For the gradient. Short attention lacks the two inputs after `given`, so a first kernel computes them. */
    int32_t given;
    lt_cuda_part parts[LT_PARTS];
} lt_cuda_attention_arguments;

#endif
