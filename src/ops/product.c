#include "ops/product.h"

#include "ops/rows.h"

#define WEIGHT_BYTES_PER_SECOND 14e9

_Alignas(LT_ALIGNMENT) const float lt_zeros[LT_ZERO_FLOATS] = {0};

static int64_t panel_of(const lt_product *product, int64_t column) {
    if (product->groups == 1)
        return column / LT_PANEL;
    return column / product->outputs * lt_product_panels(product) + column % product->outputs / LT_PANEL;
}

static void needs_rows(const lt_product *product, const lt_shape *shape, const lt_region *region, lt_region *need) {
    int last = product->axes;
    need->rank = last + 1;
    for (int i = 0; i < last; i++) {
        const lt_product_axis *axis = &product->axis[i];
        int64_t end = lt_product_source(axis, region->hi[i] - 1, axis->taps - 1) + 1;
        need->lo[i] = lt_clamp(lt_product_source(axis, region->lo[i], 0), 0, shape->dims[i]);
        need->hi[i] = lt_clamp(end, need->lo[i], shape->dims[i]);
    }
    if (product->depthwise) {
        need->lo[last] = region->lo[last];
        need->hi[last] = region->hi[last];
    } else {
        need->lo[last] = region->lo[last] / product->outputs * product->inputs;
        need->hi[last] = lt_ceil_div(region->hi[last], product->outputs) * product->inputs;
    }
}

static void needs_panels(const lt_product *product, const lt_shape *shape, const lt_region *region, lt_region *need) {
    int last = shape->rank - 1;
    need->rank = shape->rank;
    for (int i = 0; i < last; i++) {
        need->lo[i] = shape->dims[i] == 1 ? 0 : region->lo[i];
        need->hi[i] = shape->dims[i] == 1 ? 1 : region->hi[i];
    }
    need->lo[last] = panel_of(product, region->lo[product->axes]);
    need->hi[last] = panel_of(product, region->hi[product->axes] - 1) + 1;
}

void lt_product_needs(const lt_product *product, const lt_node *node, const lt_region *region, int input,
                      lt_region *need) {
    if (input == 0)
        needs_rows(product, &node->inputs[0]->shape, region, need);
    else if (input == 1)
        needs_panels(product, &node->inputs[1]->shape, region, need);
    else
        lt_epilogue_needs(product->epilogue, region, input, need);
}

lt_panels lt_product_weights(const lt_product *product, const lt_call *call, const int64_t *index, int64_t column,
                             int64_t end) {
    const lt_view *view = &call->inputs[1];
    const lt_shape *shape = &call->node->inputs[1]->shape;
    int last = shape->rank - 1;
    const char *panel = view->data + lt_view_offset(view, last, panel_of(product, column));
    for (int i = 0; i < last; i++)
        panel += lt_view_offset(view, i, shape->dims[i] == 1 ? 0 : index[i]);

    int64_t in_group = column % product->outputs, in_panel = in_group % LT_PANEL;
    int64_t columns = lt_min(end - column, product->outputs - in_group);
    return (lt_panels){.data = (const float *)panel + in_panel,
                       .stride = view->stride[last] / (int64_t)sizeof(float),
                       .columns = in_panel ? lt_min(columns, LT_PANEL - in_panel) : columns};
}

lt_core_speed lt_core_speed_of(lt_isa isa) {
    static const lt_core_speed speeds[LT_ISA_COUNT] = {
        [LT_ISA_SCALAR] = {1 / 10e9, 1 / 6e9, 1},
        [LT_ISA_AVX2] = {1 / 48e9, 1 / 48e9, 8},
        [LT_ISA_AVX512] = {1 / 72e9, 1 / 72e9, 16},
        [LT_ISA_NEON] = {1 / 24e9, 1 / 24e9, 4},
    };
    return speeds[isa];
}

double lt_weight_seconds(double bytes) {
    return bytes / WEIGHT_BYTES_PER_SECOND;
}

double lt_items_seconds(const lt_machine *machine, double seconds, int64_t items) {
    int64_t threads = lt_call_threads(machine, seconds);
    return lt_call_seconds(machine, seconds * (double)lt_round_up(items, threads) / (double)items);
}
