/* The primitives that make or follow indices. Indices are int64; negative ones count from the end, and one out of
 * range fails the run. */
#ifndef LT_OPS_INDEX_INDEX_H
#define LT_OPS_INDEX_INDEX_H

#include "graph/backend.h"

typedef enum lt_combine { LT_REPLACE, LT_COMBINE_ADD, LT_COMBINE_MUL, LT_COMBINE_MIN, LT_COMBINE_MAX } lt_combine;

/* Gather, scatter, top and cumulative sum share these attributes; each sets those that its builder takes. */
typedef struct lt_index_attrs {
    int axis;
    lt_combine combine;
    int64_t count;
    int64_t largest; /* a flag */
} lt_index_attrs;

extern const lt_op lt_op_gather;

/* out[.., i, ..] = data[.., indices[.., i, ..], ..] along `axis`. The operands have one rank, and on the other axes
 * either may have size 1, which broadcasts: indices that vary along `axis` alone move whole slices. */
lt_node *lt_gather(lt_graph *graph, lt_node *data, lt_node *indices, int axis);

/* A copy of `data` with out[.., indices[.., i, ..], ..] combined with updates[.., i, ..], in order of i. The operands
 * have one rank. On the other axes `updates` is no larger than `data`, and `indices` has its size or size 1. */
lt_node *lt_scatter(lt_graph *graph, lt_node *data, lt_node *indices, lt_node *updates, int axis, lt_combine combine);

/* The indices of the `count` largest or smallest values along `axis`, best first; of equal ones the lower index.
 * NaN is larger than any number. */
lt_node *lt_top_indices(lt_graph *graph, lt_node *x, int axis, int64_t count, bool largest);

/* An int64 vector with one entry for each element of the bool tensor `mask`: the row-major positions of those that
 * are true, then -1. */
lt_node *lt_true_positions(lt_graph *graph, lt_node *mask);

#endif
