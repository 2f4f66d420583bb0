/* Gives a part of a graph a backward pass of its own, as JAX's custom_vjp and PyTorch's autograd.Function do.
 *
 * That backward pass is written beforehand, as ordinary nodes, which read placeholders for the results' gradients:
 *
 *   y = ...computed from x...
 *   g = lt_incoming_gradient(graph, y);
 *   dx = ...computed from g, x and y...
 *   backward = lt_outgoing_gradient(graph, NULL, x, dx);
 *   y = lt_with_backward(graph, y, backward, g);
 *
 * Autodiff copies those nodes, with the real gradients in place of the placeholders. So the backward pass need not be
 * linear in them. The passes then remove all three kinds of node, each of which has the value of its first operand. */
#ifndef LT_OPS_FOREIGN_CUSTOM_GRADIENT_H
#define LT_OPS_FOREIGN_CUSTOM_GRADIENT_H

#include "graph/graph.h"

typedef enum lt_custom_role {
    LT_NOT_CUSTOM,
    LT_INCOMING_GRADIENT, /* Its operand is the result. */
    LT_OUTGOING_GRADIENT, /* Its operands are the previous node of this role or a scalar, an operand, and its gradient.
                           */
    LT_WITH_BACKWARD      /* Its operands are the result, the last outgoing gradient, and the incoming gradient. */
} lt_custom_role;

extern const lt_op lt_op_custom_gradient;

static inline lt_custom_role lt_custom_role_of(const lt_node *node) {
    return node->op == &lt_op_custom_gradient ? *(const lt_custom_role *)node->attrs : LT_NOT_CUSTOM;
}

/* Stands for the gradient of the result `y`. That is zero if no gradient reaches this result, but one reaches another.
 */
lt_node *lt_incoming_gradient(lt_graph *graph, lt_node *y);

/* Extends a backward pass, which is NULL at first, by the gradient `dx` for the operand `x`. */
lt_node *lt_outgoing_gradient(lt_graph *graph, lt_node *backward, lt_node *x, lt_node *dx);

/* Returns `y`, with a gradient that goes to the placeholder `incoming`, and from there through `backward` alone. */
lt_node *lt_with_backward(lt_graph *graph, lt_node *y, lt_node *backward, lt_node *incoming);

#endif
