#include "ops/foreign/foreign.h"

#include <string.h>

static lt_status foreign_infer(lt_node *node, lt_error *error) {
    const lt_foreign_attrs *attrs = node->attrs;
    node->dtype = (lt_dtype)attrs->dtype;
    node->shape = attrs->shape;
    bool has_half = lt_dtype_is_half(node->dtype);
    for (int i = 0; i < node->input_count; i++)
        has_half |= lt_dtype_is_half(node->inputs[i]->dtype);
    return has_half ? lt_fail(error, LT_ERROR_DATA, "a foreign call takes and gives no 16-bit floats") : LT_OK;
}

static void foreign_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_shape *shape = &node->inputs[input]->shape;
    *need = lt_region_empty(region) ? (lt_region){.rank = shape->rank} : lt_region_whole(shape);
}

const lt_op lt_op_foreign = {
    .kind = LT_OP_FOREIGN,
    .name = "foreign",
    .attrs_bytes = sizeof(lt_foreign_attrs),
    .varies = true,
    .infer = foreign_infer,
    .needs = foreign_needs,
};

lt_node *lt_foreign(lt_graph *graph, const lt_foreign_attrs *attrs, lt_node *const *operands, int count) {
    lt_foreign_attrs clean;
    memcpy(&clean, attrs, sizeof clean);
    lt_shape_copy_clean(&clean.shape, &attrs->shape);
    return lt_graph_add(graph, &lt_op_foreign, &clean, operands, count);
}
