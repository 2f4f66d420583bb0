/* The gradient of a max pool. Each input gathers from the windows that it has won, so no sum needs an atomic. Its
 * settings are NUMBER, and AXES, the number of pooled axes. A tap is numbered among those inside the input. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/window/arguments.h"

using arguments = lt_cuda_unpool_arguments;

struct place {
    i64 along[AXES + 1]; /* The position's index on each pooled axis. */
    int lanes;
};

/* Calls visit(axis, index, whether the axis is pooled) for the thread's position. */
template <class Visit> INLINE place place_of(const arguments &a, Visit visit) {
    place p = {};
    p.lanes = walk(a.box, thread_number(), [&](int axis, i64 index) {
        bool pooled = false;
#pragma unroll
        for (int i = 0; i < AXES; i++) {
            pooled |= axis == a.axes[i].axis;
            p.along[i] = axis == a.axes[i].axis ? index : p.along[i];
        }
        visit(axis, index, pooled);
    });
    return p;
}

/* The taps of a window that lie before the input. */
INLINE i64 skipped_taps(const lt_cuda_pooled_axis &along, i64 start) {
    return start >= 0 ? 0 : quotient(along.dilation.value - 1 - start, along.dilation);
}

template <int FIRST>
INLINE void compete(const arguments &a, const place &p, const char *at, int number, quad<NUMBER> &best,
                    quad<int> &winners) {
    if constexpr (FIRST == AXES) {
        const quad<NUMBER> x = load_quad<NUMBER>(at, a.values.stride[a.box.rank - 1], p.lanes, a.values.dtype);
#pragma unroll
        for (int i = 0; i < QUAD; i++) {
            const bool wins = number == 0 || x.at[i] > best.at[i] || x.at[i] != x.at[i];
            best.at[i] = wins ? x.at[i] : best.at[i];
            winners.at[i] = wins ? number : winners.at[i];
        }
    } else {
        const lt_cuda_pooled_axis &along = a.axes[FIRST];
        const i64 start = (along.first_window + p.along[FIRST]) * along.stride.value - along.pad;
        number *= (int)along.most_taps;
#pragma unroll 1
        for (i64 tap = skipped_taps(along, start); tap < along.taps; tap++) {
            const i64 index = start + tap * along.dilation.value;
            if (index >= along.size)
                break;
            compete<FIRST + 1>(a, p, at + offset(a.values, along.axis, index), number++, best, winners);
        }
    }
}

KERNEL(find_winners, lt_cuda_unpool_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *out = a.winners.data, *values = a.values.data;
    const place p = place_of(a, [&](int axis, i64 index, bool pooled) {
        out += offset(a.winners, axis, index);
        values += pooled ? 0 : offset(a.values, axis, index);
    });
    quad<NUMBER> best = {};
    quad<int> winners = {};
    compete<0>(a, p, values, 0, best, winners);
    store_lanes(out, sizeof(int), p.lanes, winners);
}

template <int FIRST>
INLINE void collect(const arguments &a, const place &p, const char *winners, const char *gradients, int number,
                    quad<NUMBER> &sums) {
    if constexpr (FIRST == AXES) {
        const quad<int> won = load_lanes<int, QUAD>(winners, sizeof(int), p.lanes);
        const quad<NUMBER> terms =
            load_quad<NUMBER>(gradients, a.gradients.stride[a.box.rank - 1], p.lanes, a.gradients.dtype);
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            sums.at[i] += won.at[i] == number ? terms.at[i] : 0;
    } else {
        const lt_cuda_pooled_axis &along = a.axes[FIRST];
        const i64 reach = along.first_input + p.along[FIRST] + along.pad;
        const i64 last =
            reach < 0 ? -1 : lesser(quotient(reach, along.stride) - along.first_window, along.window_count - 1);
#pragma unroll 1
        for (i64 window = last; window >= 0; window--) {
            const i64 start = (along.first_window + window) * along.stride.value;
            i64 tap = reach - start;
            const bool is_tap = divide(tap, along.dilation) == 0;
            if (tap >= along.taps)
                break;
            if (is_tap)
                collect<FIRST + 1>(a, p, winners + offset(a.winners, along.axis, window),
                                   gradients + offset(a.gradients, along.axis, window),
                                   (int)(number * along.most_taps + tap - skipped_taps(along, start - along.pad)),
                                   sums);
        }
    }
}

KERNEL(collect_gradients, lt_cuda_unpool_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *out = a.output.data, *winners = a.winners.data, *gradients = a.gradients.data;
    const place p = place_of(a, [&](int axis, i64 index, bool pooled) {
        out += offset(a.output, axis, index);
        winners += pooled ? 0 : offset(a.winners, axis, index);
        gradients += pooled ? 0 : offset(a.gradients, axis, index);
    });
    quad<NUMBER> sums = {};
    collect<0>(a, p, winners, gradients, 0, sums);
    store_quad(out, a.output.stride[a.box.rank - 1], p.lanes, a.output.dtype, sums, a.reporter);
}
