/* Overlap-add along one axis, as in col2im or PyTorch's fold. It is composed of copies and additions. Nothing is
 * multiplied by zero, so a NaN or an infinity affects only its own position. */
#ifndef LT_OPS_WINDOW_FOLD_H
#define LT_OPS_WINDOW_FOLD_H

#include "ops/window/pool.h"

/* Adds element t of block i to the position i * stride + t * dilation - pad_before of an axis with window->size
 * elements. The elements of a block lie along `tap_axis`, which is removed. The blocks lie along `block_axis`, which
 * comes after it. Neither axis may be empty. */
lt_node *lt_fold(lt_graph *graph, lt_node *x, int tap_axis, int block_axis, const lt_window *window);

#endif
