/* Reduction over a set of axes, which stay with size 1. Sums are merged in double precision in a fixed order. */
#ifndef LT_OPS_REDUCE_H
#define LT_OPS_REDUCE_H

#include "graph/graph.h"

typedef enum lt_reduction {
    LT_REDUCE_SUM,
    LT_REDUCE_MEAN,
    LT_REDUCE_VARIANCE, /* about the mean, over the number of terms; in one pass, however large the mean */
    LT_REDUCE_PRODUCT,
    LT_REDUCE_MIN,
    LT_REDUCE_MAX,
    /* These take one axis and give int64. Of equal values they give the first, or the last. */
    LT_REDUCE_ARGMIN,
    LT_REDUCE_ARGMAX,
    LT_REDUCE_ARGMIN_LAST,
    LT_REDUCE_ARGMAX_LAST
} lt_reduction;

extern const lt_op lt_op_reduce;

/* Bit i of `axes` stands for axis i. */
lt_node *lt_reduce(lt_graph *graph, lt_reduction reduction, lt_node *x, unsigned axes);

#endif
