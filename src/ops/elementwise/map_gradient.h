/* The gradient of a map. */
#ifndef LT_OPS_ELEMENTWISE_MAP_GRADIENT_H
#define LT_OPS_ELEMENTWISE_MAP_GRADIENT_H

#include "graph/graph.h"

/* The lt_op.grad of a map. It fails the graph unless the map applies a single function that is not gated. */
lt_node *lt_map_gradient(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

#endif
