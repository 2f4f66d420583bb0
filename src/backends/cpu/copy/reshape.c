/* The CPU's kernel for reshape. It cuts the region into boxes, over each of which the input is a strided view with the
 * output's shape. */
#include "ops/copy/reshape.h"
#include "backends/cpu/copy/copy.h"
#include "backends/cpu/strided_copy.h"

static double reshape_seconds(const lt_node *node, const lt_shape *extent) {
    /* The input is broken into as many pieces as the output is. */
    return lt_strided_copy_seconds(node, extent, 0) + 2 * lt_pieces_seconds(node, extent);
}

static bool reshape_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, reshape_seconds(node, extent));
    return true;
}

/* Returns how many of the group's positions, starting at `index`, are evenly spaced in the input's view. Sets `*stride`
 * to their distance in bytes. */
static int64_t even_positions(const lt_call *call, const lt_axis_group *g, const int64_t *index, int64_t *stride) {
    const lt_view *view = &call->inputs[0];
    const int64_t *sizes = call->node->inputs[0]->shape.dims;
    int64_t count = 1, weight = 1;
    *stride = 0;
    for (int axis = g->in_end - 1; axis >= g->in_first; axis--) {
        if (sizes[axis] == 1)
            continue;
        if (weight == 1)
            *stride = view->stride[axis];
        if (view->stride[axis] != weight * *stride)
            break;
        count += (lt_view_unbroken(view, axis, index[axis], sizes[axis] - index[axis]) - 1) * weight;
        if (axis == view->ring_axis)
            break;
        weight *= sizes[axis];
    }
    return count;
}

/* Makes `from` a view of the input with the output's shape, and returns -1. If no strides can do that for the whole of
 * `box`, returns an axis instead, along which the box must be cut after `*slices` indices. */
static int view_as_output(const lt_call *call, const lt_region *box, lt_view *from, int64_t *slices) {
    const lt_node *node = call->node;
    int64_t index[LT_MAX_RANK] = {0};
    for (lt_axis_group g = {0}; lt_next_axis_group(node, &g);) {
        int64_t first, last, stride, weight = 1, outer_weight = 1;
        lt_group_ends(node, &g, box, &first, &last);
        lt_group_input_index(node, &g, first, index);
        int64_t excess = last - first + 1 - even_positions(call, &g, index, &stride);
        int outer = -1;
        for (int axis = g.out_end - 1; axis >= g.out_first; axis--) {
            from->origin[axis] = box->lo[axis];
            from->stride[axis] = weight * stride;
            if (box->hi[axis] - box->lo[axis] > 1) {
                outer = axis;
                outer_weight = weight;
            }
            weight *= node->shape.dims[axis];
        }
        if (excess > 0 && outer >= 0) {
            *slices = lt_max(box->hi[outer] - box->lo[outer] - lt_ceil_div(excess, outer_weight), 1);
            return outer;
        }
    }
    from->data = lt_view_at(&call->inputs[0], index);
    return -1;
}

/* Each level of the recursion resolves one group or one axis, so its depth is bounded by the rank. */
static void copy_box(const lt_call *call, lt_region box, lt_view *from) {
    int64_t slices;
    for (int axis; (axis = view_as_output(call, &box, from, &slices)) >= 0; box.lo[axis] += slices) {
        lt_region head = box;
        head.hi[axis] = box.lo[axis] + slices;
        copy_box(call, head, from);
    }
    lt_copy_region(call, &box, from);
}

static void reshape_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    copy_box(context, *part, &(lt_view){.rank = part->rank, .ring_axis = -1});
}

static lt_status reshape_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_call_parts(call, LT_ALL_AXES, reshape_seconds(call->node, &extent), reshape_part);
    return LT_OK;
}

const lt_kernel lt_cpu_reshape = {.cost = reshape_cost, .run = reshape_run};
