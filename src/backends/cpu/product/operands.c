#include "backends/cpu/product/operands.h"

_Alignas(LT_ALIGNMENT) const float lt_zeros[LT_ZERO_FLOATS] = {0};

lt_panels lt_product_weights(const lt_product *product, const lt_call *call, const int64_t *index, int64_t column,
                             int64_t end) {
    const lt_view *view = &call->inputs[1];
    const lt_shape *shape = &call->node->inputs[1]->shape;
    int last = shape->rank - 1;
    const char *panel = view->data + lt_view_offset(view, last, lt_block_of_column(product, column));
    for (int i = 0; i < last; i++)
        panel += lt_view_offset(view, i, shape->dims[i] == 1 ? 0 : index[i]);

    int64_t series = lt_product_series(product), in_series = column % series, in_panel = in_series % LT_PANEL;
    int64_t columns = lt_min(end - column, series - in_series);
    return (lt_panels){.data = (const float *)panel + in_panel,
                       .stride = view->stride[last] / (int64_t)sizeof(float),
                       .columns = in_panel ? lt_min(columns, LT_PANEL - in_panel) : columns};
}

lt_pixels lt_uniform_pixels(const lt_product *product, const lt_view *view, const lt_region *need, const char *line,
                            int64_t x, int64_t step, int64_t limit) {
    int axis = product->axes - 1;
    lt_pixels pixels = {.from = lt_zeros, .dtype = product->input_type, .channels = product->inputs};
    pixels.count = line ? lt_uniform_run(view, need, axis, x, step, limit) : limit;
    if (line && x >= need->lo[axis] && x < need->hi[axis]) {
        pixels.from = line + lt_view_offset(view, axis, x);
        pixels.step = step * view->stride[axis] >> (pixels.dtype == LT_F32 ? 2 : 1);
    }
    return pixels;
}
