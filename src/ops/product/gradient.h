/* The parts of the gradient that convolutions and matrix products share. */
#ifndef LT_OPS_PRODUCT_GRADIENT_H
#define LT_OPS_PRODUCT_GRADIENT_H

#include "graph/graph.h"

/* Turns the gradient of a product's output into that of its sums, with their bias and residual added. */
lt_node *lt_activation_grad(lt_graph *graph, lt_node *node, lt_node *gradient);

/* Turns the result of lt_activation_grad into the gradient of `input`, which is the bias or the residual. */
lt_node *lt_addend_grad(lt_graph *graph, const lt_node *node, lt_node *gradient, int input);

/* The `grad` of a packing node. It passes the gradient on, since the product has given it the weights' shape. */
lt_node *lt_packing_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

#endif
