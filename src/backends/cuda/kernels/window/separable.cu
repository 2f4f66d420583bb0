/* A separable filter, whose taps the host has listed. Its settings are NUMBER, and AXES, the number of filtered axes.
 */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/window/arguments.h"

using weight = either<same<NUMBER, double>, double, float>;

/* A long sum is taken in runs of this many taps, which keeps it more accurate. */
constexpr int RUN_TAPS = 16;

INLINE void add_to(quad<NUMBER> &sums, const quad<NUMBER> &terms) {
#pragma unroll
    for (int i = 0; i < QUAD; i++)
        sums.at[i] += terms.at[i];
}

struct footprint {
    lt_cuda_taps taps[AXES + 1];
    const weight *weights[AXES + 1];
    int lanes;
};

/* Combines the taps along the filtered axes from FIRST on. `at` includes the offsets along all the others. */
template <int FIRST>
INLINE quad<NUMBER> combined(const lt_cuda_separable_arguments &a, const footprint &under, const char *at) {
    if constexpr (FIRST == AXES) {
        return load_quad<NUMBER>(at, a.input.stride[a.box.rank - 1], under.lanes, a.input.dtype);
    } else {
        const lt_cuda_filtered_axis &along = a.axes[FIRST];
        quad<NUMBER> result = {}, earlier = {};
#pragma unroll 1
        for (i64 tap = 0; tap < under.taps[FIRST].count; tap++) {
            const i64 index = under.taps[FIRST].first + tap * along.dilation;
            const quad<NUMBER> values = combined<FIRST + 1>(a, under, at + offset(a.input, along.axis, index));
            const weight factor = a.sums ? under.weights[FIRST][along.weight_count > 1 ? tap : 0] : 0;
#pragma unroll
            for (int i = 0; i < QUAD; i++) {
                const NUMBER x = values.at[i];
                if (is_real<NUMBER> && a.sums)
                    result.at[i] += x * factor;
                else if (tap == 0 || x > result.at[i] || x != x)
                    result.at[i] = x;
            }
            if (a.sums && tap % RUN_TAPS == RUN_TAPS - 1) {
                add_to(earlier, result);
                result = {};
            }
        }
        if (a.sums)
            add_to(result, earlier);
        return result;
    }
}

KERNEL(filter, lt_cuda_separable_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *out = a.output.data, *in = a.input.data;
    footprint under = {};
    bool has_taps = true;
    under.lanes = walk(a.box, thread_number(), [&](int axis, i64 index) {
        bool filtered = false;
#pragma unroll
        for (int i = 0; i < AXES; i++) {
            if (axis == a.axes[i].axis) {
                const lt_cuda_taps *entry = (const lt_cuda_taps *)(a.axes[i].entries + index * a.axes[i].entry_bytes);
                under.taps[i] = *entry;
                under.weights[i] = (const weight *)(entry + 1);
                has_taps &= under.taps[i].count > 0;
                filtered = true;
            }
        }
        out += offset(a.output, axis, index);
        in += filtered ? 0 : offset(a.input, axis, index);
    });
    const i64 step = a.output.stride[a.box.rank - 1];
    if (has_taps)
        store_quad(out, step, under.lanes, a.output.dtype, combined<0>(a, under, in), a.reporter);
    for (int i = 0; i < under.lanes && !has_taps; i++)
        fill_word(out + i * step, a.empty, a.element_bytes);
}
