/* The meaning and the gradient of the cumulative sum. */
#include "ops/common.h"
#include "ops/compose.h"
#include "ops/reduce/reduce.h"

static lt_status sum_infer(lt_node *node, lt_error *error) {
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    return lt_check_axis(node, lt_cumulative_sum_axis(node), error);
}

static lt_scan sum_scan(const lt_node *node) {
    return (lt_scan){.axis = lt_cumulative_sum_axis(node), .state_axis = -1, .state_bytes = sizeof(int64_t)};
}

static lt_node *sum_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)input;
    int axis = lt_cumulative_sum_axis(node);
    lt_slice_axis flip = {node->shape.dims[axis], node->shape.dims[axis] - 1, -1};
    lt_node *sums = lt_cumulative_sum(graph, lt_slice_along(graph, gradient, axis, flip), axis);
    return lt_slice_along(graph, sums, axis, flip);
}

const lt_op lt_op_cumulative_sum = {
    .kind = LT_OP_CUMULATIVE_SUM,
    .name = "cumulative_sum",
    .attrs_bytes = sizeof(lt_cumulative_sum_attrs),
    .infer = sum_infer,
    .needs = lt_needs_same_region,
    .scan = sum_scan,
    .grad = sum_grad,
    .reorder = lt_reorder_axis,
};

lt_node *lt_cumulative_sum(lt_graph *graph, lt_node *x, int axis) {
    lt_node *wide = x ? lt_cast(graph, x, lt_arithmetic_dtype(x->dtype)) : NULL;
    lt_node *sums = lt_graph_add(graph, &lt_op_cumulative_sum, &(lt_cumulative_sum_attrs){.axis = axis}, &wide, 1);
    return x ? lt_cast(graph, sums, x->dtype) : NULL;
}
