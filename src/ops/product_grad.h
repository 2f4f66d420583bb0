/* The `grad` of convolutions and matrix products, and of the nodes that pack their operands. */
#ifndef LT_OPS_PRODUCT_GRAD_H
#define LT_OPS_PRODUCT_GRAD_H

#include "graph/backend.h"

lt_node *lt_conv_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input);
lt_node *lt_matmul_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

/* The product has already given the gradient the shape of what was packed. */
lt_node *lt_packing_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

#endif
