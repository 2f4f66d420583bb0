/* The CPU's kernel for concat. */
#include "backends/cpu/copy/copy.h"
#include "backends/cpu/strided_copy.h"
#include "ops/copy/copy.h"

#define PART_SECONDS 0.05e-6

static double concat_seconds(const lt_node *node, const lt_shape *extent) {
    int axis = lt_concat_axis(node);
    int64_t parts = lt_max(lt_ceil_div(extent->dims[axis] * node->input_count, lt_max(node->shape.dims[axis], 1)), 1);
    lt_shape share = *extent;
    share.dims[axis] = lt_ceil_div(extent->dims[axis], parts);
    return (double)parts * (PART_SECONDS + lt_strided_copy_seconds(node, &share, axis)) +
           lt_pieces_seconds(node, extent);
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
    int axis = lt_concat_axis(call->node);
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

const lt_kernel lt_cpu_concat = {.cost = concat_cost, .run = concat_run};
