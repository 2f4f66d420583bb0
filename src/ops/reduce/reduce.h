/* Reduction over a set of axes, which stay with size 1. Sums are merged in double precision in a fixed order.
 * 16-bit floats give float32. */
#ifndef LT_OPS_REDUCE_REDUCE_H
#define LT_OPS_REDUCE_REDUCE_H

#include "backends/cpu/kernels/tally.h"
#include "graph/backend.h"

extern const lt_op lt_op_reduce;

typedef struct lt_reduce_attrs {
    lt_reduction reduction;
    unsigned axes;    /* bit i stands for axis i */
    unsigned cancels; /* out of all that reads it, so it has no gradient */
} lt_reduce_attrs;

/* No terms give the identity; their mean and variance are NaN, and their arg-reductions an error. */
lt_node *lt_reduce(lt_graph *graph, lt_reduction reduction, lt_node *x, unsigned axes);

/* The maximum, as a softmax subtracts it to keep exponentials in range. It must cancel out: no gradient flows through.
 */
lt_node *lt_exponent_shift(lt_graph *graph, lt_node *x, unsigned axes);

/* Running sums along `axis`, each including its own element. */
lt_node *lt_cumulative_sum(lt_graph *graph, lt_node *x, int axis);

#endif
