#include "backends/cpu/strided_copy.h"
#include "backends/script/sizes.h"
#include "ops/axis.h"
#include "ops/copy/arrange.h"
#include "ops/copy/copy.h"

#define PART_SECONDS 0.05e-6

static int axis_of(const lt_node *node) {
    return ((const lt_concat_attrs *)node->attrs)->axis;
}

static lt_status concat_infer(lt_node *node, lt_error *error) {
    int axis = axis_of(node);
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
    int axis = axis_of(node);
    int64_t start = 0, size = node->inputs[input]->shape.dims[axis];
    for (int i = 0; i < input; i++)
        start += node->inputs[i]->shape.dims[axis];
    *need = *region;
    need->lo[axis] = lt_clamp(region->lo[axis] - start, 0, size);
    need->hi[axis] = lt_clamp(region->hi[axis] - start, 0, size);
}

static double concat_seconds(const lt_node *node, const lt_shape *extent) {
    int axis = axis_of(node);
    int64_t parts = lt_max(lt_ceil_div(extent->dims[axis] * node->input_count, lt_max(node->shape.dims[axis], 1)), 1);
    lt_shape share = *extent;
    share.dims[axis] = lt_ceil_div(extent->dims[axis], parts);
    return (double)parts * (PART_SECONDS + lt_copy_seconds(node, &share, axis)) + lt_pieces_seconds(node, extent);
}

static bool concat_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, concat_seconds(node, extent));
    return true;
}

static void concat_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = context;
    int axis = axis_of(call->node);
    lt_region box = *part;
    int64_t start = 0;
    for (int i = 0; i < call->node->input_count; i++) {
        int64_t end = start + call->node->inputs[i]->shape.dims[axis];
        box.lo[axis] = lt_max(part->lo[axis], start);
        box.hi[axis] = lt_min(part->hi[axis], end);
        if (box.lo[axis] < box.hi[axis]) {
            lt_view from = call->inputs[i];
            from.origin[axis] += start;
            lt_copy_region(call, &box, &from);
        }
        start = end;
    }
}

static lt_status concat_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_call_parts(call, LT_ALL_AXES, concat_seconds(call->node, &extent), concat_part);
    return LT_OK;
}

static lt_node *concat_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    int axis = ((const lt_concat_attrs *)node->attrs)->axis;
    lt_slice_axis part = {.size = node->inputs[input]->shape.dims[axis], .step = 1};
    for (int i = 0; i < input; i++)
        part.start += node->inputs[i]->shape.dims[axis];
    return lt_slice_along(graph, gradient, axis, part);
}

static void describe_concat(const lt_node *node, lt_describer *to) {
    lt_describe_integer(to, "axis", ((const lt_concat_attrs *)node->attrs)->axis);
}

const lt_replay lt_replay_concat = {describe_concat, NULL};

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

const lt_kernel lt_cpu_concat = {.cost = concat_cost, .run = concat_run};

static bool adds_nothing(const lt_node *part, int axis) {
    return part && axis >= 0 && axis < part->shape.rank && part->shape.dims[axis] == 0;
}

lt_node *lt_concat(lt_graph *graph, lt_node *const *parts, int count, int axis) {
    if (count < 1)
        return lt_graph_fail(graph, LT_ERROR_DATA, "there is nothing to join");
    /* Too many parts become a tree, whose depth is their logarithm. */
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
