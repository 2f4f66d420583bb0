#include "ops/copy/arrange.h"

int64_t lt_elements_between(const lt_shape *shape, int first, int end) {
    int64_t elements = 1;
    for (int axis = first; axis < end; axis++)
        elements *= shape->dims[axis];
    return elements;
}

lt_node *lt_regroup(lt_graph *graph, lt_node *x, int first, int end, int count, const int64_t *sizes) {
    if (!x)
        return NULL;
    lt_shape shape = {.rank = x->shape.rank - (end - first) + count};
    if (shape.rank > LT_MAX_RANK)
        return lt_graph_fail(graph, LT_ERROR_DATA, "a tensor would have more than %d axes", LT_MAX_RANK);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis < first           ? x->shape.dims[axis]
                           : axis < first + count ? sizes[axis - first]
                                                  : x->shape.dims[axis - first - count + end];
    return lt_reshape(graph, x, &shape);
}

lt_node *lt_merge_axes(lt_graph *graph, lt_node *x, int first, int end) {
    return x ? lt_regroup(graph, x, first, end, 1, &(int64_t){lt_elements_between(&x->shape, first, end)}) : NULL;
}

lt_node *lt_insert_axis(lt_graph *graph, lt_node *x, int axis) {
    return lt_merge_axes(graph, x, axis, axis);
}

lt_node *lt_drop_axes(lt_graph *graph, lt_node *x, unsigned axes) {
    lt_shape shape = {0};
    for (int axis = 0; x && axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1))
            shape.dims[shape.rank++] = x->shape.dims[axis];
    return lt_reshape(graph, x, &shape);
}

static const int64_t ones[LT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};

lt_node *lt_with_rank(lt_graph *graph, lt_node *x, int rank) {
    return x && x->shape.rank < rank ? lt_regroup(graph, x, 0, 0, rank - x->shape.rank, ones) : x;
}

lt_node *lt_laid_along(lt_graph *graph, lt_node *x, int axis, int rank) {
    lt_shape shape = {.rank = rank};
    for (int i = 0; x && i < rank; i++)
        shape.dims[i] = i == axis ? lt_shape_elements(&x->shape) : 1;
    return lt_reshape(graph, x, &shape);
}

lt_node *lt_move_axis(lt_graph *graph, lt_node *x, int from, int to) {
    int order[LT_MAX_RANK] = {0};
    for (int axis = 0; x && axis < x->shape.rank; axis++) {
        int among_others = axis - (axis > to);
        order[axis] = axis == to ? from : among_others + (among_others >= from);
    }
    return lt_transpose(graph, x, order);
}

lt_node *lt_slice_along(lt_graph *graph, lt_node *x, int axis, lt_slice_axis range) {
    if (!x)
        return NULL;
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    attrs.axes[axis] = range;
    return lt_slice(graph, x, &attrs);
}

lt_node *lt_pick(lt_graph *graph, lt_node *x, int axis, int64_t index) {
    return lt_slice_along(graph, x, axis, (lt_slice_axis){.size = 1, .start = index, .step = 1});
}

/* Replaces each element along an axis with a run of elements, by applying `range` to that element as an axis of size
 * 1. */
static lt_node *widen_each(lt_graph *graph, lt_node *x, int axis, lt_slice_axis range) {
    if (range.size == 1)
        return x;
    return lt_merge_axes(graph, lt_slice_along(graph, lt_insert_axis(graph, x, axis + 1), axis + 1, range), axis,
                         axis + 2);
}

lt_node *lt_repeat_each(lt_graph *graph, lt_node *x, int axis, int64_t times) {
    return widen_each(graph, x, axis, (lt_slice_axis){.size = times});
}

lt_node *lt_spread_out(lt_graph *graph, lt_node *x, int axis, int64_t step) {
    return widen_each(graph, x, axis, (lt_slice_axis){.size = step, .step = 1});
}

lt_node *lt_fit(lt_graph *graph, lt_node *x, const lt_shape *shape) {
    lt_slice_attrs attrs = lt_slice_whole(shape);
    return lt_slice(graph, x, &attrs);
}
