/* The primitives that combine many elements of their only input: reductions, and the cumulative sum. */
#ifndef LT_OPS_REDUCE_REDUCE_H
#define LT_OPS_REDUCE_REDUCE_H

#include "graph/graph.h"

typedef enum lt_reduction {
    LT_REDUCE_SUM,
    LT_REDUCE_MEAN,     /* The mean of integers rounds towards zero. */
    LT_REDUCE_VARIANCE, /* The population variance. It must stay accurate however large the mean is. */
    LT_REDUCE_PRODUCT,
    LT_REDUCE_MIN, /* For this and the rest, NaN counts as both the least and the greatest value. */
    LT_REDUCE_MAX,

    /* These reduce exactly one axis, and give an int64 index along it. Of equal values the first wins, or with the
     * suffix _LAST the last. */
    LT_REDUCE_ARGMIN,
    LT_REDUCE_ARGMAX,
    LT_REDUCE_ARGMIN_LAST,
    LT_REDUCE_ARGMAX_LAST
} lt_reduction;

static inline bool lt_reduction_finds_index(lt_reduction reduction) {
    return reduction >= LT_REDUCE_ARGMIN;
}

static inline bool lt_reduction_seeks_least(lt_reduction reduction) {
    return reduction == LT_REDUCE_MIN || reduction == LT_REDUCE_ARGMIN || reduction == LT_REDUCE_ARGMIN_LAST;
}

static inline bool lt_reduction_prefers_last(lt_reduction reduction) {
    return reduction >= LT_REDUCE_ARGMIN_LAST;
}

/* A reduction's domain is the shape of its input, and the reduced axes stay in the output with size 1. The output has
 * the input's type, except that 16-bit floats give float32. Partial results are kept in 64 bits. Reducing no terms
 * gives the identity, or NaN for a mean or a variance. Asking for an index among no terms is an error. */
typedef struct lt_reduce_attrs {
    lt_reduction reduction;
    unsigned axes;    /* Bit i is set if axis i is reduced. */
    unsigned cancels; /* True if the result cancels out of everything that reads it, and so passes no gradient. */
} lt_reduce_attrs;

/* Writes the result of reducing no terms, for a reduction that finds no index. */
void lt_store_identity(lt_reduction reduction, lt_dtype dtype, void *result);

/* The carry holds three 64-bit numbers for each output: a value, a second moment or an index, and a count of terms. */
#define LT_REDUCE_CARRY_BYTES 24

static inline bool lt_reduces_axis(const lt_node *node, int axis) {
    return ((const lt_reduce_attrs *)node->attrs)->axes >> axis & 1;
}

/* The inclusive prefix sum along one axis. Its input is float32, float64, int64 or uint64, and the output has the same
 * type and shape. It is a scan, whose state is the running sum in 64 bits. */
typedef struct lt_cumulative_sum_attrs {
    int axis;
} lt_cumulative_sum_attrs;

static inline int lt_cumulative_sum_axis(const lt_node *node) {
    return ((const lt_cumulative_sum_attrs *)node->attrs)->axis;
}

extern const lt_op lt_op_reduce, lt_op_cumulative_sum;

lt_node *lt_reduce(lt_graph *graph, lt_reduction reduction, lt_node *x, unsigned axes);

/* Returns the maximum that a softmax subtracts to keep its exponentials in range. No gradient flows through it, so it
 * must cancel out of the final result. */
lt_node *lt_exponent_shift(lt_graph *graph, lt_node *x, unsigned axes);

/* `x` may have any type. The builder adds the casts that the primitive needs. */
lt_node *lt_cumulative_sum(lt_graph *graph, lt_node *x, int axis);

#endif
