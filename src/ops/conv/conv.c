#include "ops/conv/conv.h"

#include "ops/conv/double_conv.h"
#include "ops/conv/filter_gradient.h"
#include "ops/conv/geometry.h"
#include "ops/conv/transposed.h"
#include "ops/product/gradient.h"

/* ---- Packing ---- */

void lt_pack_filters_product(const lt_node *pack, lt_product *product) {
    lt_conv_attrs attrs = lt_unpadded_attrs(pack->attrs);
    lt_conv_geometry(&attrs, &pack->inputs[0]->shape, product);
}

static lt_status pack_infer(lt_node *node, lt_error *error) {
    const lt_node *weights = node->inputs[0];
    if (weights->dtype != LT_F32)
        return lt_fail(error, LT_ERROR_DATA, "a convolution needs float32 weights, not %s",
                       lt_dtype_text(weights->dtype));
    lt_conv_attrs attrs = lt_unpadded_attrs(node->attrs);
    LT_TRY(lt_conv_check_filters(&attrs, &weights->shape, error));
    lt_product product;
    lt_pack_filters_product(node, &product);
    node->dtype = LT_F32;
    node->shape = (lt_shape){1, {lt_block_of_column(&product, weights->shape.dims[0])}};
    return LT_OK;
}

static void pack_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    lt_pack_filters_product(node, &product);
    *need = lt_region_whole(&node->inputs[input]->shape);
    need->lo[0] = lt_first_column(&product, region->lo[0]);
    need->hi[0] = lt_first_column(&product, region->hi[0]);
}

const lt_op lt_op_pack_filters = {
    .kind = LT_OP_PACK_FILTERS,
    .name = "pack_filters",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_pack_filters_attrs),
    .packs = true,
    .infer = pack_infer,
    .needs = pack_needs,
    .grad = lt_packing_grad,
};

/* ---- The convolution ---- */

void lt_conv_product(const lt_node *node, lt_product *product) {
    const lt_conv_node_attrs *attrs = node->attrs;
    lt_conv_geometry(&attrs->conv, &node->inputs[1]->inputs[0]->shape, product);
    lt_product_attach(product, node);
}

static lt_status conv_infer(lt_node *node, lt_error *error) {
    lt_conv_spec spec = lt_conv_spec_of(node);
    node->dtype = LT_F32;
    LT_TRY(lt_conv_check_axes(&spec.attrs, &spec.weights->shape, error));
    if (!lt_dtype_widens(spec.input->dtype))
        return lt_fail(error, LT_ERROR_DATA, "weights of float32 do not fit an input of %s",
                       lt_dtype_text(spec.input->dtype));
    LT_TRY(lt_conv_output_shape(&spec.attrs, &spec.input->shape, &spec.weights->shape, &node->shape, error));
    return lt_epilogue_check(node, error);
}

static void conv_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    lt_conv_product(node, &product);
    lt_product_needs(&product, node, region, input, need);
}

static lt_node *conv_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    gradient = lt_activation_grad(graph, node, gradient);
    if (input > 1)
        return lt_addend_grad(graph, node, gradient, input);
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

const lt_op lt_op_conv = {
    .kind = LT_OP_CONV,
    .name = "conv",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_conv_node_attrs),
    .infer = conv_infer,
    .needs = conv_needs,
    .grad = conv_grad,
};

lt_node *lt_conv(lt_graph *graph, const lt_conv_spec *spec) {
    if (spec->input && spec->input->dtype == LT_F64)
        return lt_double_conv(graph, spec);
    lt_pack_filters_attrs packing = lt_packing_attrs(&spec->attrs);
    lt_node *inputs[4] = {spec->input, lt_graph_add(graph, &lt_op_pack_filters, &packing, &spec->weights, 1)};
    lt_conv_node_attrs attrs = {.conv = spec->attrs};
    int count = lt_epilogue_attach(&spec->epilogue, &attrs.epilogue, inputs);
    return lt_graph_add(graph, &lt_op_conv, &attrs, inputs, count);
}

lt_conv_spec lt_conv_spec_of(const lt_node *node) {
    return (lt_conv_spec){.input = node->inputs[0],
                          .weights = node->inputs[1]->inputs[0],
                          .attrs = ((const lt_conv_node_attrs *)node->attrs)->conv,
                          .epilogue = lt_epilogue_of(node)};
}
