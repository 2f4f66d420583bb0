#include "ops/product/product.h"

int64_t lt_block_of_column(const lt_product *product, int64_t column) {
    int64_t series = lt_product_series(product);
    if (column == 0 || column < series)
        return column / LT_PACKED_COLUMNS;
    return column / series * lt_ceil_div(series, LT_PACKED_COLUMNS) + column % series / LT_PACKED_COLUMNS;
}

int64_t lt_first_column(const lt_product *product, int64_t block) {
    int64_t series = lt_product_series(product), blocks = lt_ceil_div(series, LT_PACKED_COLUMNS);
    return block / blocks * series + block % blocks * LT_PACKED_COLUMNS;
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
    /* The planner calls this very often, so the divisions are skipped where there is one group. */
    bool grouped = product->groups > 1;
    need->lo[last] = (grouped ? region->lo[last] / product->outputs : 0) * product->inputs;
    need->hi[last] = (grouped ? lt_ceil_div(region->hi[last], product->outputs) : 1) * product->inputs;
}

static void needs_blocks(const lt_product *product, const lt_shape *shape, const lt_region *region, lt_region *need) {
    int last = shape->rank - 1;
    need->rank = shape->rank;
    for (int i = 0; i < last; i++) {
        need->lo[i] = shape->dims[i] == 1 ? 0 : region->lo[i];
        need->hi[i] = shape->dims[i] == 1 ? 1 : region->hi[i];
    }
    need->lo[last] = lt_block_of_column(product, region->lo[product->axes]);
    need->hi[last] = lt_block_of_column(product, region->hi[product->axes] - 1) + 1;
}

void lt_product_needs(const lt_product *product, const lt_node *node, const lt_region *region, int input,
                      lt_region *need) {
    if (input == 0)
        needs_rows(product, &node->inputs[0]->shape, region, need);
    else if (input == 1)
        needs_blocks(product, &node->inputs[1]->shape, region, need);
    else
        lt_epilogue_needs(product->epilogue, region, input, need);
}

void lt_unpacked_weights_needs(const lt_product *product, const lt_node *node, const lt_region *region,
                               lt_region *need) {
    *need = lt_region_whole(&node->inputs[1]->shape);
    for (int axis = 0; axis <= product->batch_axes; axis++) {
        int own = axis < product->batch_axes ? axis : product->axes;
        if (node->inputs[1]->shape.dims[axis] == 1)
            continue;
        need->lo[axis] = region->lo[own];
        need->hi[axis] = region->hi[own];
    }
}
