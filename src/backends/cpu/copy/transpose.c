/* The CPU's kernel for transpose. It permutes the strides of the input's view, and copies from that view. */
#include "backends/cpu/copy/copy.h"
#include "backends/cpu/strided_copy.h"
#include "ops/copy/copy.h"

#define VECTOR_ELEMENT_SECONDS 0.4e-9
#define CUT_ELEMENTS 256

/* Returns the first of the output's trailing axes that are also the input's trailing axes, in the same order. Axes of
 * size 1 are ignored. */
static int first_unmoved_axis(const lt_node *node) {
    const int64_t *input_dims = node->inputs[0]->shape.dims;
    int axis = node->shape.rank - 1;
    for (int expected = axis; axis >= 0; axis--) {
        if (node->shape.dims[axis] == 1)
            continue;
        while (input_dims[expected] == 1)
            expected--;
        if (lt_transpose_order(node)[axis] != expected--)
            break;
    }
    return axis + 1;
}

static double transpose_seconds(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    int run_axis = first_unmoved_axis(node);
    bool vectors = run_axis == extent->rank && machine->hardware.isa != LT_ISA_SCALAR &&
                   (lt_dtype_bytes(node->dtype) == 4 || lt_dtype_bytes(node->dtype) == 2);
    for (int axis = 0; axis < extent->rank && vectors; axis++)
        if (axis == extent->rank - 1 || lt_transpose_order(node)[axis] == extent->rank - 1)
            vectors = extent->dims[axis] > 2;
    lt_shape read = *extent;
    for (int axis = 0; axis < extent->rank; axis++)
        read.dims[lt_transpose_order(node)[axis]] = extent->dims[axis];
    double moving = vectors ? (double)lt_shape_elements(extent) * VECTOR_ELEMENT_SECONDS
                            : lt_strided_copy_seconds(node, extent, run_axis);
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
        int source = lt_transpose_order(call->node)[axis];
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
    /* If threads divided a short, dense axis of the input, each of them would read all of its cache lines. */
    unsigned axes = 0;
    for (int axis = 0; axis < extent.rank; axis++)
        if (call->inputs[0].stride[lt_transpose_order(call->node)[axis]] >= LT_ALIGNMENT ||
            extent.dims[axis] >= CUT_ELEMENTS)
            axes |= 1U << axis;
    lt_for_call_parts(call, axes, transpose_seconds(call->node, call->machine, &extent), transpose_part);
    return LT_OK;
}

const lt_kernel lt_cpu_transpose = {.cost = transpose_cost, .run = transpose_run};
