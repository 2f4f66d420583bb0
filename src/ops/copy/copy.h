/* The primitives that only move elements, of any type. A builder returns its operand where nothing would change. */
#ifndef LT_OPS_COPY_COPY_H
#define LT_OPS_COPY_COPY_H

#include "graph/backend.h"

/* Output axis i is input axis order[i]. */
typedef struct lt_transpose_attrs {
    int order[LT_MAX_RANK];
} lt_transpose_attrs;

/* What an index outside the input stands for. */
typedef enum lt_border { LT_BORDER_FILL, LT_BORDER_EDGE, LT_BORDER_REFLECT, LT_BORDER_WRAP } lt_border;

/* Output index i is input index start + i * step. Step 0 broadcasts; a negative start pads. */
typedef struct lt_slice_axis {
    int64_t size, start, step;
} lt_slice_axis;

/* The size of an axis that is left alone, whatever its length. `reorder` gives it to factors, so read a node's sizes
 * from its shape. */
#define LT_SLICE_ALL INT64_MIN

/* Slices, pads, flips, repeats and broadcasts. */
typedef struct lt_slice_attrs {
    lt_slice_axis axes[LT_MAX_RANK];
    int64_t border;        /* an lt_border */
    unsigned char fill[8]; /* one element of the input's type */
} lt_slice_attrs;

typedef struct lt_concat_attrs {
    int axis;
} lt_concat_attrs;

extern const lt_op lt_op_transpose, lt_op_slice, lt_op_reshape, lt_op_concat, lt_op_detach;

lt_node *lt_transpose(lt_graph *graph, lt_node *x, const int *order);

/* The attributes that copy a tensor of this shape unchanged, to start from. */
lt_slice_attrs lt_slice_whole(const lt_shape *shape);
lt_node *lt_slice(lt_graph *graph, lt_node *x, const lt_slice_attrs *attrs);

/* As NumPy's broadcast_to. */
lt_node *lt_broadcast(lt_graph *graph, lt_node *x, const lt_shape *shape);

lt_node *lt_reshape(lt_graph *graph, lt_node *x, const lt_shape *shape);

/* `x` as a tensor that no gradient flows through. The passes remove it. */
lt_node *lt_detach(lt_graph *graph, lt_node *x);

/* Takes any number of parts. */
lt_node *lt_concat(lt_graph *graph, lt_node *const *parts, int count, int axis);

#endif
