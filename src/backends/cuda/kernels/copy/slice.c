/* Launches slice and unslice. */
#include "ops/copy/slice.h"

#include <stdlib.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/copy/arguments.h"
#include "backends/cuda/kernels/copy/copy.h"

/* `sliced` is the shape that the attributes' starts and steps index. */
static lt_cuda_slice_arguments arguments_of(const lt_call *call, const lt_shape *sliced) {
    const lt_slice_attrs *attrs = call->node->attrs;
    lt_cuda_slice_arguments a = {.to = lt_cuda_output_in_region(call),
                                 .from = lt_cuda_input(call, 0),
                                 .axes = {{.size = 1, .terms = 1}},
                                 .border = (int32_t)attrs->border};
    for (int axis = 0; axis < sliced->rank; axis++)
        a.axes[axis] = (lt_cuda_slice_axis){attrs->axes[axis].start, attrs->axes[axis].step, sliced->dims[axis],
                                            call->node->inputs[0]->shape.dims[axis]};
    return a;
}

/* The lanes of a word must be neighbours in the input, and lie all inside it or all be filled. */
static int slice_lanes(const lt_cuda_slice_arguments *a, const lt_shape *extent) {
    int last = extent->rank - 1;
    if (last < 0 || a->axes[last].step != 1)
        return 1;
    const lt_cuda_slice_axis *along = &a->axes[last];
    lt_cuda_view views[] = {a->to, a->from};
    lt_cuda_shift(&views[1], last, along->start);
    int lanes = lt_cuda_word_lanes(extent, views, LT_COUNT(views));
    if (along->start >= 0 && along->start + extent->dims[last] <= along->size)
        return lanes;
    while (lanes > 1 && (a->border != LT_BORDER_FILL || along->start % lanes != 0 || along->size % lanes != 0))
        lanes /= 2;
    return lanes;
}

/* A step leaves out some of what a region needs. */
static double most_read_bytes(const lt_node *node, const lt_region *region) {
    const lt_slice_attrs *attrs = node->attrs;
    lt_region need;
    node->op->needs(node, region, 0, &need);
    lt_shape read = lt_region_extent(&need);
    for (int axis = 0; axis < read.rank; axis++) {
        int64_t pace = llabs(attrs->axes[axis].step), size = read.dims[axis];
        read.dims[axis] = attrs->border == LT_BORDER_FILL ? lt_ceil_div(size, lt_max(pace, 1))
                                                          : lt_min(size, region->hi[axis] - region->lo[axis]);
    }
    return (double)lt_shape_elements(&read) * lt_dtype_bytes(node->dtype);
}

static void slice_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    cost->launches = 1;
    cost->moved_bytes = lt_cuda_output_bytes(node, region) + most_read_bytes(node, region);
}

static void mark_sources(const void *context, int axis, const lt_cuda_marks *marks) {
    const lt_call *call = context;
    int64_t size = call->node->inputs[0]->shape.dims[axis], end = call->region.hi[axis];
    for (int64_t index = call->region.lo[axis]; index < end;) {
        lt_slice_span span = lt_slice_span_at(call->node->attrs, axis, size, index, end);
        lt_cuda_mark_run(marks, 0, span.source, span.filled ? 0 : span.step ? span.count : 1, span.step);
        index += span.count;
    }
}

static double slice_excess(const lt_call *call) {
    const lt_slice_attrs *attrs = call->node->attrs;
    lt_region need;
    call->node->op->needs(call->node, &call->region, 0, &need);
    unsigned axes = 0;
    for (int axis = 0; axis < need.rank; axis++)
        axes |= attrs->border != LT_BORDER_FILL || llabs(attrs->axes[axis].step) > 1 ? 1U << axis : 0;
    int64_t read = lt_cuda_footprint(call, &need, axes, mark_sources, call);
    return most_read_bytes(call->node, &call->region) - (double)read * lt_dtype_bytes(call->node->dtype);
}

static lt_status slice_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_shape extent = lt_region_extent(&call->region);
    lt_cuda_slice_arguments a = arguments_of(call, &node->inputs[0]->shape);
    for (int axis = 0; axis < extent.rank; axis++)
        a.axes[axis].start += call->region.lo[axis] * a.axes[axis].step;
    a.box = lt_cuda_box_of(&extent, slice_lanes(&a, &extent));
    a.word_bytes = a.box.lanes * lt_dtype_bytes(node->dtype);
    a.fill = lt_cuda_repeated(((const lt_slice_attrs *)node->attrs)->fill, lt_dtype_bytes(node->dtype));
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){"copy/slice.cu", "slice", NULL}, a.box.count, &a, error);
}

/* Between the terms of a border and those inside lie the terms of other regions. */
static double unslice_excess(const lt_call *call) {
    const lt_node *node = call->node;
    double read = lt_dtype_bytes(node->dtype);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t terms = 0, end = node->inputs[0]->shape.dims[axis];
        for (int64_t index = 0, next; index < end; index = next) {
            lt_slice_span span = lt_slice_span_at(node->attrs, axis, node->shape.dims[axis], index, end);
            next = index + span.count;
            if (!span.filled)
                lt_clip_slice_span(&span, &index, call->region.lo[axis], call->region.hi[axis]);
            terms += span.filled ? 0 : span.count;
        }
        read *= (double)terms;
    }
    return lt_cuda_input_bytes(node, &call->region, 0) - read;
}

static lt_status unslice_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_shape extent = lt_region_extent(&call->region);
    lt_cuda_slice_arguments a = arguments_of(call, &node->shape);
    for (int axis = 0; axis < extent.rank; axis++)
        a.first[axis] = call->region.lo[axis];
    const lt_cuda_slice_axis *last = &a.axes[lt_max(extent.rank - 1, 0)];
    a.box =
        lt_cuda_box_of(&extent, last->start == 0 && last->step == 1 && last->terms == last->size ? LT_CUDA_QUAD : 1);
    lt_cuda_entry entry = {"copy/unslice.cu", "unslice", lt_cuda_number_settings(node->dtype)};
    return lt_cuda_launch_threads(call, &entry, a.box.count, &a, error);
}

LT_CUDA_SPARSE_KERNEL(lt_cuda_slice, slice_tally, slice_excess, slice_run);
LT_CUDA_SPARSE_KERNEL(lt_cuda_unslice, lt_cuda_one_pass, unslice_excess, unslice_run);
