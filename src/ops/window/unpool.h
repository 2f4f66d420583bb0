/* Max unpooling, composed of copies and selections. A scatter must hold all its updates, since they might land
 * anywhere. Here each value is known to land in its own window, so the result streams. */
#ifndef LT_OPS_WINDOW_UNPOOL_H
#define LT_OPS_WINDOW_UNPOOL_H

#include "ops/window/pool.h"

/* Returns the int64 position of each window's first tap, which may lie in the padding. `pooled` is the shape of the
 * pool's output. A position is the sum of an element's indices in the pool's input, times `strides`. */
lt_node *lt_window_positions(lt_graph *graph, const lt_shape *pooled, const lt_pool_attrs *pool,
                             const int64_t *strides);

/* True if few enough windows overlap, and there is room for an extra axis for each pooled one. */
bool lt_can_unpool(const lt_shape *shape, const lt_pool_attrs *pool);

/* Returns zeros of `shape`, which is that of the pool's input, with the elements of `x` at their `positions`. Each
 * position must lie in the element's own window. Where several are equal, the last window's value stays, and all get
 * the gradient, as in a scatter. */
lt_node *lt_unpool(lt_graph *graph, lt_node *x, lt_node *positions, const lt_shape *shape, const lt_pool_attrs *pool,
                   const int64_t *strides);

#endif
