/* Short compositions of reshapes, transposes and slices. Like the builders, they all accept NULL after a failure. Axes
 * must be in range, and not negative. */
#ifndef LT_OPS_COPY_ARRANGE_H
#define LT_OPS_COPY_ARRANGE_H

#include "ops/copy/copy.h"

/* Returns a mask with bit i set for each axis i in [first, end). */
static inline unsigned lt_axis_range(int first, int end) {
    return (1U << end) - (1U << first);
}

/* Returns the product of the sizes of the axes [first, end). */
int64_t lt_elements_between(const lt_shape *shape, int first, int end);

/* Reshapes the axes [first, end) into `count` axes with the given sizes. */
lt_node *lt_regroup(lt_graph *graph, lt_node *x, int first, int end, int count, const int64_t *sizes);

lt_node *lt_merge_axes(lt_graph *graph, lt_node *x, int first, int end);
lt_node *lt_insert_axis(lt_graph *graph, lt_node *x, int axis);

/* Removes the axes in a mask. Each must have size 1. */
lt_node *lt_drop_axes(lt_graph *graph, lt_node *x, unsigned axes);

/* Adds leading axes of size 1 until `x` has this rank. */
lt_node *lt_with_rank(lt_graph *graph, lt_node *x, int rank);

/* Reshapes `x` to `rank` axes, with all its elements along `axis`. */
lt_node *lt_laid_along(lt_graph *graph, lt_node *x, int axis, int rank);

lt_node *lt_move_axis(lt_graph *graph, lt_node *x, int from, int to);

/* Slices one axis. Indices outside `x` give zeros. */
lt_node *lt_slice_along(lt_graph *graph, lt_node *x, int axis, lt_slice_axis range);

/* Selects one index along an axis, which stays with size 1. */
lt_node *lt_pick(lt_graph *graph, lt_node *x, int axis, int64_t index);

/* Repeats each element along an axis: a, a, b, b. */
lt_node *lt_repeat_each(lt_graph *graph, lt_node *x, int axis, int64_t times);

/* Puts step - 1 zeros after each element along an axis: a, 0, b, 0. */
lt_node *lt_spread_out(lt_graph *graph, lt_node *x, int axis, int64_t step);

/* Crops `x`, or pads it with zeros, at the end of each axis. */
lt_node *lt_fit(lt_graph *graph, lt_node *x, const lt_shape *shape);

#endif
