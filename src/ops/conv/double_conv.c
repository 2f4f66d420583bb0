#include "ops/conv/double_conv.h"

#include "ops/conv/geometry.h"
#include "ops/conv/transposed.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/matmul/double_matmul.h"

void lt_double_conv_product(const lt_node *node, lt_product *product) {
    lt_shape weights = lt_usual_weights(&node->inputs[1]->shape);
    lt_conv_geometry(node->attrs, &weights, product);
}

static lt_status conv_infer(lt_node *node, lt_error *error) {
    lt_shape weights = lt_usual_weights(&node->inputs[1]->shape);
    LT_TRY(lt_infer_double_product(node, error));
    LT_TRY(lt_conv_check_filters(node->attrs, &weights, error));
    return lt_conv_output_shape(node->attrs, &node->inputs[0]->shape, &weights, &node->shape, error);
}

static void conv_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    lt_double_conv_product(node, &product);
    if (input == 0)
        lt_product_needs(&product, node, region, 0, need);
    else
        lt_unpacked_weights_needs(&product, node, region, need);
}

static lt_node *swap_ends(lt_graph *graph, lt_node *x) {
    int last = x ? x->shape.rank - 1 : 0;
    return lt_move_axis(graph, lt_move_axis(graph, x, last, 0), 1, last);
}

/* The weights' gradient is a convolution too. Samples and channels change places, as do strides and dilations, and the
 * output's gradient is the filter. */
static lt_node *filter_gradient(lt_graph *graph, const lt_node *node, lt_node *gradient) {
    const lt_conv_attrs *attrs = node->attrs;
    const lt_shape *weights = &node->inputs[1]->shape;
    int last = weights->rank - 1;
    lt_conv_spec spec = {.attrs = *attrs};
    memcpy(spec.attrs.stride, attrs->dilation, sizeof attrs->dilation);
    memcpy(spec.attrs.dilation, attrs->stride, sizeof attrs->stride);
    lt_node *x = lt_regroup(graph, node->inputs[0], last, last + 1, 2, (int64_t[]){attrs->groups, weights->dims[last]});
    spec.input = lt_merge_axes(graph, swap_ends(graph, x), last, last + 2);
    spec.weights = lt_move_axis(graph, gradient, last, 0);
    return lt_fit(graph, swap_ends(graph, lt_conv(graph, &spec)), weights);
}

static lt_node *conv_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    const lt_shape *shape = &node->inputs[0]->shape;
    if (lt_shape_elements(&node->shape) == 0 || lt_shape_elements(shape) == 0)
        return NULL;
    if (input == 1)
        return filter_gradient(graph, node, gradient);
    lt_conv_spec back = {.input = gradient, .attrs = *(const lt_conv_attrs *)node->attrs};
    back.weights = lt_move_axis(graph, node->inputs[1], shape->rank - 1, 1);
    return lt_conv_transposed(graph, &back, shape->dims + 1);
}

const lt_op lt_op_double_conv = {
    .kind = LT_OP_DOUBLE_CONV,
    .name = "double_conv",
    .attrs_bytes = sizeof(lt_conv_attrs),
    .infer = conv_infer,
    .needs = conv_needs,
    .grad = conv_grad,
};

lt_node *lt_double_conv(lt_graph *graph, const lt_conv_spec *spec) {
    if (!spec->weights)
        return NULL;
    lt_node *inputs[] = {spec->input, lt_move_axis(graph, spec->weights, 1, spec->weights->shape.rank - 1)};
    lt_node *sums = lt_graph_add(graph, &lt_op_double_conv, &spec->attrs, inputs, LT_COUNT(inputs));
    return spec->epilogue.bias ? lt_binary(graph, LT_FN_ADD, sums, spec->epilogue.bias) : sums;
}
