#include "ops/conv/integer_product.h"

#include "ops/conv/geometry.h"

static void describe_weights(lt_weight_form form, const lt_conv_attrs *conv, const lt_shape *weights,
                             lt_product *product) {
    if (form == LT_FILTERS) {
        lt_conv_geometry(conv, weights, product);
        product->depthwise = lt_is_integer_depthwise(product);
        return;
    }
    *product = (lt_product){.axes = weights->rank - 1, .taps = 1, .groups = 1};
    product->inputs = weights->dims[lt_depth_axis(form, weights->rank)];
    product->outputs = weights->dims[lt_column_axis(form, weights->rank)];
    for (int i = 0; i < product->axes; i++)
        product->axis[i] = (lt_product_axis){.taps = 1, .stride = 1, .dilation = 1};
}

/* ---- Packing ---- */

static lt_weight_form form_of(const lt_node *pack) {
    return (lt_weight_form)((const lt_pack_integers_attrs *)pack->attrs)->form;
}

static int column_axis(const lt_node *pack) {
    return lt_column_axis(form_of(pack), pack->inputs[0]->shape.rank);
}

void lt_pack_integers_product(const lt_node *pack, lt_product *product) {
    lt_conv_attrs conv = lt_unpadded_attrs(&((const lt_pack_integers_attrs *)pack->attrs)->filters);
    describe_weights(form_of(pack), &conv, &pack->inputs[0]->shape, product);
}

static lt_status pack_infer(lt_node *node, lt_error *error) {
    lt_conv_attrs conv = lt_unpadded_attrs(&((const lt_pack_integers_attrs *)node->attrs)->filters);
    const lt_node *weights = node->inputs[0];
    const lt_shape *shape = &weights->shape;
    bool filters = form_of(node) == LT_FILTERS;
    bool fits = lt_dtype_is_byte(weights->dtype) && lt_shape_elements(shape) > 0 && shape->rank >= 2 + filters;
    if (!fits || (filters && (shape->rank > 2 + LT_CONV_MAX_AXES || conv.groups < 1 || shape->dims[0] % conv.groups)))
        return lt_fail(error, LT_ERROR_DATA, "an integer product cannot take weights of %s %s",
                       lt_dtype_text(weights->dtype), lt_shape_text(shape).text);
    if (filters)
        LT_TRY(lt_conv_check_axes(&conv, shape, error));
    lt_product product;
    lt_pack_integers_product(node, &product);
    node->dtype = LT_I8;
    node->shape = (lt_shape){.rank = filters ? 1 : shape->rank - 1};
    memcpy(node->shape.dims, shape->dims, (size_t)(node->shape.rank - 1) * sizeof(int64_t));
    node->shape.dims[node->shape.rank - 1] = lt_block_of_column(&product, shape->dims[column_axis(node)]);
    return LT_OK;
}

static void pack_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    lt_pack_integers_product(node, &product);
    int last = region->rank - 1;
    *need = lt_region_whole(&node->inputs[input]->shape);
    for (int axis = 0; axis < last; axis++) {
        need->lo[axis] = region->lo[axis];
        need->hi[axis] = region->hi[axis];
    }
    need->lo[column_axis(node)] = lt_first_column(&product, region->lo[last]);
    need->hi[column_axis(node)] = lt_first_column(&product, region->hi[last]);
}

const lt_op lt_op_pack_integers = {
    .kind = LT_OP_PACK_INTEGERS,
    .name = "pack_integers",
    .attrs_bytes = sizeof(lt_pack_integers_attrs),
    .packs = true,
    .infer = pack_infer,
    .needs = pack_needs,
};

/* ---- The product ---- */

/* A leading axis along which the weights stay the same is not a batch axis. It only adds rows. */
void lt_integer_geometry(const lt_node *node, lt_product *product) {
    const lt_integer_attrs *attrs = node->attrs;
    const lt_node *pack = node->inputs[1];
    describe_weights((lt_weight_form)attrs->form, &attrs->conv, &pack->inputs[0]->shape, product);
    for (int i = 0; i < pack->shape.rank - 1; i++) {
        product->axis[i].stride = node->inputs[0]->shape.dims[i] != 1;
        if (pack->shape.dims[i] != 1)
            product->batch_axes = i + 1;
    }
}

/* Sets the node's shape. Returns false if the operands do not fit each other. */
static bool find_shape(lt_node *node) {
    const lt_node *pack = node->inputs[1];
    const lt_shape *input = &node->inputs[0]->shape;
    const lt_integer_attrs *attrs = node->attrs;
    lt_product product;
    describe_weights((lt_weight_form)attrs->form, &attrs->conv, &pack->inputs[0]->shape, &product);
    int last = product.axes;
    if (input->rank != last + 1 || input->dims[last] != product.groups * product.inputs)
        return false;
    node->shape = *input;
    node->shape.dims[last] = product.groups * product.outputs;
    for (int i = 0; i < pack->shape.rank - 1; i++) {
        if (input->dims[i] == 1)
            node->shape.dims[i] = pack->shape.dims[i];
        if (pack->shape.dims[i] != 1 && pack->shape.dims[i] != node->shape.dims[i])
            return false;
    }
    for (int i = 1; attrs->form == LT_FILTERS && i < last; i++) {
        const lt_product_axis *axis = &product.axis[i];
        int64_t spare =
            axis->pad + input->dims[i] + attrs->conv.pad_after[i - 1] - (axis->taps - 1) * axis->dilation - 1;
        if (spare < 0)
            return false;
        node->shape.dims[i] = spare / axis->stride + 1;
    }
    return true;
}

