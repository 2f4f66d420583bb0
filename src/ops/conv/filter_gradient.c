#include "ops/conv/filter_gradient.h"

#include "ops/conv/geometry.h"
#include "ops/copy/copy.h"

static lt_shape weights_shape(const lt_node *node) {
    const lt_filter_gradient_attrs *attrs = node->attrs;
    const lt_shape *input = &node->inputs[0]->shape, *gradient = &node->inputs[1]->shape;
    int last = input->rank - 1;
    lt_shape weights = {input->rank, {gradient->dims[last], input->dims[last] / attrs->conv.groups}};
    for (int i = 0; i < last - 1; i++)
        weights.dims[i + 2] = attrs->taps[i];
    return weights;
}

void lt_filter_gradient_product(const lt_node *node, lt_product *product) {
    lt_shape weights = weights_shape(node);
    lt_conv_geometry(&((const lt_filter_gradient_attrs *)node->attrs)->conv, &weights, product);
}

static bool operands_fit(const lt_node *input, const lt_node *gradient, int64_t groups) {
    int last = input->shape.rank - 1;
    return lt_dtype_widens(input->dtype) && lt_dtype_widens(gradient->dtype) && last >= 1 &&
           last <= 1 + LT_CONV_MAX_AXES && gradient->shape.rank == last + 1 &&
           gradient->shape.dims[0] == input->shape.dims[0] && groups > 0 && input->shape.dims[last] % groups == 0 &&
           gradient->shape.dims[last] % groups == 0;
}

static lt_status gradient_infer(lt_node *node, lt_error *error) {
    const lt_node *input = node->inputs[0], *gradient = node->inputs[1];
    const lt_filter_gradient_attrs *attrs = node->attrs;
    if (!operands_fit(input, gradient, attrs->conv.groups))
        return lt_fail(error, LT_ERROR_DATA, "no float32 convolution in %lld groups takes %s and gives %s",
                       (long long)attrs->conv.groups, lt_shape_text(&input->shape).text,
                       lt_shape_text(&gradient->shape).text);
    lt_shape weights = weights_shape(node);
    LT_TRY(lt_conv_check_axes(&attrs->conv, &weights, error));
    lt_product product;
    lt_filter_gradient_product(node, &product);
    node->dtype = LT_F32;
    node->domain = gradient->shape;
    node->domain.dims[node->domain.rank++] = product.inputs * product.taps;
    node->shape = node->domain;
    for (int axis = 0; axis < product.axes; axis++)
        node->shape.dims[axis] = 1;
    return LT_OK;
}

static void gradient_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    int last = region->rank - 1;
    lt_region outputs = *region;
    outputs.rank--;
    *need = outputs;
    if (input == 1 || lt_region_empty(region))
        return;
    lt_product product;
    lt_filter_gradient_product(node, &product);
    lt_product_needs(&product, node, &outputs, 0, need);
    need->lo[last - 1] += region->lo[last] / product.taps;
    need->hi[last - 1] -= product.inputs - lt_ceil_div(region->hi[last], product.taps);
}

const lt_op lt_op_filter_gradient = {
    .kind = LT_OP_FILTER_GRADIENT,
    .name = "filter_gradient",
    .typing = LT_TYPES_WIDENED,
    .attrs_bytes = sizeof(lt_filter_gradient_attrs),
    .adds_in_place = true,
    .infer = gradient_infer,
    .needs = gradient_needs,
};

lt_node *lt_filter_gradient(lt_graph *graph, lt_node *input, lt_node *gradient, const lt_filter_gradient_attrs *attrs) {
    lt_node *sums = lt_graph_add(graph, &lt_op_filter_gradient, attrs, (lt_node *[]){input, gradient}, 2);
    if (!sums)
        return NULL;
    lt_shape weights = weights_shape(sums);
    return lt_reshape(graph, sums, &weights);
}
