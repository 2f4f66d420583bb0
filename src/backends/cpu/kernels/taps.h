/* The inner loops of a separable filter. One pass combines whole input rows into a line buffer, and the other combines
 * that line's pixels into output pixels. */
#ifndef LT_BACKENDS_CPU_KERNELS_TAPS_H
#define LT_BACKENDS_CPU_KERNELS_TAPS_H

#include "backends/cpu/kernels/convert.h"
#include "ops/window/separable.h"

#define LT_ROWS_AT_ONCE 8
#define LT_LINE_SLACK 16 /* The kernels may read this many floats past the end of a line. */

typedef struct lt_row_pass {
    bool takes_max; /* True for a maximum, which propagates NaN. False for a weighted sum. */
    int count;
    lt_dtype dtype;
    const void *rows[LT_ROWS_AT_ONCE];
    float weights[LT_ROWS_AT_ONCE];
} lt_row_pass;

typedef struct lt_pixel_pass {
    bool takes_max;
    int64_t count;        /* The number of output pixels. */
    const lt_taps *taps;  /* The taps of each output pixel. */
    const float *weights; /* `weight_count` weights for each pixel. If that is 1, its taps share the weight. */
    int64_t weight_count, dilation;
    float empty; /* The value of a pixel that has no taps. */
    const float *line;
    int64_t first, channels; /* The index of the line's first pixel, and the number of floats in a pixel. */
    lt_narrowing output_type;
} lt_pixel_pass;

typedef struct lt_taps_kernels {
    /* Combines `count` elements of each row, starting at `offset`, into `line`. If `adds` is true, the line's present
     * contents are combined too. */
    void (*combine_rows)(const lt_row_pass *pass, int64_t offset, float *line, int64_t count, bool adds);

    /* Writes the output pixels, starting at `out` and `stride` elements apart. */
    void (*combine_pixels)(const lt_pixel_pass *pass, void *out, int64_t stride);
} lt_taps_kernels;

LT_DECLARE_TABLES(lt_taps_kernels, lt_taps_kernels);

#endif