static bool is_parameter(const lt_node *parameter, const lt_shape *shape) {
    return !parameter || (parameter->dtype == LT_F32 && lt_shape_equal(&parameter->shape, shape));
}

static lt_status product_infer(lt_node *node, lt_error *error) {
    lt_integer_spec spec = lt_integer_spec_of(node);
    if (spec.form == LT_FILTERS)
        LT_TRY(lt_conv_check_axes(&spec.conv, &spec.weights->shape, error));
    if (!lt_dtype_is_byte(spec.input->dtype) || !find_shape(node))
        return lt_fail(error, LT_ERROR_DATA, "weights of %s %s do not fit an input of %s %s, channels last",
                       lt_dtype_text(spec.weights->dtype), lt_shape_text(&spec.weights->shape).text,
                       lt_dtype_text(spec.input->dtype), lt_shape_text(&spec.input->shape).text);
    node->dtype = spec.dtype;
    lt_shape columns = {1, {node->shape.dims[node->shape.rank - 1]}};
    bool fits = is_parameter(spec.input_zero, &(lt_shape){0}) && is_parameter(spec.weight_zeros, &columns) &&
                is_parameter(spec.scales, &columns) && is_parameter(spec.biases, &columns);
    if (spec.residual)
        fits &= lt_dtype_is_byte(spec.residual->dtype) && lt_shape_equal(&spec.residual->shape, &node->shape);
    if (!fits || !(lt_dtype_is_byte(spec.dtype) || ((spec.dtype == LT_I32 || spec.dtype == LT_F32) && !spec.residual)))
        return lt_fail(error, LT_ERROR_DATA,
                       "the zero points, scales, biases or residual do not fit a product of %s %s",
                       lt_dtype_text(spec.dtype), lt_shape_text(&node->shape).text);
    return LT_OK;
}

static void product_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_integer_attrs *attrs = node->attrs;
    int last = region->rank - 1;
    if (input < 2) {
        lt_product product;
        lt_integer_geometry(node, &product);
        lt_product_needs(&product, node, region, input, need);
    } else if (input == attrs->residual) {
        *need = *region;
    } else {
        *need = (lt_region){.rank = input != attrs->input_zero, .lo = {region->lo[last]}, .hi = {region->hi[last]}};
    }
}

const lt_op lt_op_integer_product = {
    .kind = LT_OP_INTEGER_PRODUCT,
    .name = "integer_product",
    .attrs_bytes = sizeof(lt_integer_attrs),
    .infer = product_infer,
    .needs = product_needs,
};

/* Appends an optional operand to the inputs. Returns its index, or 0 if it is NULL. */
static int attach(lt_node *operand, lt_node **inputs, int *count) {
    if (!operand)
        return 0;
    inputs[*count] = operand;
    return (*count)++;
}

lt_node *lt_integer_product(lt_graph *graph, const lt_integer_spec *spec) {
    lt_pack_integers_attrs packing = {lt_packing_attrs(&spec->conv), spec->form};
    lt_node *inputs[LT_MAX_INPUTS] = {spec->input,
                                      lt_graph_add(graph, &lt_op_pack_integers, &packing, &spec->weights, 1)};
    lt_integer_attrs attrs = {
        .conv = spec->conv, .form = spec->form, .dtype = spec->dtype, .requantising = spec->requantising};
    int count = 2;
    attrs.input_zero = attach(spec->input_zero, inputs, &count);
    attrs.weight_zeros = attach(spec->weight_zeros, inputs, &count);
    attrs.scales = attach(spec->scales, inputs, &count);
    attrs.biases = attach(spec->biases, inputs, &count);
    attrs.residual = attach(spec->residual, inputs, &count);
    return lt_graph_add(graph, &lt_op_integer_product, &attrs, inputs, count);
}

static lt_node *operand_at(const lt_node *node, int input) {
    return input ? node->inputs[input] : NULL;
}

lt_integer_spec lt_integer_spec_of(const lt_node *node) {
    const lt_integer_attrs *attrs = node->attrs;
    return (lt_integer_spec){.input = node->inputs[0],
                             .weights = node->inputs[1]->inputs[0],
                             .form = (lt_weight_form)attrs->form,
                             .conv = attrs->conv,
                             .input_zero = operand_at(node, attrs->input_zero),
                             .weight_zeros = operand_at(node, attrs->weight_zeros),
                             .scales = operand_at(node, attrs->scales),
                             .biases = operand_at(node, attrs->biases),
                             .dtype = attrs->dtype,
                             .requantising = attrs->requantising,
                             .residual = operand_at(node, attrs->residual)};
}
