/* The meaning and the gradient of concat. */
#include "ops/common.h"
#include "ops/copy/arrange.h"

static lt_status concat_infer(lt_node *node, lt_error *error) {
    int axis = lt_concat_axis(node);
    LT_TRY(lt_check_axis(node, axis, error));
    const lt_node *first = node->inputs[0];
    node->dtype = first->dtype;
    node->shape = first->shape;
    for (int i = 1; i < node->input_count; i++) {
        const lt_node *part = node->inputs[i];
        lt_shape across = part->shape;
        across.dims[axis] = first->shape.dims[axis];
        if (part->dtype != first->dtype || !lt_shape_equal(&across, &first->shape))
            return lt_fail(error, LT_ERROR_DATA, "%s %s and %s %s cannot be joined along axis %d",
                           lt_dtype_text(first->dtype), lt_shape_text(&first->shape).text, lt_dtype_text(part->dtype),
                           lt_shape_text(&part->shape).text, axis);
        node->shape.dims[axis] += part->shape.dims[axis];
    }
    return LT_OK;
}

static void concat_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    int axis = lt_concat_axis(node);
    int64_t start = 0, size = node->inputs[input]->shape.dims[axis];
    for (int i = 0; i < input; i++)
        start += node->inputs[i]->shape.dims[axis];
    *need = *region;
    need->lo[axis] = lt_clamp(region->lo[axis] - start, 0, size);
    need->hi[axis] = lt_clamp(region->hi[axis] - start, 0, size);
}

static lt_node *concat_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    int axis = lt_concat_axis(node);
    lt_slice_axis part = {.size = node->inputs[input]->shape.dims[axis], .step = 1};
    for (int i = 0; i < input; i++)
        part.start += node->inputs[i]->shape.dims[axis];
    return lt_slice_along(graph, gradient, axis, part);
}

const lt_op lt_op_concat = {
    .kind = LT_OP_CONCAT,
    .name = "concat",
    .typing = LT_TYPES_COPIED,
    .attrs_bytes = sizeof(lt_concat_attrs),
    .infer = concat_infer,
    .needs = concat_needs,
    .grad = concat_grad,
    .reorder = lt_reorder_axis,
};

static bool adds_nothing(const lt_node *part, int axis) {
    return part && axis >= 0 && axis < part->shape.rank && part->shape.dims[axis] == 0;
}

lt_node *lt_concat(lt_graph *graph, lt_node *const *parts, int count, int axis) {
    if (count < 1)
        return lt_graph_fail(graph, LT_ERROR_DATA, "there is nothing to join");
    /* More parts than a node can take are joined by a balanced tree of nodes. */
    int bundle = 1;
    while (lt_ceil_div(count, bundle) > LT_MAX_INPUTS)
        bundle *= LT_MAX_INPUTS;
    lt_node *inputs[LT_MAX_INPUTS];
    int input_count = 0;
    for (int64_t first = 0; first < count; first += bundle) {
        lt_node *part =
            bundle == 1 ? parts[first] : lt_concat(graph, parts + first, (int)lt_min(bundle, count - first), axis);
        if (!adds_nothing(part, axis))
            inputs[input_count++] = part;
    }
    if (input_count == 0)
        return parts[0];
    if (input_count == 1 && inputs[0] && axis >= 0 && axis < inputs[0]->shape.rank)
        return inputs[0];
    return lt_graph_add(graph, &lt_op_concat, &(lt_concat_attrs){axis}, inputs, input_count);
}
