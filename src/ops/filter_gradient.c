#include "ops/filter_gradient.h"

#include "backends/script/sizes.h"
#include "ops/conv_pack.h"
#include "ops/copy/copy.h"
#include "ops/filter_sums.h"

static lt_shape weights_shape(const lt_node *node) {
    const lt_filter_gradient_attrs *attrs = node->attrs;
    const lt_shape *input = &node->inputs[0]->shape, *gradient = &node->inputs[1]->shape;
    int last = input->rank - 1;
    lt_shape weights = {input->rank, {gradient->dims[last], input->dims[last] / attrs->conv.groups}};
    for (int i = 0; i < last - 1; i++)
        weights.dims[i + 2] = attrs->taps[i];
    return weights;
}

static void describe(const lt_node *node, lt_product *product) {
    lt_shape weights = weights_shape(node);
    lt_conv_product(&((const lt_filter_gradient_attrs *)node->attrs)->conv, &weights, product);
    product->depthwise = product->groups > 1 && product->inputs == 1 && product->outputs == 1;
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
    describe(node, &product);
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
    describe(node, &product);
    lt_product_needs(&product, node, &outputs, 0, need);
    need->lo[last - 1] += region->lo[last] / product.taps;
    need->hi[last - 1] -= product.inputs - lt_ceil_div(region->hi[last], product.taps);
}

/* Not with the largest tiles, and not along a stride. */
static bool choose_winograd(const lt_product *product, int algorithm, lt_winograd *winograd) {
    const lt_product_axis *x = &product->axis[product->axes - 1];
    return algorithm != LT_CONV_DIRECT && algorithm != LT_CONV_WINOGRAD_LARGE && product->axes > 1 && x->stride == 1 &&
           lt_conv_winograd(product, algorithm, winograd) && (winograd->y.points == 1 || x[-1].stride == 1);
}

static bool gradient_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost) {
    lt_product product;
    lt_winograd winograd;
    describe(node, &product);
    bool transforms = !machine->direct_sums && choose_winograd(&product, algorithm, &winograd);
    if (algorithm != LT_CONV_DIRECT && !transforms)
        return false;
    lt_filter_sums_cost(&product, transforms ? &winograd : NULL, machine, extent, cost);
    return true;
}

static lt_status gradient_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_product product;
    lt_winograd winograd;
    describe(call->node, &product);
    lt_filter_sums_run(&product, choose_winograd(&product, call->algorithm, &winograd) ? &winograd : NULL, call);
    return LT_OK;
}

static void describe_filter_gradient(const lt_node *node, lt_describer *to) {
    const lt_filter_gradient_attrs *attrs = node->attrs;
    lt_describe_geometry(&attrs->conv, attrs->taps, node->inputs[0]->shape.rank - 2, to);
}

/* Dense operands, and twice the filters, which have whole channels. */
static int64_t filter_gradient_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    const lt_filter_gradient_attrs *attrs = node->attrs;
    int last = region->rank - 1;
    int64_t taps = 1;
    for (int i = 0; i < last - 2; i++)
        taps *= attrs->taps[i];
    int64_t channels = lt_ceil_div(region->hi[last], taps) - region->lo[last] / taps;
    return lt_window_bytes(node, region, &attrs->conv, attrs->taps) +
           LT_FLOAT_BYTES * (lt_needed_elements(node, region, 1) + 2 * extent.dims[last - 1] * channels * taps);
}

const lt_replay lt_replay_filter_gradient = {describe_filter_gradient, filter_gradient_temporaries};

const lt_op lt_op_filter_gradient = {
    .kind = LT_OP_FILTER_GRADIENT,
    .name = "filter_gradient",
    .typing = LT_TYPES_WIDENED,
    .attrs_bytes = sizeof(lt_filter_gradient_attrs),
    .adds_in_place = true,
    .infer = gradient_infer,
    .needs = gradient_needs,
};

const lt_kernel lt_cpu_filter_gradient = {.algorithms = lt_conv_algorithms, .cost = gradient_cost, .run = gradient_run};

lt_node *lt_filter_gradient(lt_graph *graph, lt_node *input, lt_node *gradient, const lt_filter_gradient_attrs *attrs) {
    lt_node *sums = lt_graph_add(graph, &lt_op_filter_gradient, attrs, (lt_node *[]){input, gradient}, 2);
    if (!sums)
        return NULL;
    lt_shape weights = weights_shape(sums);
    return lt_reshape(graph, sums, &weights);
}
