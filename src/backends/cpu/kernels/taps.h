/* The two passes of a separable filter: whole rows are combined into a line, and then its pixels. */
#ifndef LT_BACKENDS_CPU_KERNELS_TAPS_H
#define LT_BACKENDS_CPU_KERNELS_TAPS_H

#include "backends/cpu/kernels/convert.h"
#include "ops/window/separable.h"

#define LT_ROWS_AT_ONCE 8
#define LT_LINE_SLACK 16 /* floats after a line that may be read */

typedef struct lt_row_pass {
    bool takes_max; /* instead of a weighted sum; NaN if any input is */
    int count;
    lt_dtype dtype;
    const void *rows[LT_ROWS_AT_ONCE];
    float weights[LT_ROWS_AT_ONCE];
} lt_row_pass;

typedef struct lt_pixel_pass {
    bool takes_max;
    int64_t count;        /* of output pixels */
    const lt_taps *taps;  /* for each */
    const float *weights; /* `weight_count` for each; with just one, all its taps share it */
    int64_t weight_count, dilation;
    float empty; /* the result of no taps */
    const float *line;
    int64_t first, channels; /* the line's first pixel, and the floats in each */
    lt_narrowing output_type;
} lt_pixel_pass;

typedef struct lt_taps_kernels {
    /* Combines `count` elements from `offset` in each row. With `adds`, what `line` holds is one more row. */
    void (*combine_rows)(const lt_row_pass *pass, int64_t offset, float *line, int64_t count, bool adds);

    /* Writes the output pixels from `out` on, `stride` elements apart. */
    void (*combine_pixels)(const lt_pixel_pass *pass, void *out, int64_t stride);
} lt_taps_kernels;

LT_DECLARE_TABLES(lt_taps_kernels, lt_taps_kernels);

#endif
