/* The meaning and the gradient of transpose. */
#include "ops/copy/copy.h"

static bool is_permutation(const int *order, int rank) {
    unsigned seen = 0;
    for (int axis = 0; axis < rank; axis++)
        seen |= order[axis] >= 0 && order[axis] < rank ? 1U << order[axis] : 0;
    return seen == (1U << rank) - 1;
}

static lt_status transpose_infer(lt_node *node, lt_error *error) {
    const lt_node *x = node->inputs[0];
    if (!is_permutation(lt_transpose_order(node), x->shape.rank))
        return lt_fail(error, LT_ERROR_DATA, "the order does not name each of the %d axes once", x->shape.rank);
    node->dtype = x->dtype;
    node->shape.rank = x->shape.rank;
    for (int axis = 0; axis < x->shape.rank; axis++)
        node->shape.dims[axis] = x->shape.dims[lt_transpose_order(node)[axis]];
    return LT_OK;
}

static void transpose_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    need->rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        need->lo[lt_transpose_order(node)[axis]] = region->lo[axis];
        need->hi[lt_transpose_order(node)[axis]] = region->hi[axis];
    }
}

static lt_node *transpose_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)input;
    int inverse[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < node->shape.rank; axis++)
        inverse[lt_transpose_order(node)[axis]] = axis;
    return lt_transpose(graph, gradient, inverse);
}

const lt_op lt_op_transpose = {
    .kind = LT_OP_TRANSPOSE,
    .name = "transpose",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_transpose_attrs),
    .infer = transpose_infer,
    .needs = transpose_needs,
    .grad = transpose_grad,
};

lt_node *lt_transpose(lt_graph *graph, lt_node *x, const int *order) {
    if (!x)
        return lt_graph_fail(graph, LT_ERROR_DATA, "transpose lacks an operand");
    bool merges = x->op == &lt_op_transpose && is_permutation(order, x->shape.rank), moves = false;
    lt_transpose_attrs attrs = {{0}};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        attrs.order[axis] = merges ? lt_transpose_order(x)[order[axis]] : order[axis];
        moves |= attrs.order[axis] != axis;
    }
    lt_node *source = merges ? x->inputs[0] : x;
    return moves ? lt_graph_add(graph, &lt_op_transpose, &attrs, &source, 1) : source;
}
