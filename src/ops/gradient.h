/* What the gradients of several primitives share. Like the builders, all accept NULL after a failure. */
#ifndef LT_OPS_GRADIENT_H
#define LT_OPS_GRADIENT_H

#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"

/* The sum over a mask of axes. Factors that are constant along them are applied afterwards, so sums that differ only
 * in those become one. */
lt_node *lt_sum_over(lt_graph *graph, lt_node *terms, unsigned axes);

/* Undoes a broadcast: sums over the axes on which `shape` has size 1. */
lt_node *lt_sum_to(lt_graph *graph, lt_node *terms, const lt_shape *shape);

/* 1 where the operands are equal and 0 elsewhere, in their type. */
lt_node *lt_matches(lt_graph *graph, lt_node *a, lt_node *b);

/* The factors of a product, with zeros counted apart so that any one factor can be divided out again. */
typedef struct lt_factors {
    lt_node *nonzero; /* with 1 in place of 0 */
    lt_node *zeros;   /* how many */
} lt_factors;

lt_factors lt_factors_of(lt_graph *graph, lt_node *x);

/* The product of `all` without the factor `own`. */
lt_node *lt_other_factors(lt_graph *graph, lt_factors all, lt_factors own);

#endif
