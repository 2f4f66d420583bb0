#include "ops/product/gradient.h"

#include "ops/conv/conv.h"
#include "ops/copy/arrange.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/gradient.h"
#include "ops/matmul/matmul.h"

/* Computes the node again without its activation. That is needed if the activated result does not show the sign of a
 * sum. */
static lt_node *unactivated(lt_graph *graph, const lt_node *node) {
    if (node->op == &lt_op_conv) {
        lt_conv_spec spec = lt_conv_spec_of(node);
        spec.epilogue = (lt_epilogue){.bias = spec.epilogue.bias, .residual = spec.epilogue.residual};
        return lt_conv(graph, &spec);
    }
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    spec.epilogue = (lt_epilogue){.bias = spec.epilogue.bias, .residual = spec.epilogue.residual};
    return lt_matmul(graph, &spec);
}

lt_node *lt_activation_grad(lt_graph *graph, lt_node *node, lt_node *gradient) {
    lt_epilogue epilogue = lt_epilogue_of(node);
    if (epilogue.function)
        return lt_graph_fail(graph, LT_ERROR_USAGE, "a product must be differentiated before a function joins it");
    if (epilogue.clamped) {
        lt_node *above = lt_number_by(graph, LT_FN_LESS, epilogue.low, node);
        lt_node *below = lt_by_number(graph, LT_FN_LESS, node, epilogue.high);
        gradient = lt_masked(graph, lt_binary(graph, LT_FN_AND, above, below), gradient, 0);
    }
    if (epilogue.leaky) {
        lt_node *signs = epilogue.slope >= 0 && !epilogue.clamped ? node : unactivated(graph, node);
        lt_node *positive = lt_number_by(graph, LT_FN_LESS, 0, signs);
        lt_node *scaled = lt_by_number(graph, LT_FN_MUL, gradient, epilogue.slope);
        gradient = lt_select(graph, positive, gradient, scaled);
    }
    return gradient;
}

lt_node *lt_addend_grad(lt_graph *graph, const lt_node *node, lt_node *gradient, int input) {
    if (input == ((const lt_epilogue_attrs *)node->attrs)->residual)
        return gradient;
    lt_node *sums = lt_sum_over(graph, gradient, lt_axis_range(0, node->shape.rank - 1));
    return lt_reshape(graph, sums, &node->inputs[input]->shape);
}

lt_node *lt_packing_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)graph, (void)node, (void)input;
    return gradient;
}
