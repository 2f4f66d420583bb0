/* Reverse-mode differentiation: appends the backward pass to a lowered graph, as ordinary primitives. */
#ifndef LT_PASSES_AUTODIFF_H
#define LT_PASSES_AUTODIFF_H

#include "graph/graph.h"

/* A tensor, and the gradient that flows into it from outside. */
typedef struct lt_seed {
    lt_node *value;
    lt_node *gradient; /* of the same shape */
} lt_seed;

/* Sets `gradients[i]` to the gradient of `wanted[i]`, or to NULL where the seeds do not depend on it. The new nodes are
 * marked `backward`, have the layer of the node that they differentiate, and come in the order in which they should
 * run. Fails, naming the layer in graph->layer, where a gradient would have to flow through a primitive without one. */
lt_status lt_differentiate(lt_graph *graph, const lt_seed *seeds, int seed_count, lt_node *const *wanted,
                           int wanted_count, lt_node **gradients, lt_error *error);

#endif
