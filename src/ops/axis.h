/* What the primitives that act along one axis share. */
#ifndef LT_OPS_AXIS_H
#define LT_OPS_AXIS_H

#include "graph/backend.h"

/* For `reorder`: the place of `axis` in `axis_of`, or -1 unless it is there exactly once. */
int lt_only_factor(int rank, const int *axis_of, int axis);

/* A `reorder` for attributes that start with the axis, as an int. */
bool lt_reorder_axis(const lt_node *node, int rank, const int *axis_of, void *attrs);

/* Fails unless the first input has the axis. */
lt_status lt_check_axis(const lt_node *node, int axis, lt_error *error);

/* `region` with another range along `axis`. */
lt_region lt_region_along(const lt_region *region, int axis, int64_t lo, int64_t hi);

/* A view that stands still along `axis`. Add lt_view_offset of the original to reach an index there. */
lt_view lt_view_across(const lt_view *view, int axis);

#endif
