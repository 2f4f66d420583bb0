/* The geometry of a pooling window along one axis, which pooling shares with its gradient. */
#ifndef LT_OPS_WINDOW_WINDOW_H
#define LT_OPS_WINDOW_WINDOW_H

#include "backends/cpu/kernels/taps.h"
#include "backends/script/replay.h"
#include "ops/window/pool.h"

static inline int64_t lt_window_start(const lt_window *window, int64_t output) {
    return output * window->stride - window->pad_before;
}

static inline int64_t lt_window_span(const lt_window *window) {
    return (window->taps - 1) * window->dilation + 1;
}

/* The taps of the window at `start` that lie from `lo` to before `hi`. */
static inline lt_taps lt_window_taps(const lt_window *window, int64_t start, int64_t lo, int64_t hi) {
    if (start >= lo && start + lt_window_span(window) <= hi)
        return (lt_taps){start, window->taps};
    int64_t first = lt_max(lt_ceil_div(lo - start, window->dilation), 0);
    int64_t end = lt_min(lt_ceil_div(hi - start, window->dilation), window->taps);
    return (lt_taps){start + first * window->dilation, lt_max(end - first, 0)};
}

/* The outputs whose windows span any of the inputs from `lo` to before `hi`. */
static inline lt_taps lt_window_readers(const lt_window *window, int64_t lo, int64_t hi) {
    int64_t first = lt_ceil_div(lo + window->pad_before - lt_window_span(window) + 1, window->stride);
    int64_t end = lt_floor_div(hi - 1 + window->pad_before, window->stride) + 1;
    first = lt_clamp(first, 0, window->size);
    return (lt_taps){first, lt_clamp(end, first, window->size) - first};
}

/* The inputs that a region of a pool's output reads. */
void lt_pool_inputs(const lt_pool_attrs *attrs, const lt_shape *input, const lt_region *region, lt_region *need);

/* The gradient of the input of the max pool `node`. Each window's goes to its first maximum, or to its last NaN. */
lt_node *lt_max_pool_gradient(lt_graph *graph, const lt_node *node, lt_node *gradient);

void lt_describe_pool(const lt_node *node, lt_describer *to);

/* Of the input under a box of windows, with its padding. */
int64_t lt_covered_elements(const lt_pool_attrs *attrs, const lt_region *windows);

#endif
