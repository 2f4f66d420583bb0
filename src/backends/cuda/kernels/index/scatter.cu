/* A scatter without atomics. The indices have been sorted, so each thread finds the updates of its own elements, in
 * their order. It needs the setting NUMBER. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/index/arguments.h"

/* The first entry whose key is `key` or more. */
INLINE i64 lower_bound(const lt_cuda_ranked *entries, i64 count, u64 key) {
    i64 lo = 0;
    while (lo < count) {
        const i64 middle = (lo + count) / 2;
        if (entries[middle].key < key)
            lo = middle + 1;
        else
            count = middle;
    }
    return lo;
}

INLINE NUMBER combined(int combine, NUMBER x, NUMBER update) {
    using wrapping = either<is_real<NUMBER>, NUMBER, u64>;
    if (combine == LT_COMBINE_ADD)
        return (wrapping)x + (wrapping)update;
    if (combine == LT_COMBINE_MUL)
        return (wrapping)x * (wrapping)update;
    return combine == LT_REPLACE || update != update || (combine == LT_COMBINE_MIN ? update < x : update > x) ? update
                                                                                                              : x;
}

KERNEL(scatter, lt_cuda_index_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *out = a.output.data, *data = a.data.data, *updates = a.updates.data, *sorted = a.sorted.data;
    i64 target = a.first, reached = QUAD;
    const int last = a.box.rank - 1, count = walk(a.box, thread_number(), [&](int axis, i64 index) {
                                         out += offset(a.output, axis, index);
                                         data += offset(a.data, axis, index);
                                         if (axis == a.axis) {
                                             target += index;
                                             return;
                                         }
                                         updates += offset(a.updates, axis, index);
                                         sorted += offset(a.sorted, axis, index);
                                         if (axis == a.box.rank - 1 || index >= a.updated[axis])
                                             reached = lesser(reached, a.updated[axis] - index);
                                     });
    quad<NUMBER> values = load_quad<NUMBER>(data, a.data.stride[last], count, a.data.dtype);
    const int updated = (int)clamped<i64>(reached, 0, count);
    const lt_cuda_ranked *entries = (const lt_cuda_ranked *)sorted;
    for (i64 i = updated ? lower_bound(entries, a.size, target) : a.size; i < a.size && entries[i].key == (u64)target;
         i++) {
        const quad<NUMBER> given = load_quad<NUMBER>(updates + offset(a.updates, a.axis, entries[i].index),
                                                     a.updates.stride[last], updated, a.updates.dtype);
#pragma unroll
        for (int lane = 0; lane < QUAD; lane++)
            if (lane < updated)
                values.at[lane] = combined(a.combine, values.at[lane], given.at[lane]);
    }
    store_quad(out, a.output.stride[last], count, a.output.dtype, values, a.reporter);
}
