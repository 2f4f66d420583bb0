/* The meaning and the gradient of gather. */
#include "ops/common.h"
#include "ops/gradient.h"
#include "ops/index/indices.h"

enum { DATA, INDICES };

static bool reads_table(const lt_node *node) {
    const lt_node *table = node->inputs[DATA];
    return lt_dtype_is_byte(table->dtype) && lt_shape_elements(&table->shape) == LT_TABLE_SIZE &&
           table->shape.dims[lt_index_attrs_of(node)->axis] == LT_TABLE_SIZE &&
           node->inputs[INDICES]->shape.rank == table->shape.rank;
}

static lt_status gather_infer(lt_node *node, lt_error *error) {
    LT_TRY(lt_check_axis(node, lt_index_attrs_of(node)->axis, error));
    if (!lt_is_lookup(node) || !reads_table(node))
        LT_TRY(lt_check_indices(node, error));
    const lt_shape *data = &node->inputs[DATA]->shape, *indices = &node->inputs[INDICES]->shape;
    node->dtype = node->inputs[DATA]->dtype;
    node->shape = *indices;
    for (int axis = 0; axis < data->rank; axis++) {
        if (axis == lt_index_attrs_of(node)->axis || data->dims[axis] == 1)
            continue;
        if (indices->dims[axis] != 1 && indices->dims[axis] != data->dims[axis])
            return lt_fail(error, LT_ERROR_DATA, "indices of shape %s do not fit data of shape %s",
                           lt_shape_text(indices).text, lt_shape_text(data).text);
        node->shape.dims[axis] = data->dims[axis];
    }
    return LT_OK;
}

static void gather_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_shape *shape = &node->inputs[input]->shape;
    *need = *region;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == 1 || (input == DATA && axis == lt_index_attrs_of(node)->axis)) {
            need->lo[axis] = 0;
            need->hi[axis] = shape->dims[axis];
        }
}

static lt_node *gather_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    const lt_shape *data = &node->inputs[input]->shape;
    int axis = lt_index_attrs_of(node)->axis;
    lt_shape shape = node->shape;
    shape.dims[axis] = data->dims[axis];
    lt_node *zeros = lt_filled(graph, node->dtype, &shape, 0);
    return lt_sum_to(graph, lt_scatter(graph, zeros, node->inputs[INDICES], gradient, axis, LT_COMBINE_ADD), data);
}

const lt_op lt_op_gather = {
    .kind = LT_OP_GATHER,
    .name = "gather",
    .typing = LT_TYPES_COPIED,
    .attrs_bytes = sizeof(lt_index_attrs),
    .infer = gather_infer,
    .needs = gather_needs,
    .grad = gather_grad,
    .reorder = lt_reorder_axis,
};

lt_node *lt_gather(lt_graph *graph, lt_node *data, lt_node *indices, int axis) {
    return lt_graph_add(graph, &lt_op_gather, &(lt_index_attrs){.axis = axis}, (lt_node *[]){data, indices}, 2);
}
