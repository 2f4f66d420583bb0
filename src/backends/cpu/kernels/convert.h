/* Arithmetic is in float32, and a tensor may be kept in float16 or bfloat16. These widen and narrow whole rows, and
 * the 16-bit forms of packed weights. */
#ifndef LT_BACKENDS_CPU_KERNELS_CONVERT_H
#define LT_BACKENDS_CPU_KERNELS_CONVERT_H

#include <stdatomic.h>

#include "backends/cpu/kernels/dispatch.h"
#include "base/dtype.h"

#define LT_PANEL 16 /* output columns in a panel of packed weights */

/* How results are stored. They round to nearest. All zeros is float32. */
typedef struct lt_narrowing {
    lt_dtype dtype;
    atomic_bool *overflowed; /* NULL, or set when a finite value is too large for float16 */
} lt_narrowing;

/* Evenly spaced pixels. */
typedef struct lt_pixels {
    const void *from;
    lt_dtype dtype;
    int64_t step, count, channels; /* the step counts elements */
} lt_pixels;

/* A panel has `depth` rows of LT_PANEL weights, and then a line of LT_PANEL floats. */
typedef enum lt_panel_format {
    LT_PANEL_FLOATS,
    LT_PANEL_F16,

    /* bfloat16, with the weights of two rows in each 32-bit word, as dot product instructions take them. */
    LT_PANEL_PAIRS,

    /* 16-bit integers. They round about ten times less than float16, which makes up for what Winograd's transforms add
     * to the error. Each row ends in a float, its anchor, and counts in units of the anchor's last place, so widening
     * takes two additions and leaves the multipliers free. The last line scales the columns of the sums. */
    LT_PANEL_SCALED
} lt_panel_format;

/* The bytes before a row of a panel, which is even for pairs. */
static inline int64_t lt_panel_offset(lt_panel_format format, int64_t row) {
    int64_t weight_bytes = format == LT_PANEL_FLOATS ? sizeof(float) : sizeof(uint16_t);
    return row * (LT_PANEL * weight_bytes + (format == LT_PANEL_SCALED ? (int64_t)sizeof(float) : 0));
}

/* The bytes before the last line. */
static inline int64_t lt_panel_end(lt_panel_format format, int64_t depth) {
    const int64_t line = LT_PANEL * sizeof(float);
    return (lt_panel_offset(format, depth) + line - 1) / line * line;
}

/* Some rows of a panel that is not of floats. */
typedef struct lt_panel_rows {
    lt_panel_format format;
    char *panel;
    int64_t depth, first, count;
} lt_panel_rows;

typedef struct lt_convert_kernels {
    /* Each row has `length` elements from `offset` on, and goes `stride` floats after the one before. */
    void (*widen_rows)(lt_dtype dtype, const void *const *rows, int64_t count, int64_t offset, int64_t length,
                       float *to, int64_t stride);
    void (*narrow)(const lt_narrowing *narrowing, const float *from, void *to, int64_t count);

    /* Floats are [rows][LT_PANEL]. The last line must be written first, and pairs must start as zeros. */
    void (*widen_panel)(const lt_panel_rows *rows, float *to);
    void (*narrow_panel)(const lt_panel_rows *rows, const float *from, atomic_bool *overflowed);

    /* Raises each of LT_PANEL sizes to the largest magnitude in its column. */
    void (*measure_columns)(const float *rows, int64_t count, float *sizes);
} lt_convert_kernels;

LT_DECLARE_TABLES(lt_convert_kernels, lt_convert_kernels);

#endif
