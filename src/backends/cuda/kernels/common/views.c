#include "backends/cuda/kernels/common/views.h"

#include <string.h>

/* The address of index 0 may lie outside any buffer, so it is not found by arithmetic on pointers. */
static void displace(lt_cuda_view *view, int64_t bytes) {
    view->data = (char *)((uintptr_t)view->data + (uintptr_t)bytes); /* NOLINT(performance-no-int-to-ptr) */
}

lt_cuda_view lt_cuda_view_of(const lt_view *view, lt_dtype dtype) {
    lt_cuda_view result = {.data = view->data, .ring_axis = view->ring_axis, .dtype = dtype};
    if (view->ring_axis >= 0) {
        result.wrap_at = view->ring_depth;
        result.wrap_bytes = view->ring_depth * view->stride[view->ring_axis];
    }
    for (int axis = 0; axis < view->rank; axis++) {
        result.stride[axis] = view->stride[axis];
        lt_cuda_shift(&result, axis, -view->origin[axis]);
    }
    return result;
}

void lt_cuda_shift(lt_cuda_view *view, int axis, int64_t first) {
    displace(view, first * view->stride[axis]);
    if (axis == view->ring_axis)
        view->wrap_at -= first;
}

void lt_cuda_shift_to(lt_cuda_view *view, const lt_region *region) {
    for (int axis = 0; axis < region->rank; axis++)
        lt_cuda_shift(view, axis, region->lo[axis]);
}

/* Drops a ring that does not wrap among the first `size` indices of its axis. */
static void unring(lt_cuda_view *view, int64_t size) {
    if (view->wrap_at > 0 && view->wrap_at < size)
        return;
    displace(view, view->wrap_at <= 0 ? -view->wrap_bytes : 0);
    view->ring_axis = -1;
    view->wrap_at = view->wrap_bytes = 0;
}

void lt_cuda_broadcast(lt_cuda_view *view, int axis) {
    if (axis == view->ring_axis)
        unring(view, 1);
    view->stride[axis] = 0;
}

lt_cuda_view lt_cuda_input(const lt_call *call, int input) {
    const lt_node *node = call->node->inputs[input];
    lt_cuda_view view = lt_cuda_view_of(&call->inputs[input], node->dtype);
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->shape.dims[axis] == 1)
            lt_cuda_broadcast(&view, axis);
    return view;
}

lt_cuda_view lt_cuda_input_in_region(const lt_call *call, int input) {
    lt_cuda_view view = lt_cuda_input(call, input);
    lt_cuda_shift_to(&view, &call->region);
    return view;
}

/* Along a summed axis, every term of the region goes to the one output. */
static lt_cuda_view in_region(const lt_call *call, const lt_view *view) {
    lt_cuda_view result = lt_cuda_view_of(view, call->node->dtype);
    for (int axis = 0; axis < call->region.rank; axis++)
        if (lt_node_sums(call->node, axis))
            lt_cuda_broadcast(&result, axis);
    lt_cuda_shift_to(&result, &call->region);
    return result;
}

lt_cuda_view lt_cuda_output_in_region(const lt_call *call) {
    return in_region(call, &call->output);
}

lt_cuda_view lt_cuda_carry_in_region(const lt_call *call) {
    if (!call->carry)
        return (lt_cuda_view){.ring_axis = -1};
    lt_view carry = lt_view_dense(call->carry, &call->carried, call->node->op->carry_bytes);
    return in_region(call, &carry);
}

lt_cuda_view lt_cuda_dense(void *data, const lt_shape *extent, int64_t element_bytes, lt_dtype dtype) {
    lt_region region = lt_region_whole(extent);
    lt_view view = lt_view_dense(data, &region, element_bytes);
    return lt_cuda_view_of(&view, dtype);
}

lt_cuda_view lt_cuda_permuted(const lt_cuda_view *view, int rank, const int *order) {
    lt_cuda_view result = *view;
    memset(result.stride, 0, sizeof result.stride);
    result.ring_axis = -1;
    for (int axis = 0; axis < rank; axis++) {
        result.stride[axis] = view->stride[order[axis]];
        if (order[axis] == view->ring_axis)
            result.ring_axis = axis;
    }
    return result;
}

