/* Sizes of panels, and panels that are stored in 16 bits. Unless the processor multiplies 16-bit weights directly, a
 * few rows at a time are widened into scratch, and the float32 kernels run on that copy. */
#ifndef LT_BACKENDS_CPU_PRODUCT_PANELS_H
#define LT_BACKENDS_CPU_PRODUCT_PANELS_H

#include "backends/cpu/product/cost.h"
#include "backends/cpu/product/operands.h"
#include "backends/cpu/product/tiling.h"

/* A widened block of this size stays in the first-level cache. */
#define LT_WIDENED_DEPTH 128
#define LT_WIDENED_COLUMNS 64

static inline lt_panel_format lt_panel_format_of(lt_dtype dtype, bool transformed) {
    if (dtype == LT_F32)
        return LT_PANEL_FLOATS;
    return transformed ? LT_PANEL_SCALED : dtype == LT_F16 ? LT_PANEL_F16 : LT_PANEL_PAIRS;
}

/* The size of a panel of this depth, including the cache line that follows its rows. */
static inline int64_t lt_panel_bytes(lt_panel_format format, int64_t depth) {
    return lt_panel_end(format, depth) + LT_PANEL * (int64_t)sizeof(float);
}

/* Prepares a panel to be filled. Returns the cache line that follows its rows, which is zeroed. */
float *lt_panel_open(lt_panel_format format, void *panel, int64_t depth);

/* The floats of scratch that lt_widen_panels needs for this many rows and columns. */
static inline int64_t lt_widened_floats(int64_t rows, int64_t columns) {
    return lt_ceil_div(columns, LT_PANEL) * lt_odd_cache_lines((rows + 1) * LT_PANEL);
}

/* One thread's time to widen this many elements. */
static inline double lt_widening_seconds(double elements, const lt_core_speed *speed) {
    return elements * 3 * speed->vector;
}

/* Describes `rows` of the weights as they will lie in `scratch` once they are widened. The result's prefetch address is
 * that of the rows that follow. */
lt_panels lt_widened_place(const lt_panels *weights, const lt_panel_rows *rows, const float *scratch);

/* Widens `rows` of the weights that lt_product_weights gave for `column`. The member rows.panel is ignored. */
lt_panels lt_widen_panels(const lt_product *product, lt_isa isa, const lt_panels *weights, int64_t column,
                          lt_panel_rows rows, float *scratch);

/* Copies out the column scales of weights in the format LT_PANEL_SCALED, padded with zeros to a multiple of
 * LT_PANEL. */
void lt_column_scales(const lt_panels *weights, int64_t depth, float *scales);

#endif
