/* Compositions that the gradients of several primitives share. Like the builders, they all accept NULL after a
 * failure. */
#ifndef LT_OPS_GRADIENT_H
#define LT_OPS_GRADIENT_H

#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"

/* Sums over a mask of axes. Factors that are constant along those axes are hoisted out of the sum, so sums that differ
 * only in such factors become a common subexpression. */
lt_node *lt_sum_over(lt_graph *graph, lt_node *terms, unsigned axes);

/* The adjoint of a broadcast from `shape`: sums over the axes on which `shape` has size 1. */
lt_node *lt_sum_to(lt_graph *graph, lt_node *terms, const lt_shape *shape);

/* Returns 1 where the operands are equal and 0 elsewhere, in the operands' type. */
lt_node *lt_matches(lt_graph *graph, lt_node *a, lt_node *b);

/* The factors of a product, with the zeros counted separately, so that any one factor can be divided out again. */
typedef struct lt_factors {
    lt_node *nonzero; /* The factors or their product, with 1 in the place of each 0. */
    lt_node *zeros;   /* The number of zeros among them. */
} lt_factors;

lt_factors lt_factors_of(lt_graph *graph, lt_node *x);

/* Returns the product `all` with the factor `own` left out. */
lt_node *lt_other_factors(lt_graph *graph, lt_factors all, lt_factors own);

#endif
