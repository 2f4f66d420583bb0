/* The primitives that produce indices or follow them. Indices are int64. A negative index counts from the end of its
 * axis, and an index that is out of range fails the run. Each builder's tensors are its node's inputs, in order. */
#ifndef LT_OPS_INDEX_INDEX_H
#define LT_OPS_INDEX_INDEX_H

#include "graph/graph.h"

/* How a scatter combines an update with the element that it lands on. MIN and MAX propagate NaN. */
typedef enum lt_combine { LT_REPLACE, LT_COMBINE_ADD, LT_COMBINE_MUL, LT_COMBINE_MIN, LT_COMBINE_MAX } lt_combine;

/* The attributes of gather, scatter and top_indices. Members that a primitive does not use are 0. */
typedef struct lt_index_attrs {
    int axis;
    lt_combine combine; /* For scatter. */
    int64_t count;      /* For top_indices. */
    int64_t largest;    /* For top_indices: 1 for the largest values, and 0 for the smallest. */
} lt_index_attrs;

static inline const lt_index_attrs *lt_index_attrs_of(const lt_node *node) {
    return node->attrs;
}

extern const lt_op lt_op_gather, lt_op_scatter, lt_op_top_indices, lt_op_true_positions;

/* Computes out[.., i, ..] = data[.., indices[.., i, ..], ..] along `axis`. The operands have one rank. On the other
 * axes either operand may have size 1, and is then broadcast. So indices that vary only along `axis` select whole
 * slices.
 *
 * The indices may also be int8 or uint8, if the data are a table: this many bytes, all along `axis`. */
#define LT_TABLE_SIZE 256
lt_node *lt_gather(lt_graph *graph, lt_node *data, lt_node *indices, int axis);

static inline bool lt_is_lookup(const lt_node *gather) {
    return lt_dtype_is_byte(gather->inputs[1]->dtype);
}

/* Copies `data`, and then combines updates[.., i, ..] into out[.., indices[.., i, ..], ..], in increasing order of i.
 * The operands have one rank. On the other axes, `updates` is no larger than `data`, and `indices` has the size of
 * `updates` or size 1. Unless `combine` is LT_REPLACE, the builder casts the values to an lt_arithmetic_dtype. */
lt_node *lt_scatter(lt_graph *graph, lt_node *data, lt_node *indices, lt_node *updates, int axis, lt_combine combine);

/* Returns the indices of the `count` largest or smallest values along `axis`, best first. Of equal values, the one with
 * the lower index comes first. NaN is larger than any number. */
lt_node *lt_top_indices(lt_graph *graph, lt_node *x, int axis, int64_t count, bool largest);

/* Returns an int64 vector with as many elements as the bool tensor `mask`. It lists the row-major positions of the true
 * elements, and is padded with -1. The builder flattens the mask, so the node's input is a vector. */
lt_node *lt_true_positions(lt_graph *graph, lt_node *mask);

#endif
