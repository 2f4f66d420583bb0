#include "backends/cpu/product/panels.h"

#include <string.h>

float *lt_panel_open(lt_panel_format format, void *panel, int64_t depth) {
    int64_t start = format == LT_PANEL_PAIRS ? 0 : lt_panel_offset(format, depth);
    memset((char *)panel + start, 0, (size_t)(lt_panel_bytes(format, depth) - start));
    return (float *)((char *)panel + lt_panel_end(format, depth));
}

lt_panels lt_widened_place(const lt_panels *weights, const lt_panel_rows *rows, const float *scratch) {
    int64_t end = rows->first + rows->count, panels = lt_ceil_div(weights->columns, LT_PANEL);
    return (lt_panels){.data = scratch,
                       .stride = lt_widened_floats(rows->count, LT_PANEL),
                       .columns = weights->columns,
                       .prefetch = end < rows->depth ? (const char *)weights->data + lt_panel_offset(rows->format, end)
                                                     : (const char *)(weights->data + panels * weights->stride),
                       .prefetch_stride = weights->stride * (int64_t)sizeof(float)};
}

lt_panels lt_widen_panels(const lt_product *product, lt_isa isa, const lt_panels *weights, int64_t column,
                          lt_panel_rows rows, float *scratch) {
    int64_t in_panel = column % lt_product_series(product) % LT_PANEL, panels = lt_ceil_div(weights->columns, LT_PANEL);
    int64_t stride = lt_widened_floats(rows.count, LT_PANEL);
    const float *first = weights->data - in_panel;
    for (int64_t panel = 0; panel < panels; panel++) {
        rows.panel = (char *)(first + panel * weights->stride);
        LT_TABLE_FOR(lt_convert_kernels, isa)->widen_panel(&rows, scratch + panel * stride);
        memset(scratch + panel * stride + rows.count * LT_PANEL, 0, LT_PANEL * sizeof(float));
    }
    return lt_widened_place(weights, &rows, scratch + in_panel);
}

void lt_column_scales(const lt_panels *weights, int64_t depth, float *scales) {
    const float *line = weights->data + lt_panel_end(LT_PANEL_SCALED, depth) / (int64_t)sizeof(float);
    for (int64_t at = 0; at < weights->columns; at += LT_PANEL, line += weights->stride) {
        memset(scales + at, 0, LT_PANEL * sizeof(float));
        memcpy(scales + at, line, (size_t)lt_min(weights->columns - at, LT_PANEL) * sizeof(float));
    }
}
