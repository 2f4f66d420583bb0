#include "ops/integer_parts.h"

static const char *const algorithms[LT_INTEGER_ALGORITHMS + 1] = {[LT_INTEGER_PAIRS] = "int8",
                                                                  [LT_INTEGER_QUADS] = "int8dot",
                                                                  [LT_INTEGER_WINOGRAD_LINE] = "int8wino1x4",
                                                                  [LT_INTEGER_WINOGRAD] = "int8wino2x4"};

/* Leading axes along which the matrices stay the same just add rows. */
static void describe(const lt_node *node, lt_product *product) {
    const lt_node *pack = node->inputs[1];
    lt_integer_describe(pack, product);
    for (int i = 0; i < pack->shape.rank - 1; i++) {
        product->axis[i].stride = node->inputs[0]->shape.dims[i] != 1;
        if (pack->shape.dims[i] != 1)
            product->batch_axes = i + 1;
    }
}

/* False if the operands do not fit each other. */
static bool find_shape(lt_node *node) {
    const lt_node *pack = node->inputs[1];
    const lt_shape *input = &node->inputs[0]->shape;
    const lt_integer_layout *layout = pack->attrs;
    lt_product product;
    lt_integer_describe(pack, &product);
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
    for (int i = 1; layout->form == LT_FILTERS && i < last; i++) {
        const lt_product_axis *axis = &product.axis[i];
        int64_t spare =
            axis->pad + input->dims[i] + layout->conv.pad_after[i - 1] - (axis->taps - 1) * axis->dilation - 1;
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
        describe(node, &product);
        lt_product_needs(&product, node, region, input, need);
    } else if (input == attrs->residual) {
        *need = *region;
    } else {
        *need = (lt_region){.rank = input != attrs->input_zero, .lo = {region->lo[last]}, .hi = {region->hi[last]}};
    }
}

static bool product_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    lt_integer_plan plan;
    describe(node, &plan.product);
    /* Winograd's rows have no sums for weight zeros to multiply. */
    if (!lt_integer_choose(node->inputs[1], machine, algorithm, &plan) ||
        (plan.points > 1 && ((const lt_integer_attrs *)node->attrs)->weight_zeros))
        return false;
    lt_integer_cost(&plan, node, machine, extent, cost);
    return true;
}

static lt_status product_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_integer_plan plan;
    describe(call->node, &plan.product);
    lt_integer_choose(call->node->inputs[1], call->machine, call->algorithm, &plan);
    lt_integer_run(&plan, call);
    return LT_OK;
}

const lt_op lt_op_integer_product = {
    .kind = LT_OP_INTEGER_PRODUCT,
    .name = "integer_product",
    .attrs_bytes = sizeof(lt_integer_attrs),
    .infer = product_infer,
    .needs = product_needs,
};

const lt_kernel lt_cpu_integer_product = {.algorithms = algorithms, .cost = product_cost, .run = product_run};

/* Gives the operand's place, or 0 without one. */
static int attach(lt_node *operand, lt_node **inputs, int *count) {
    if (!operand)
        return 0;
    inputs[*count] = operand;
    return (*count)++;
}

lt_node *lt_integer_product(lt_graph *graph, const lt_integer_spec *spec) {
    lt_integer_layout layout = {spec->conv, spec->form};
    lt_node *inputs[LT_MAX_INPUTS] = {spec->input,
                                      lt_graph_add(graph, &lt_op_pack_integers, &layout, &spec->weights, 1)};
    lt_integer_attrs attrs = {.dtype = spec->dtype, .requantising = spec->requantising};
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
    const lt_integer_layout *layout = node->inputs[1]->attrs;
    return (lt_integer_spec){.input = node->inputs[0],
                             .weights = node->inputs[1]->inputs[0],
                             .form = (lt_weight_form)layout->form,
                             .conv = layout->conv,
                             .input_zero = operand_at(node, attrs->input_zero),
                             .weight_zeros = operand_at(node, attrs->weight_zeros),
                             .scales = operand_at(node, attrs->scales),
                             .biases = operand_at(node, attrs->biases),
                             .dtype = attrs->dtype,
                             .requantising = attrs->requantising,
                             .residual = operand_at(node, attrs->residual)};
}
