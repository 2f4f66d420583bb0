/* Finds the input under a row's window, without copying it. */
#include "backends/cuda/kernels/common/base.cuh"
#include "backends/cuda/kernels/product/arguments.h"

struct window {
    char *base;
    i64 start[LT_CUDA_WINDOW_AXES];
};

struct tap {
    int along[LT_CUDA_WINDOW_AXES];
};

/* Also calls visit(axis, index) for each of the row's indices. */
template <class Visit> INLINE window window_of(const lt_cuda_windows &w, i64 row, Visit visit) {
    window found = {w.input.data, {}};
    walk(w.rows, row, [&](int axis, i64 index) {
        visit(axis, index);
        if (axis == 0 || axis > w.count)
            found.base += offset(w.input, axis, index);
#pragma unroll
        for (int i = 0; i < LT_CUDA_WINDOW_AXES; i++)
            found.start[i] = axis == i + 1 ? w.axes[i].start + index * w.axes[i].stride : found.start[i];
    });
    return found;
}

INLINE tap tap_of(const lt_cuda_windows &w, i64 number) {
    tap found;
#pragma unroll
    for (int i = LT_CUDA_WINDOW_AXES - 1; i >= 0; i--)
        found.along[i] = i >= w.count ? 0 : (int)(i > 0 ? divide(number, w.axes[i].taps) : number);
    return found;
}

/* Sets `at` to a channel under the tap. Returns false if the tap lies in the padding. */
INLINE bool find_source(const lt_cuda_windows &w, const window &under, const tap &t, i64 channel, char *&at) {
    bool inside = true;
    at = under.base + channel * w.input.stride[w.channel_axis];
#pragma unroll
    for (int i = 0; i < LT_CUDA_WINDOW_AXES; i++) {
        if (i < w.count) {
            const i64 index = under.start[i] + t.along[i] * w.axes[i].dilation;
            inside &= index >= 0 && index < w.axes[i].size;
            at += offset(w.input, i + 1, index);
        }
    }
    return inside;
}
