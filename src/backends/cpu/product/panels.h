/* Packed weights in 16 bits. Unless the processor multiplies them as they are, a few rows at a time are widened into
 * scratch, and the kernels for floats run on that. */
#ifndef LT_BACKENDS_CPU_PRODUCT_PANELS_H
#define LT_BACKENDS_CPU_PRODUCT_PANELS_H

#include "backends/cpu/product/cost.h"
#include "backends/cpu/product/operands.h"
#include "backends/cpu/product/tiling.h"

/* So many rows of so many columns stay in the first-level cache. */
#define LT_WIDENED_DEPTH 128
#define LT_WIDENED_COLUMNS 64

static inline lt_panel_format lt_panel_format_of(lt_dtype dtype, bool transformed) {
    if (dtype == LT_F32)
        return LT_PANEL_FLOATS;
    return transformed ? LT_PANEL_SCALED : dtype == LT_F16 ? LT_PANEL_F16 : LT_PANEL_PAIRS;
}

/* The size of a panel of this depth, with its last line. */
static inline int64_t lt_panel_bytes(lt_panel_format format, int64_t depth) {
    return lt_panel_end(format, depth) + LT_PANEL * (int64_t)sizeof(float);
}

/* Readies a panel to be filled, and returns its last line, as zeros. */
float *lt_panel_open(lt_panel_format format, void *panel, int64_t depth);

/* The floats that lt_widen_panels needs for so many rows and columns. */
static inline int64_t lt_widened_floats(int64_t rows, int64_t columns) {
    return lt_ceil_div(columns, LT_PANEL) * lt_odd_lines((rows + 1) * LT_PANEL);
}

/* One thread's time to widen so many elements. */
static inline double lt_widening_seconds(double elements, const lt_core_speed *speed) {
    return elements * 3 * speed->vector;
}

/* Where `rows` of the weights will lie once they are widened into `room`. The result awaits the rows that follow. */
lt_panels lt_widened_place(const lt_panels *weights, const lt_panel_rows *rows, const float *room);

/* Widens `rows` of the weights that lt_product_weights gave for `column`. Their `panel` is ignored. */
lt_panels lt_widen_panels(const lt_product *product, lt_isa isa, const lt_panels *weights, int64_t column,
                          lt_panel_rows rows, float *room);

/* The scales of the columns of such weights in LT_PANEL_SCALED, and zeros up to a multiple of LT_PANEL. */
void lt_column_scales(const lt_panels *weights, int64_t depth, float *scales);

#endif
