/* The meaning of reshape and detach. */
#include "ops/copy/reshape.h"

#include "ops/copy/copy.h"

static lt_status check_sizes(const lt_shape *from, const lt_shape *to, lt_error *error) {
    if (lt_shape_valid(to) && lt_shape_elements(to) == lt_shape_elements(from))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "shape %s cannot be reshaped to %s", lt_shape_text(from).text,
                   lt_shape_text(to).text);
}

static lt_status reshape_infer(lt_node *node, lt_error *error) {
    node->dtype = node->inputs[0]->dtype;
    node->shape = *(const lt_shape *)node->attrs;
    return check_sizes(&node->inputs[0]->shape, &node->shape, error);
}

static void reshape_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_shape *in = &node->inputs[input]->shape;
    *need = (lt_region){.rank = in->rank};
    if (lt_region_empty(region))
        return;
    for (lt_axis_group g = {0}; lt_next_axis_group(node, &g);) {
        int64_t first, last;
        lt_group_ends(node, &g, region, &first, &last);
        lt_group_input_index(node, &g, first, need->lo);
        lt_group_input_index(node, &g, last, need->hi);
        /* Once one axis spans two indices, the later axes wrap around, so they are needed whole. */
        bool whole = false;
        for (int axis = g.in_first; axis < g.in_end; axis++) {
            need->lo[axis] = whole ? 0 : need->lo[axis];
            need->hi[axis] = whole ? in->dims[axis] : need->hi[axis] + 1;
            whole |= need->hi[axis] - need->lo[axis] > 1;
        }
    }
}

static lt_node *reshape_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    return lt_reshape(graph, gradient, &node->inputs[input]->shape);
}

const lt_op lt_op_reshape = {
    .kind = LT_OP_RESHAPE,
    .name = "reshape",
    .typing = LT_TYPES_COPIED,
    .attrs_bytes = sizeof(lt_shape),
    .infer = reshape_infer,
    .needs = reshape_needs,
    .grad = reshape_grad,
};

const lt_op lt_op_detach = {
    .kind = LT_OP_DETACH,
    .name = "detach",
    .attrs_bytes = sizeof(lt_shape),
    .infer = reshape_infer,
    .needs = reshape_needs,
};

static lt_node *add_shaped(lt_graph *graph, const lt_op *op, lt_node *x, const lt_shape *shape) {
    lt_shape attrs;
    lt_shape_copy_clean(&attrs, shape);
    return lt_graph_add(graph, op, &attrs, &x, 1);
}

lt_node *lt_detach(lt_graph *graph, lt_node *x) {
    return x && x->varies ? add_shaped(graph, &lt_op_detach, x, &x->shape) : x;
}

lt_node *lt_reshape(lt_graph *graph, lt_node *x, const lt_shape *shape) {
    if (!x || graph->error.status != LT_OK)
        return lt_graph_fail(graph, LT_ERROR_DATA, "reshape lacks an operand");
    if (check_sizes(&x->shape, shape, &graph->error) != LT_OK)
        return NULL;
    if (lt_shape_equal(&x->shape, shape))
        return x;
    lt_node *source = x->op == &lt_op_reshape ? x->inputs[0] : x;
    return lt_shape_equal(&source->shape, shape) ? source : add_shaped(graph, &lt_op_reshape, source, shape);
}
