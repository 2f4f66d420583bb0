/* Cuts one axis into overlapping frames, as in im2col or PyTorch's unfold. It is the adjoint of lt_fold, and like that
 * is composed of copies, so it streams and has a gradient. */
#ifndef LT_OPS_WINDOW_UNFOLD_H
#define LT_OPS_WINDOW_UNFOLD_H

#include "ops/window/pool.h"

/* Replaces `axis` by two: window->size frames, and the window->taps elements of each. Element t of frame i comes from
 * the position i * stride + t * dilation - pad_before. With a dilation, the work grows with the stride. */
lt_node *lt_unfold(lt_graph *graph, lt_node *x, int axis, const lt_window *window);

#endif
