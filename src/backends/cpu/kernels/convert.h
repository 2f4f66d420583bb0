/* Kernels compute in float32, but a tensor may be stored as float16 or bfloat16. These kernels widen and narrow whole
 * rows of such tensors, and the 16-bit formats of packed weights. */
#ifndef LT_BACKENDS_CPU_KERNELS_CONVERT_H
#define LT_BACKENDS_CPU_KERNELS_CONVERT_H

#include <stdatomic.h>

#include "backends/cpu/kernels/dispatch.h"
#include "base/dtype.h"

#define LT_PANEL 16 /* The number of output columns in one panel of packed weights. */

/* The type in which results are stored. They are rounded to nearest. A struct of zeros means float32. */
typedef struct lt_narrowing {
    lt_dtype dtype;
    atomic_bool *overflowed; /* NULL, or a flag to set when a finite value is too large for float16. */
} lt_narrowing;

/* Evenly spaced pixels. */
typedef struct lt_pixels {
    const void *from;
    lt_dtype dtype;
    int64_t step, count, channels; /* The step is in elements. */
} lt_pixels;

/* A panel has `depth` rows of LT_PANEL weights, and then a line of LT_PANEL floats. */
typedef enum lt_panel_format {
    LT_PANEL_FLOATS,
    LT_PANEL_F16,

    /* bfloat16, with the weights of two rows in each 32-bit word, as dot product instructions take them. */
    LT_PANEL_PAIRS,

    /* Block-scaled 16-bit integers. Their rounding error is about a tenth of float16's, which makes up for the error
     * that Winograd's transforms add. Each row ends with a float, its anchor, and its integers count units in the last
     * place of that anchor. Widening therefore takes two additions and no multiplication. The panel's last line holds a
     * scale for each column of the sums. */
    LT_PANEL_SCALED
} lt_panel_format;

/* Returns the offset of a row in its panel, in bytes. For LT_PANEL_PAIRS, `row` must be even. */
static inline int64_t lt_panel_offset(lt_panel_format format, int64_t row) {
    int64_t weight_bytes = format == LT_PANEL_FLOATS ? sizeof(float) : sizeof(uint16_t);
    return row * (LT_PANEL * weight_bytes + (format == LT_PANEL_SCALED ? (int64_t)sizeof(float) : 0));
}

/* Returns the offset of a panel's last line, in bytes. */
static inline int64_t lt_panel_end(lt_panel_format format, int64_t depth) {
    const int64_t line = LT_PANEL * sizeof(float);
    return (lt_panel_offset(format, depth) + line - 1) / line * line;
}

/* A range of rows in a panel whose format is not LT_PANEL_FLOATS. */
typedef struct lt_panel_rows {
    lt_panel_format format;
    char *panel;
    int64_t depth, first, count;
} lt_panel_rows;

typedef struct lt_convert_kernels {
    /* Widens `length` elements of each of `count` rows, starting at `offset`. The widened rows lie `stride` floats
     * apart. */
    void (*widen_rows)(lt_dtype dtype, const void *const *rows, int64_t count, int64_t offset, int64_t length,
                       float *to, int64_t stride);
    void (*narrow)(const lt_narrowing *narrowing, const float *from, void *to, int64_t count);

    /* The floats are [rows][LT_PANEL]. Before narrowing, the panel's last line must have been written, and a panel of
     * pairs must have been zeroed. */
    void (*widen_panel)(const lt_panel_rows *rows, float *to);
    void (*narrow_panel)(const lt_panel_rows *rows, const float *from, atomic_bool *overflowed);

    /* Updates each of the LT_PANEL `sizes` with the maximum of itself and the magnitudes in its column. */
    void (*measure_columns)(const float *rows, int64_t count, float *sizes);
} lt_convert_kernels;

LT_DECLARE_TABLES(lt_convert_kernels, lt_convert_kernels);

#endif
