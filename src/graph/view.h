/* A view tells a kernel where the elements of a tensor lie. Usually only a part of the tensor is in memory. A kernel
 * still addresses an element by its index in the whole tensor, and the view turns that index into an address. So this
 * is a complete kernel that negates its input, wherever the plan has put the two tensors:
 *
 *   int64_t index[LT_MAX_RANK];
 *   memcpy(index, call->region.lo, sizeof index);
 *   do {
 *       const float *x = lt_view_at(&call->inputs[0], index);
 *       float *y = lt_view_at(&call->output, index);
 *       *y = -*x;
 *   } while (lt_region_next(&call->region, call->region.rank, index));
 *
 * A view is made for one region, and is valid only there. It checks no bounds, and knows nothing of padding or
 * broadcasting: a kernel skips the indices that lie outside its input, and uses index 0 on an axis of size 1.
 *
 * One axis may be a ring, that is, a folded line buffer as in Halide's storage folding. A ring holds only the latest
 * `ring_depth` slices along its axis, and each new slice overwrites the oldest. A view of rows 6 to 8 in a ring of
 * depth 4 has its origin at row 4:
 *
 *   position in memory    0  1  2  3
 *   row of the tensor     8  .  6  7
 *
 * lt_view_at handles the ring. A faster kernel that steps pointers by itself may rely on these rules:
 * - The last axis is dense and is never the ring's axis, so the region's elements along that axis are contiguous.
 * - Any other axis may have gaps, so its stride must be read from the view.
 * - The ring wraps at most once within the region, and lt_view_unbroken tells where. */
#ifndef LT_GRAPH_VIEW_H
#define LT_GRAPH_VIEW_H

#include "graph/shape.h"

typedef struct lt_view {
    char *data; /* The address of the element whose index is `origin`. */
    int rank;
    int ring_axis; /* The axis that wraps within the region, or -1 if none does. */
    int64_t ring_depth;
    int64_t origin[LT_MAX_RANK];
    int64_t stride[LT_MAX_RANK]; /* The distance between neighbours along each axis, in bytes. */
} lt_view;

/* Returns a view of a buffer at `data` that holds exactly `region`, in row-major order. */
lt_view lt_view_dense(void *data, const lt_region *region, int64_t element_bytes);

/* Returns the bytes that an index on one axis contributes to an address. The address is `data` plus the contributions
 * of all axes. */
static inline int64_t lt_view_offset(const lt_view *view, int axis, int64_t index) {
    int64_t slot = index - view->origin[axis];
    if (axis == view->ring_axis && slot >= view->ring_depth)
        slot -= view->ring_depth;
    return slot * view->stride[axis];
}

/* Returns the address of an element. `index` has an entry for each axis, and counts from the start of the whole
 * tensor. */
static inline void *lt_view_at(const lt_view *view, const int64_t *index) {
    char *at = view->data;
    for (int axis = 0; axis < view->rank; axis++)
        at += lt_view_offset(view, axis, index[axis]);
    return at;
}

/* Returns how many indices along `axis`, from `index` on, are one stride apart before the ring wraps. The result is at
 * most `limit`. */
static inline int64_t lt_view_unbroken(const lt_view *view, int axis, int64_t index, int64_t limit) {
    int64_t before_wrap = view->origin[axis] + view->ring_depth - index;
    return axis == view->ring_axis && before_wrap > 0 ? lt_min(before_wrap, limit) : limit;
}

#endif
