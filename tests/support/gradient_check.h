/* The one test for every gradient: it agrees with finite differences of the naive result, in double precision.
 *
 *     lt_node *x = variable(&graph, 0, SHAPE(3, 4));
 *     check_gradients(&graph, lt_unary(&graph, LT_FN_LOG, x), &random, (gradient_options){.lo = 0.5, .hi = 2});
 */
#ifndef LT_TESTS_GRADIENT_CHECK_H
#define LT_TESTS_GRADIENT_CHECK_H

#include "support/literals.h"
#include "support/naive.h"

typedef struct gradient_options {
    double lo, hi;  /* The range of the variables' values. If both are 0, it is -1 to 1. */
    int directions; /* The number of random directions for each variable. 0 means two. */
} gradient_options;

/* A float32 input that reads `slot`. */
lt_node *variable(lt_graph *graph, int slot, const lt_shape *shape);

/* Fails the test unless lt_differentiate gives the gradient of a random weighted sum of `y`, for every floating-point
 * slot of the graph. Adds nodes to the graph. */
void check_gradients(lt_graph *graph, lt_node *y, rng *random, gradient_options options);

/* The gradient of `x`, given that of `y`. */
lt_node *gradient_of(lt_graph *graph, lt_node *y, lt_node *seed, lt_node *x);

#endif
