/* The adjoint of a slice. Each thread gathers the terms of its own elements, so no sum needs an atomic. It needs the
 * setting NUMBER. */
#include "backends/cuda/kernels/copy/border.cuh"

/* The indices of an axis that lie outside the sliced axis come at its two ends. Those from `lo` to before `hi` lie
 * inside, and at most one of them reads a given index, unless the step is 0. */
INLINE void find_inside(const lt_cuda_slice_axis &axis, i64 &lo, i64 &hi) {
    const i64 pace = axis.step < 0 ? -axis.step : axis.step;
    const i64 start = axis.step < 0 ? axis.size - 1 - axis.start : axis.start;
    lo = start >= 0 ? 0 : lesser(axis.terms, (pace - 1 - start) / pace);
    hi = start >= axis.size ? 0 : lesser(axis.terms, (axis.size - 1 - start) / pace + 1);
}

/* Returns the first index from `next` on that reads `target`, or the number of terms if there is none. */
INLINE i64 next_reader(const lt_cuda_slice_axis &axis, int border, i64 target, i64 next) {
    if (axis.step == 0)
        return source_of(axis, 0, border) == target ? next : axis.terms;
    i64 lo = 0, hi = axis.terms;
    if (border != LT_BORDER_FILL)
        find_inside(axis, lo, hi);
    const i64 distance = target - axis.start, direct = axis.step == 1 ? distance : distance / axis.step;
    for (; next < axis.terms; next++) {
        if (next >= lo && next < hi) {
            if (direct >= next && direct < hi && direct * axis.step == distance)
                return direct;
            next = hi - 1;
        } else if (source_of(axis, next, border) == target) {
            return next;
        }
    }
    return axis.terms;
}

KERNEL(unslice, lt_cuda_slice_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *to = a.to.data;
    i64 target[LT_MAX_RANK], first[LT_MAX_RANK], reader[LT_MAX_RANK];
    bool is_read = true;
    const int last = a.box.rank - 1,
              count = walk(a.box, thread_number(), [&](int axis, i64 index) {
                  to += offset(a.to, axis, index);
                  target[axis] = a.first[axis] + index;
                  reader[axis] = first[axis] = next_reader(a.axes[axis], a.border, target[axis], 0);
                  is_read &= first[axis] < a.axes[axis].terms;
              });
    quad<NUMBER> sums = {};
    while (is_read) {
        char *from = a.from.data;
        for (int axis = 0; axis <= last; axis++)
            from += offset(a.from, axis, reader[axis]);
        const quad<NUMBER> terms = load_lanes<NUMBER, QUAD>(from, a.from.stride[last], count);
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            sums.at[i] += terms.at[i];
        is_read = false;
        for (int axis = last; axis >= 0 && !is_read; axis--) {
            reader[axis] = next_reader(a.axes[axis], a.border, target[axis], reader[axis] + 1);
            is_read = reader[axis] < a.axes[axis].terms;
            reader[axis] = is_read ? reader[axis] : first[axis];
        }
    }
    store_lanes(to, a.to.stride[last], count, sums);
}
