/* The padded result is cut into blocks of one stride along each pooled axis. Block b is reached by the windows b, b - 1
 * and so on. For each of those, a map compares the window's position with that of every element of the block. */
#include "ops/window/unpool.h"

#include <string.h>

#include "ops/compose.h"
#include "ops/window/window.h"

#define MOST_OVERLAPS 27

typedef struct unpooling {
    lt_graph *graph;
    const lt_pool_attrs *pool;
    lt_shape blocks;
    lt_node *starts;  /* The position of each block's first element. */
    lt_node *offsets; /* How far each element of a block lies from the first. */
} unpooling;

lt_node *lt_window_positions(lt_graph *graph, const lt_shape *pooled, const lt_pool_attrs *pool,
                             const int64_t *strides) {
    lt_node *positions = lt_scalar(graph, LT_I64, 0);
    for (int axis = 0; axis < pooled->rank; axis++) {
        const lt_window *window = &pool->axes[axis];
        lt_node *starts = lt_indices_along(graph, pooled, axis);
        if (window->taps)
            starts = lt_affine(graph, starts, (double)window->stride, -(double)window->pad_before);
        positions = lt_binary(graph, LT_FN_ADD, positions, lt_affine(graph, starts, (double)strides[axis], 0));
    }
    return positions;
}

/* The number of windows that reach one block, along each axis. */
static lt_shape overlaps_of(int rank, const lt_pool_attrs *pool) {
    lt_shape overlaps = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        const lt_window *window = &pool->axes[axis];
        overlaps.dims[axis] = window->taps ? lt_ceil_div(lt_window_span(window), window->stride) : 1;
    }
    return overlaps;
}

bool lt_can_unpool(const lt_shape *shape, const lt_pool_attrs *pool) {
    lt_shape overlaps = overlaps_of(shape->rank, pool);
    int rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) {
        const lt_window *window = &pool->axes[axis];
        rank += window->taps > 0;
        if (window->taps && (window->stride > shape->dims[axis] || window->pad_before > shape->dims[axis]))
            return false;
    }
    return rank <= LT_MAX_RANK && lt_shape_within(&overlaps, MOST_OVERLAPS) && lt_shape_elements(shape) > 0;
}

/* Adds an axis of size 1 after each pooled axis, for the elements of a block. */
static lt_node *in_blocks(const unpooling *u, lt_node *x) {
    for (int axis = u->blocks.rank - 1; axis >= 0; axis--)
        if (u->pool->axes[axis].taps)
            x = lt_insert_axis(u->graph, x, axis + 1);
    return x;
}

/* The offsets are floats, which are faster to compare than int64. */
static lt_node *offsets_in_block(const unpooling *u, const int64_t *strides) {
    lt_shape block = {0};
    int64_t steps[LT_MAX_RANK] = {0};
    double farthest = 0;
    for (int axis = 0; axis < u->blocks.rank; axis++) {
        const lt_window *window = &u->pool->axes[axis];
        block.dims[block.rank++] = 1;
        if (!window->taps)
            continue;
        steps[block.rank] = strides[axis];
        block.dims[block.rank++] = window->stride;
        farthest += (double)window->stride * (double)strides[axis];
    }
    lt_node *offsets = lt_window_positions(u->graph, &block, &(lt_pool_attrs){0}, steps);
    return lt_cast(u->graph, offsets, farthest < 0x1p24 ? LT_F32 : LT_F64);
}

/* Gives each block the element of the window that starts `back` blocks before it. Where there is no such window, the
 * element has all its bytes equal to `fill`. */
static lt_node *from_window(const unpooling *u, lt_node *x, const int64_t *back, int fill) {
    lt_slice_attrs attrs = lt_slice_whole(&u->blocks);
    for (int axis = 0; axis < u->blocks.rank; axis++)
        attrs.axes[axis].start = -back[axis];
    memset(attrs.fill, fill, sizeof attrs.fill);
    return lt_slice(u->graph, x, &attrs);
}

/* A missing window has the position -1, which can only match an element of the padding. */
static lt_node *hits(const unpooling *u, lt_node *positions, const int64_t *back) {
    lt_node *offsets = lt_binary(u->graph, LT_FN_SUB, from_window(u, positions, back, 0xff), u->starts);
    return lt_binary(u->graph, LT_FN_EQUAL, in_blocks(u, lt_cast_like(u->graph, offsets, u->offsets)), u->offsets);
}

/* Merges the blocks, and crops the padding. */
static lt_node *joined(const unpooling *u, lt_node *y, const lt_shape *shape) {
    lt_slice_attrs attrs = lt_slice_whole(shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!u->pool->axes[axis].taps)
            continue;
        y = lt_merge_axes(u->graph, y, axis, axis + 2);
        attrs.axes[axis].start = u->pool->axes[axis].pad_before;
    }
    return lt_slice(u->graph, y, &attrs);
}

lt_node *lt_unpool(lt_graph *graph, lt_node *x, lt_node *positions, const lt_shape *shape, const lt_pool_attrs *pool,
                   const int64_t *strides) {
    unpooling u = {graph, pool, x->shape, NULL, NULL};
    lt_shape overlaps = overlaps_of(shape->rank, pool);
    for (int axis = 0; axis < shape->rank; axis++)
        u.blocks.dims[axis] += overlaps.dims[axis] - 1;
    u.starts = lt_window_positions(graph, &u.blocks, pool, strides);
    u.offsets = offsets_in_block(&u, strides);

    lt_region windows = lt_region_whole(&overlaps);
    lt_node *last = lt_scalar(graph, x->dtype, 0), *sum = NULL;
    int64_t index[LT_MAX_RANK] = {0};
    do {
        int64_t back[LT_MAX_RANK] = {0};
        for (int axis = 0; axis < overlaps.rank; axis++)
            back[axis] = overlaps.dims[axis] - 1 - index[axis];
        lt_node *hit = hits(&u, positions, back), *values = in_blocks(&u, from_window(&u, x, back, 0));
        last = lt_select(graph, hit, values, last);
        sum = sum ? lt_binary(graph, LT_FN_ADD, sum, lt_masked(graph, hit, values, 0)) : last;
    } while (lt_region_next(&windows, windows.rank, index));
    return joined(&u, sum == last || !lt_dtype_is_float(x->dtype) ? last : lt_with_gradient_of(graph, last, sum),
                  shape);
}
