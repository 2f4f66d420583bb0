/* Reverse-mode automatic differentiation. It appends the backward pass to a lowered graph as ordinary primitives, so
 * the other passes and the planner treat a training step as they treat any graph. Each primitive's `grad` function
 * gives its vector-Jacobian product, except where ops/foreign/custom_gradient.h states another. */
#ifndef LT_PASSES_AUTODIFF_H
#define LT_PASSES_AUTODIFF_H

#include "graph/graph.h"

/* A starting point of the backward pass: a tensor, and the gradient that flows into it from outside. */
typedef struct lt_seed {
    lt_node *value;
    lt_node *gradient; /* It must have the shape of `value`. */
} lt_seed;

/* Sets `gradients[i]` to the gradient of `wanted[i]`, or to NULL if no seed depends on that tensor. The new nodes are
 * marked `backward`, have the layer of the node that they differentiate, and come in the order in which they should
 * run. Fails if a gradient would have to flow through a primitive that has no `grad`; graph->layer is then that
 * primitive's layer.
 *
 * `scale` is NULL, or a scalar by which the seeds' gradients have been multiplied. A custom backward pass need not be
 * linear, so it gets its gradients without that factor. */
lt_status lt_differentiate(lt_graph *graph, const lt_seed *seeds, int seed_count, lt_node *scale,
                           lt_node *const *wanted, int wanted_count, lt_node **gradients, lt_error *error);

#endif
