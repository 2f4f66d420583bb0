#include "ops/product_grad.h"

#include "ops/conv_transposed.h"
#include "ops/copy/arrange.h"
#include "ops/filter_gradient.h"
#include "ops/gradient.h"
#include "ops/matmul.h"

/* The node's sums with their bias and residual, computed again, for where the result does not tell their sign. */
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

static lt_node *through_activation(lt_graph *graph, lt_node *node, lt_node *gradient) {
    lt_epilogue epilogue = lt_epilogue_of(node, node->attrs);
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

/* `input` is the bias or the residual. */
static lt_node *addend_gradient(lt_graph *graph, const lt_node *node, lt_node *gradient, int input) {
    if (input == ((const lt_epilogue_attrs *)node->attrs)->residual)
        return gradient;
    lt_node *sums = lt_sum_over(graph, gradient, lt_axis_range(0, node->shape.rank - 1));
    return lt_reshape(graph, sums, &node->inputs[input]->shape);
}

lt_node *lt_conv_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    gradient = through_activation(graph, node, gradient);
    if (input > 1)
        return addend_gradient(graph, node, gradient, input);
    lt_conv_spec spec = lt_conv_spec_of(node);
    if (lt_shape_elements(&node->shape) == 0 || lt_shape_elements(&spec.input->shape) == 0)
        return NULL;
    if (input == 0) {
        lt_conv_spec back = {.input = gradient, .weights = spec.weights, .attrs = spec.attrs};
        return lt_conv_transposed(graph, &back, spec.input->shape.dims + 1);
    }
    lt_filter_gradient_attrs attrs = {.conv = spec.attrs};
    for (int i = 0; i < node->shape.rank - 2; i++)
        attrs.taps[i] = spec.weights->shape.dims[i + 2];
    return lt_filter_gradient(graph, spec.input, gradient, &attrs);
}

/* The transpose of `a` times `b`, with the rows of all their matrices as one sum, which streams. */
static lt_node *over_all_rows(lt_graph *graph, lt_node *a, lt_node *b, int rank) {
    lt_filter_gradient_attrs attrs = {.conv = {.groups = 1, .stride = {1, 1, 1}, .dilation = {1, 1, 1}},
                                      .taps = {1, 1, 1}};
    int merged = (int)lt_max(rank - 1 - LT_CONV_MAX_AXES, 1);
    return lt_filter_gradient(graph, lt_merge_axes(graph, b, 0, merged), lt_merge_axes(graph, a, 0, merged), &attrs);
}

lt_node *lt_matmul_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    gradient = through_activation(graph, node, gradient);
    if (input > 1)
        return addend_gradient(graph, node, gradient, input);
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    if (input == 0) {
        lt_matmul_spec back = {.left = gradient, .right = spec.right, .right_transposed = !spec.right_transposed};
        return lt_sum_to(graph, lt_matmul(graph, &back), &spec.left->shape);
    }
    int rank = node->shape.rank;
    lt_node *a = spec.right_transposed ? gradient : spec.left, *b = spec.right_transposed ? spec.left : gradient;
    if (lt_elements_between(&spec.right->shape, 0, rank - 2) == 1)
        return lt_reshape(graph, over_all_rows(graph, a, b, rank), &spec.right->shape);
    lt_matmul_spec batched = {.left = lt_move_axis(graph, a, rank - 1, rank - 2), .right = b};
    return lt_sum_to(graph, lt_matmul(graph, &batched), &spec.right->shape);
}

lt_node *lt_packing_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)graph, (void)node, (void)input;
    return gradient;
}
