/* Overlap-add, composed of copies and sums. Nothing is multiplied, so an element reaches its own place alone. */
#ifndef LT_OPS_WINDOW_FOLD_H
#define LT_OPS_WINDOW_FOLD_H

#include "ops/window/pool.h"

/* Adds element t of block i to position i * stride + t * dilation - pad_before of an axis of the window's size. The
 * elements lie along `tap_axis`, which goes away, and the blocks along the later `block_axis`. Neither is empty. */
lt_node *lt_fold(lt_graph *graph, lt_node *x, int tap_axis, int block_axis, const lt_window *window);

#endif
