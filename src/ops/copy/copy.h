/* The primitives that only rearrange elements, which may have any type. A builder returns its operand itself if the
 * node would change nothing. */
#ifndef LT_OPS_COPY_COPY_H
#define LT_OPS_COPY_COPY_H

#include "graph/graph.h"

/* Axis i of the output is axis order[i] of the input. A pass may give a transpose another floating-point type than its
 * input has, and the transpose then converts the elements too. */
typedef struct lt_transpose_attrs {
    int order[LT_MAX_RANK];
} lt_transpose_attrs;

static inline const int *lt_transpose_order(const lt_node *node) {
    return ((const lt_transpose_attrs *)node->attrs)->order;
}

/* What a slice reads at an index outside its input, as in NumPy's pad: the fill value, the nearest element, the mirror
 * image without the edge repeated, or the index modulo the size. */
typedef enum lt_border { LT_BORDER_FILL, LT_BORDER_EDGE, LT_BORDER_REFLECT, LT_BORDER_WRAP } lt_border;

/* Index i of the output reads index start + i * step of the input. A step of 0 broadcasts, and a negative start pads.
 */
typedef struct lt_slice_axis {
    int64_t size, start, step;
} lt_slice_axis;

/* As an lt_slice_axis.size, this keeps the size of the input's axis. The layout pass uses it when it splits an axis
 * into factors. Therefore read the sizes of a slice from its node's shape, and not from its attributes. */
#define LT_SLICE_ALL INT64_MIN

/* A slice crops, pads, flips, strides, tiles and broadcasts.
 *
 * An unslice is the adjoint of a slice, and serves as its gradient. Each element of its output is the sum of the
 * elements of its input that the slice copies from there. It has the slice's attributes, but with the sizes of the
 * slice's input. It takes float32 or float64. */
typedef struct lt_slice_attrs {
    lt_slice_axis axes[LT_MAX_RANK];
    int64_t border;        /* An lt_border. */
    unsigned char fill[8]; /* The value for LT_BORDER_FILL, as one element of the input's type. */
} lt_slice_attrs;

/* A concat joins its inputs along one axis, in order. */
typedef struct lt_concat_attrs {
    int axis;
} lt_concat_attrs;

static inline int lt_concat_axis(const lt_node *node) {
    return ((const lt_concat_attrs *)node->attrs)->axis;
}

extern const lt_op lt_op_transpose, lt_op_slice, lt_op_unslice, lt_op_concat;

/* Both keep the elements in row-major order. Their attributes are the lt_shape of the output. */
extern const lt_op lt_op_reshape, lt_op_detach;

lt_node *lt_transpose(lt_graph *graph, lt_node *x, const int *order);

/* Returns the attributes that copy a tensor of this shape unchanged, for the caller to edit. */
lt_slice_attrs lt_slice_whole(const lt_shape *shape);
lt_node *lt_slice(lt_graph *graph, lt_node *x, const lt_slice_attrs *attrs);

/* This is NumPy's broadcast_to. */
lt_node *lt_broadcast(lt_graph *graph, lt_node *x, const lt_shape *shape);

/* True for a slice that does nothing but broadcast. */
bool lt_is_broadcast(const lt_node *node);

lt_node *lt_reshape(lt_graph *graph, lt_node *x, const lt_shape *shape);

/* Returns `x` as a tensor through which no gradient flows. The passes remove the node. */
lt_node *lt_detach(lt_graph *graph, lt_node *x);

/* `count` may exceed LT_MAX_INPUTS. */
lt_node *lt_concat(lt_graph *graph, lt_node *const *parts, int count, int axis);

#endif
