/* A view gives the address of a tensor's element from its index in the whole tensor, wherever the part lies.
 *
 * The last axis is always dense. Any other may have a stride larger than the region needs, and one of them may be a
 * ring, which wraps at most once within the region that the view was made for. */
#ifndef LT_GRAPH_VIEW_H
#define LT_GRAPH_VIEW_H

#include "graph/shape.h"

typedef struct lt_view {
    char *data; /* the element at `origin` */
    int rank;
    int ring_axis; /* -1 where nothing wraps */
    int64_t ring_depth;
    int64_t origin[LT_MAX_RANK];
    int64_t stride[LT_MAX_RANK]; /* bytes */
} lt_view;

/* A view of `region`, laid out row-major at `data`. */
lt_view lt_view_dense(void *data, const lt_region *region, int64_t element_bytes);

/* An address is `data` plus one such offset for each axis. */
static inline int64_t lt_view_offset(const lt_view *view, int axis, int64_t index) {
    int64_t slot = index - view->origin[axis];
    if (axis == view->ring_axis && slot >= view->ring_depth)
        slot -= view->ring_depth;
    return slot * view->stride[axis];
}

static inline void *lt_view_at(const lt_view *view, const int64_t *index) {
    char *at = view->data;
    for (int axis = 0; axis < view->rank; axis++)
        at += lt_view_offset(view, axis, index[axis]);
    return at;
}

/* How many indices from `index` on, up to `limit`, are evenly spaced along `axis`. */
static inline int64_t lt_view_unbroken(const lt_view *view, int axis, int64_t index, int64_t limit) {
    int64_t before_wrap = view->origin[axis] + view->ring_depth - index;
    return axis == view->ring_axis && before_wrap > 0 ? lt_min(before_wrap, limit) : limit;
}

#endif
