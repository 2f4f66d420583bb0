/* Members of lt_op that several primitives have in common, and helpers for primitives that act along one axis. */
#ifndef LT_OPS_COMMON_H
#define LT_OPS_COMMON_H

#include "graph/graph.h"

/* An lt_op.needs for a primitive that reads the same region of its inputs as it covers of its domain. */
void lt_needs_same_region(const lt_node *node, const lt_region *region, int input, lt_region *need);

/* An lt_op.needs for a primitive that reads the whole of its inputs for any region. */
void lt_needs_whole_input(const lt_node *node, const lt_region *region, int input, lt_region *need);

/* An lt_op.reorder for a primitive whose attributes do not mention any axis. */
bool lt_reorder_freely(const lt_node *node, int rank, const int *axis_of, void *attrs);

/* An lt_op.reorder for a primitive that acts along one axis. That axis must be an int at the start of the attributes.
 */
bool lt_reorder_axis(const lt_node *node, int rank, const int *axis_of, void *attrs);

/* For use in lt_op.reorder. Returns the position of `axis` in `axis_of`, or -1 unless it occurs exactly once. */
int lt_only_factor(int rank, const int *axis_of, int axis);

/* Fails unless the node's first input has this axis. */
lt_status lt_check_axis(const lt_node *node, int axis, lt_error *error);

/* Returns `region` with its range along `axis` replaced by [lo, hi). */
lt_region lt_region_along(const lt_region *region, int axis, int64_t lo, int64_t hi);

#endif
