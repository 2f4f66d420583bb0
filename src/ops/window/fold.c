#include "ops/window/fold.h"

#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"

/* A set of signals that are to be summed, each shifted `delay` positions further than the one before it. */
typedef struct signals {
    lt_node *x;
    int which, along; /* The axis that numbers the signals, and the axis along which each runs. */
    int64_t delay;
} signals;

/* Without a dilation, `stride` neighbouring taps never overlap, so they can be interleaved into one signal. */
static void interleave_taps(lt_graph *graph, signals *s, int64_t stride) {
    int64_t count = lt_ceil_div(s->x->shape.dims[s->which], stride);
    lt_node *x = lt_slice_along(graph, s->x, s->which, (lt_slice_axis){.size = count * stride, .step = 1});
    x = lt_regroup(graph, x, s->which, s->which + 1, 2, (int64_t[]){count, stride});
    s->x = lt_merge_axes(graph, lt_move_axis(graph, x, s->which + 1, s->along + 1), s->along, s->along + 2);
    s->delay = stride;
}

/* Adds every second signal to the one before it, which halves their number. */
static void add_pairs(lt_graph *graph, signals *s) {
    int64_t pairs = lt_ceil_div(s->x->shape.dims[s->which], 2), length = s->x->shape.dims[s->along] + s->delay;
    lt_node *parts[2];
    for (int odd = 0; odd < 2; odd++) {
        lt_slice_attrs attrs = lt_slice_whole(&s->x->shape);
        attrs.axes[s->which] = (lt_slice_axis){pairs, odd, 2};
        attrs.axes[s->along] = (lt_slice_axis){length, odd ? -s->delay : 0, 1};
        parts[odd] = lt_slice(graph, s->x, &attrs);
    }
    s->x = lt_binary(graph, LT_FN_ADD, parts[0], parts[1]);
    s->delay *= 2;
}

lt_node *lt_fold(lt_graph *graph, lt_node *x, int tap_axis, int block_axis, const lt_window *window) {
    signals s = {x, tap_axis, block_axis, window->dilation};
    if (x && window->dilation == 1)
        interleave_taps(graph, &s, window->stride);
    else
        s.x = lt_spread_out(graph, x, block_axis, window->stride);
    while (s.x && s.x->shape.dims[tap_axis] > 1)
        add_pairs(graph, &s);
    lt_node *kept = lt_slice_along(graph, s.x, block_axis, (lt_slice_axis){window->size, window->pad_before, 1});
    return lt_drop_axes(graph, kept, 1U << tap_axis);
}