/* Whether `inner`, of this size, continues `outer` in every view. A ring stays one if its axis is the outer. */
static bool can_join(const lt_cuda_view *views, int count, int outer, int inner, int64_t size) {
    for (int i = 0; i < count; i++)
        if (views[i].ring_axis == inner || views[i].stride[outer] != views[i].stride[inner] * size)
            return false;
    return true;
}

lt_shape lt_cuda_fold(const lt_shape *extent, lt_cuda_view *views, int count) {
    for (int i = 0; i < count; i++)
        if (views[i].ring_axis >= 0)
            unring(&views[i], extent->dims[views[i].ring_axis]);
    lt_shape folded = {0};
    for (int axis = 0; axis < extent->rank; axis++) {
        int64_t size = extent->dims[axis];
        if (size == 1)
            continue;
        bool joins = folded.rank > 0 && can_join(views, count, folded.rank - 1, axis, size);
        int place = joins ? folded.rank - 1 : folded.rank++;
        folded.dims[place] = joins ? folded.dims[place] * size : size;
        for (lt_cuda_view *view = views; view < views + count; view++) {
            view->stride[place] = view->stride[axis];
            if (view->ring_axis == axis)
                view->ring_axis = place;
            else if (joins && view->ring_axis == place)
                view->wrap_at *= size;
        }
    }
    return folded.rank > 0 ? folded : (lt_shape){1, {1}};
}

int lt_cuda_unbroken_lanes(const lt_shape *extent, const lt_cuda_view *views, int count, int most) {
    for (int i = 0; i < count; i++)
        while (views[i].ring_axis == extent->rank - 1 && views[i].wrap_at % most != 0)
            most /= 2;
    return most;
}

int lt_cuda_word_lanes(const lt_shape *extent, const lt_cuda_view *views, int count) {
    int last = extent->rank - 1, bytes = lt_dtype_bytes(views[0].dtype);
    if (last < 0)
        return 1;
    /* The lowest bit that is set in any of these numbers is the alignment that they share. */
    uint64_t offsets = LT_CUDA_WORD_BYTES | (uint64_t)(extent->dims[last] * bytes);
    for (const lt_cuda_view *view = views; view < views + count; view++) {
        if (view->stride[last] != bytes)
            return 1;
        offsets |= (uintptr_t)view->data | (uint64_t)view->wrap_bytes;
        for (int axis = 0; axis < last; axis++)
            offsets |= (uint64_t)view->stride[axis];
    }
    return lt_cuda_unbroken_lanes(extent, views, count, (int)lt_max((int64_t)(offsets & (0 - offsets)) / bytes, 1));
}

lt_cuda_divisor lt_cuda_divisor_of(int64_t value) {
    value = lt_max(value, 1);
    int shift = lt_cuda_bits_for(value, 31);
    int64_t excess = (INT64_C(1) << shift) - value;
    return (lt_cuda_divisor){value, excess < 0 ? 0 : (uint32_t)((excess << 32) / value + 1), (uint32_t)shift};
}

lt_cuda_box lt_cuda_box_of(const lt_shape *extent, int lanes) {
    const lt_shape *sizes = extent->rank > 0 ? extent : &(lt_shape){1, {1}};
    lt_cuda_box box = {.count = 1, .width = sizes->dims[sizes->rank - 1], .rank = sizes->rank, .lanes = lanes};
    for (int axis = 0; axis < box.rank; axis++) {
        int64_t size = axis == box.rank - 1 ? lt_ceil_div(box.width, lanes) : sizes->dims[axis];
        box.size[axis] = lt_cuda_divisor_of(size);
        box.count *= size;
    }
    return box;
}

lt_cuda_word lt_cuda_repeated(const void *element, int bytes) {
    lt_cuda_word word;
    for (int at = 0; at < LT_CUDA_WORD_BYTES; at += bytes)
        memcpy((char *)word.halves + at, element, (size_t)bytes);
    return word;
}
