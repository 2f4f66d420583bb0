/* The signal is first cut into rows that do not overlap. Each row is then joined to a later one, which doubles its
 * length, until the rows are whole frames. */
#include "ops/window/unfold.h"

#include "ops/copy/arrange.h"

/* A frame consists of `pieces` rows of `width` elements, which lie `spacing` rows apart. */
typedef struct framing {
    int axis;
    int64_t frames, taps;
    int64_t pieces, width, spacing;
} framing;

/* The number of rows that later frames still draw on, once each row holds `have` pieces. */
static int64_t rows_needed(const framing *f, int64_t have) {
    return f->frames + (f->pieces - have) * f->spacing;
}

/* Each row of `x` holds `have` pieces. Appends `more`, which are the last ones of the row that starts so many later. */
static lt_node *lengthened(lt_graph *graph, lt_node *x, const framing *f, int64_t have, int64_t more) {
    lt_slice_attrs own = lt_slice_whole(&x->shape), later = own;
    own.axes[f->axis].size = rows_needed(f, have + more);
    later.axes[f->axis] = (lt_slice_axis){own.axes[f->axis].size, more * f->spacing, 1};
    later.axes[f->axis + 1] =
        (lt_slice_axis){lt_min(more * f->width, f->taps - have * f->width), (have - more) * f->width, 1};
    return lt_concat(graph, (lt_node *[]){lt_slice(graph, x, &own), lt_slice(graph, x, &later)}, 2, f->axis + 1);
}

lt_node *lt_unfold(lt_graph *graph, lt_node *x, int axis, const lt_window *window) {
    /* With a dilation, there is a frame at every position at first, and the stride is applied last. */
    int64_t width = window->dilation == 1 ? window->stride : 1, skip = window->stride / width;
    framing f = {.axis = axis,
                 .frames = (window->size - 1) * skip + 1,
                 .taps = window->taps,
                 .pieces = lt_ceil_div(window->taps, width),
                 .width = width,
                 .spacing = window->dilation};
    int64_t rows = rows_needed(&f, 1);
    x = lt_slice_along(graph, x, axis, (lt_slice_axis){rows * width, -window->pad_before, 1});
    x = lt_regroup(graph, x, axis, axis + 1, 2, (int64_t[]){rows, width});
    for (int64_t have = 1; x && have < f.pieces; have *= 2)
        x = lengthened(graph, x, &f, have, lt_min(have, f.pieces - have));
    x = lt_slice_along(graph, x, axis + 1, (lt_slice_axis){window->taps, 0, 1});
    return lt_slice_along(graph, x, axis, (lt_slice_axis){window->size, 0, skip});
}
