/* The meaning of top_indices, which is the indices of a top-k selection. */
#include <inttypes.h>

#include "ops/common.h"
#include "ops/index/index.h"

static lt_status top_infer(lt_node *node, lt_error *error) {
    const lt_index_attrs *attrs = node->attrs;
    LT_TRY(lt_check_axis(node, attrs->axis, error));
    node->dtype = LT_I64;
    node->shape = node->inputs[0]->shape;
    if (attrs->count < 0 || attrs->count > node->shape.dims[attrs->axis])
        return lt_fail(error, LT_ERROR_DATA, "cannot take the top %" PRId64 " of %" PRId64 " values", attrs->count,
                       node->shape.dims[attrs->axis]);
    node->shape.dims[attrs->axis] = attrs->count;
    return LT_OK;
}

static void top_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    int axis = lt_index_attrs_of(node)->axis;
    *need = lt_region_along(region, axis, 0, node->inputs[input]->shape.dims[axis]);
}

const lt_op lt_op_top_indices = {
    .kind = LT_OP_TOP_INDICES,
    .name = "top_indices",
    .attrs_bytes = sizeof(lt_index_attrs),
    .infer = top_infer,
    .needs = top_needs,
    .reorder = lt_reorder_axis,
};

lt_node *lt_top_indices(lt_graph *graph, lt_node *x, int axis, int64_t count, bool largest) {
    return lt_graph_add(graph, &lt_op_top_indices, &(lt_index_attrs){.axis = axis, .count = count, .largest = largest},
                        &x, 1);
}
