/* Launches the gradient of a max pool. */
#include <stdio.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/window/arguments.h"
#include "backends/cuda/kernels/window/window.h"
#include "ops/window/window.h"

enum { VALUES, GRADIENTS };

/* The scratch has an int32 for each window that a region of this extent can overlap. */
static void unpool_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_shape most = lt_region_extent(region);
    for (int axis = 0; axis < most.rank; axis++) {
        const lt_window *window = &((const lt_pool_attrs *)node->attrs)->axes[axis];
        if (window->taps)
            most.dims[axis] =
                lt_min(window->size, lt_ceil_div(most.dims[axis] + lt_window_span(window) - 1, window->stride));
    }
    double windows = lt_cuda_input_bytes(node, region, GRADIENTS) / lt_dtype_bytes(node->inputs[GRADIENTS]->dtype);
    lt_cuda_one_pass(node, region, cost);
    cost->launches++;
    cost->scratch_bytes = lt_shape_elements(&most) * (int64_t)sizeof(int32_t);
    cost->moved_bytes += 2 * windows * sizeof(int32_t);
}

typedef struct overlap {
    const lt_call *call;
    lt_region windows;
} overlap;

static void mark_values(const void *context, int axis, const lt_cuda_marks *marks) {
    const overlap *o = context;
    const lt_window *w = &((const lt_pool_attrs *)o->call->node->attrs)->axes[axis];
    for (int64_t window = o->windows.lo[axis]; window < o->windows.hi[axis]; window++)
        lt_cuda_mark_run(marks, 0, window * w->stride - w->pad_before, w->taps, w->dilation);
}

static void mark_windows_with_a_tap_in_region(const void *context, int axis, const lt_cuda_marks *marks) {
    const lt_call *call = ((const overlap *)context)->call;
    const lt_window *w = &((const lt_pool_attrs *)call->node->attrs)->axes[axis];
    for (int64_t window = marks->first; window < marks->first + marks->count; window++) {
        int64_t start = window * w->stride - w->pad_before;
        int64_t tap = lt_ceil_div(lt_max(call->region.lo[axis] - start, 0), w->dilation);
        lt_cuda_mark_run(marks, 0, window, tap < w->taps && start + tap * w->dilation < call->region.hi[axis], 1);
    }
}

/* Strides leave values out. A dilated window may straddle the region, which then reads nothing of it. */
static double unpool_excess(const lt_call *call) {
    const lt_node *node = call->node;
    overlap o = {call, .windows = {0}};
    lt_region values;
    node->op->needs(node, &call->region, VALUES, &values);
    node->op->needs(node, &call->region, GRADIENTS, &o.windows);
    unsigned axes = 0;
    for (int axis = 0; axis < values.rank; axis++)
        axes |= ((const lt_pool_attrs *)node->attrs)->axes[axis].taps ? 1U << axis : 0;
    double bytes = lt_dtype_bytes(node->inputs[GRADIENTS]->dtype);
    double idle = lt_cuda_input_bytes(node, &call->region, GRADIENTS) / bytes -
                  (double)lt_cuda_footprint(call, &o.windows, axes, mark_windows_with_a_tap_in_region, &o);
    int64_t read =
        lt_cuda_footprint(call, &values, axes, mark_values, &o) * lt_dtype_bytes(node->inputs[VALUES]->dtype);
    return lt_cuda_input_bytes(node, &call->region, VALUES) - (double)read + idle * (bytes + sizeof(int32_t));
}

static lt_status unpool_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    const lt_pool_attrs *attrs = node->attrs;
    lt_region need;
    node->op->needs(node, &call->region, GRADIENTS, &need);
    lt_shape extent = lt_region_extent(&call->region), windows = lt_region_extent(&need);
    lt_cuda_unpool_arguments a = {.output = lt_cuda_output_in_region(call),
                                  .values = lt_cuda_input(call, VALUES),
                                  .gradients = lt_cuda_input(call, GRADIENTS),
                                  .winners = lt_cuda_dense(call->scratch, &windows, sizeof(int32_t), LT_I32),
                                  .reporter = lt_cuda_reporter_of(call)};
    lt_cuda_shift_to(&a.gradients, &need);
    int count = 0, lanes = attrs->axes[extent.rank - 1].taps ? 1 : LT_CUDA_QUAD;
    for (int axis = 0; axis < extent.rank; axis++) {
        const lt_window *window = &attrs->axes[axis];
        int64_t size = node->shape.dims[axis];
        if (!window->taps)
            lt_cuda_shift(&a.values, axis, call->region.lo[axis]);
        else
            a.axes[count++] = (lt_cuda_pooled_axis){.stride = lt_cuda_divisor_of(window->stride),
                                                    .dilation = lt_cuda_divisor_of(window->dilation),
                                                    .taps = window->taps,
                                                    .pad = window->pad_before,
                                                    .size = size,
                                                    .most_taps = lt_min(window->taps, size),
                                                    .first_input = call->region.lo[axis],
                                                    .first_window = need.lo[axis],
                                                    .window_count = windows.dims[axis],
                                                    .axis = axis};
    }
    char settings[64];
    snprintf(settings, sizeof settings, "%s#define AXES %d", lt_cuda_number_settings(node->dtype), count);
    lt_cuda_entry entry = {"window/unpool.cu", "find_winners", settings};
    a.box = lt_cuda_box_of(&windows, lanes);
    LT_TRY(lt_cuda_launch_threads(call, &entry, a.box.count, &a, error));
    entry.name = "collect_gradients";
    a.box = lt_cuda_box_of(&extent, lanes);
    return lt_cuda_launch_threads(call, &entry, a.box.count, &a, error);
}

LT_CUDA_SPARSE_KERNEL(lt_cuda_max_pool_gradient, unpool_tally, unpool_excess, unpool_run);
