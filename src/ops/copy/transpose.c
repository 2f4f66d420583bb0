#include "backends/cpu/strided_copy.h"
#include "backends/script/sizes.h"
#include "ops/copy/copy.h"

#define VECTOR_ELEMENT_SECONDS 0.4e-9
#define CUT_ELEMENTS 256

static const int *order_of(const lt_node *node) {
    return ((const lt_transpose_attrs *)node->attrs)->order;
}

static bool is_permutation(const int *order, int rank) {
    unsigned seen = 0;
    for (int axis = 0; axis < rank; axis++)
        seen |= order[axis] >= 0 && order[axis] < rank ? 1U << order[axis] : 0;
    return seen == (1U << rank) - 1;
}

static lt_status transpose_infer(lt_node *node, lt_error *error) {
    const lt_node *x = node->inputs[0];
    if (!is_permutation(order_of(node), x->shape.rank))
        return lt_fail(error, LT_ERROR_DATA, "the order does not name each of the %d axes once", x->shape.rank);
    node->dtype = x->dtype;
    node->shape.rank = x->shape.rank;
    for (int axis = 0; axis < x->shape.rank; axis++)
        node->shape.dims[axis] = x->shape.dims[order_of(node)[axis]];
    return LT_OK;
}

static void transpose_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    need->rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        need->lo[order_of(node)[axis]] = region->lo[axis];
        need->hi[order_of(node)[axis]] = region->hi[axis];
    }
}

/* The first of the trailing axes that are also the input's, in order, if those of size 1 are ignored. */
static int first_unmoved_axis(const lt_node *node) {
    const int64_t *input_dims = node->inputs[0]->shape.dims;
    int axis = node->shape.rank - 1;
    for (int expected = axis; axis >= 0; axis--) {
        if (node->shape.dims[axis] == 1)
            continue;
        while (input_dims[expected] == 1)
            expected--;
        if (order_of(node)[axis] != expected--)
            break;
    }
    return axis + 1;
}

static double transpose_seconds(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    int run_axis = first_unmoved_axis(node);
    bool vectors = run_axis == extent->rank && machine->hardware.isa != LT_ISA_SCALAR &&
                   (lt_dtype_bytes(node->dtype) == 4 || lt_dtype_bytes(node->dtype) == 2);
    for (int axis = 0; axis < extent->rank && vectors; axis++)
        if (axis == extent->rank - 1 || order_of(node)[axis] == extent->rank - 1)
            vectors = extent->dims[axis] > 2;
    lt_shape read = *extent;
    for (int axis = 0; axis < extent->rank; axis++)
        read.dims[order_of(node)[axis]] = extent->dims[axis];
    double moving =
        vectors ? (double)lt_shape_elements(extent) * VECTOR_ELEMENT_SECONDS : lt_copy_seconds(node, extent, run_axis);
    return moving + lt_pieces_seconds(node, extent) + lt_pieces_seconds(node->inputs[0], &read);
}

static bool transpose_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                           lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, transpose_seconds(node, machine, extent));
    return true;
}

static void transpose_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = context;
    const lt_view *input = &call->inputs[0];
    lt_view from = *input;
    for (int axis = 0; axis < part->rank; axis++) {
        int source = order_of(call->node)[axis];
        from.origin[axis] = input->origin[source];
        from.stride[axis] = input->stride[source];
        if (source == input->ring_axis)
            from.ring_axis = axis;
    }
    lt_convert_region(call, part, &from);
}

static lt_status transpose_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    /* Threads that shared a short axis of the input would all read every cache line of it. */
    unsigned axes = 0;
    for (int axis = 0; axis < extent.rank; axis++)
        if (call->inputs[0].stride[order_of(call->node)[axis]] >= LT_ALIGNMENT || extent.dims[axis] >= CUT_ELEMENTS)
            axes |= 1U << axis;
    lt_for_call_parts(call, axes, transpose_seconds(call->node, call->machine, &extent), transpose_part);
    return LT_OK;
}

static lt_node *transpose_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)input;
    int inverse[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < node->shape.rank; axis++)
        inverse[order_of(node)[axis]] = axis;
    return lt_transpose(graph, gradient, inverse);
}

static void describe_transpose(const lt_node *node, lt_describer *to) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "order", ((const lt_transpose_attrs *)node->attrs)->order[axis]);
}

const lt_replay lt_replay_transpose = {describe_transpose, NULL};

const lt_op lt_op_transpose = {
    .kind = LT_OP_TRANSPOSE,
    .name = "transpose",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_transpose_attrs),
    .infer = transpose_infer,
    .needs = transpose_needs,
    .grad = transpose_grad,
};

const lt_kernel lt_cpu_transpose = {.cost = transpose_cost, .run = transpose_run};

lt_node *lt_transpose(lt_graph *graph, lt_node *x, const int *order) {
    if (!x)
        return lt_graph_fail(graph, LT_ERROR_DATA, "transpose lacks an operand");
    bool merges = x->op == &lt_op_transpose && is_permutation(order, x->shape.rank), moves = false;
    lt_transpose_attrs attrs = {{0}};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        attrs.order[axis] = merges ? order_of(x)[order[axis]] : order[axis];
        moves |= attrs.order[axis] != axis;
    }
    lt_node *source = merges ? x->inputs[0] : x;
    return moves ? lt_graph_add(graph, &lt_op_transpose, &attrs, &source, 1) : source;
}
