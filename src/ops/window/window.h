/* The index arithmetic of sliding windows. */
#ifndef LT_OPS_WINDOW_WINDOW_H
#define LT_OPS_WINDOW_WINDOW_H

#include "ops/window/pool.h"

/* The input index of an output's first tap. It may lie outside the input. */
static inline int64_t lt_window_start(const lt_window *window, int64_t output) {
    return output * window->stride - window->pad_before;
}

/* The number of input indices from a window's first tap to its last, inclusive. */
static inline int64_t lt_window_span(const lt_window *window) {
    return (window->taps - 1) * window->dilation + 1;
}

/* Returns those taps of the window at `start` that lie in [lo, hi). */
static inline lt_taps lt_window_taps(const lt_window *window, int64_t start, int64_t lo, int64_t hi) {
    if (start >= lo && start + lt_window_span(window) <= hi)
        return (lt_taps){start, window->taps};
    int64_t first = lt_max(lt_ceil_div(lo - start, window->dilation), 0);
    int64_t end = lt_min(lt_ceil_div(hi - start, window->dilation), window->taps);
    return (lt_taps){start + first * window->dilation, lt_max(end - first, 0)};
}

/* Returns the outputs whose windows overlap the input indices [lo, hi). */
static inline lt_taps lt_window_readers(const lt_window *window, int64_t lo, int64_t hi) {
    int64_t first = lt_ceil_div(lo + window->pad_before - lt_window_span(window) + 1, window->stride);
    int64_t end = lt_floor_div(hi - 1 + window->pad_before, window->stride) + 1;
    first = lt_clamp(first, 0, window->size);
    return (lt_taps){first, lt_clamp(end, first, window->size) - first};
}

/* The most taps that one window of a pool has inside an input of this shape, over all axes together. */
static inline int64_t lt_pool_most_taps(const lt_pool_attrs *attrs, const lt_shape *input) {
    int64_t taps = 1;
    for (int axis = 0; axis < input->rank; axis++)
        taps *= lt_max(lt_min(attrs->axes[axis].taps, input->dims[axis]), 1);
    return taps;
}

/* Sets `need` to the box of the input that a region of a pool's output reads. */
void lt_pool_inputs(const lt_pool_attrs *attrs, const lt_shape *input, const lt_region *region, lt_region *need);

#endif
