#include "ops/conv.h"

#include "backends/script/sizes.h"
#include "ops/conv_pack.h"
#include "ops/depthwise.h"
#include "ops/direct.h"
#include "ops/double_product.h"
#include "ops/product_grad.h"

/* For 3x3, the Winograd algorithms do 4, 2.25, 2 and 4.5 times fewer multiplications than the direct one, and their
 * weights are 4, 1.8, 2 and 5.3 times as large. The third works a row at a time, and serves one-dimensional filters.
 * Tiles of 6x6 would round several times worse. */
const char *const lt_conv_algorithms[LT_CONV_ALGORITHMS + 1] = {
    [LT_CONV_DIRECT] = "direct",
    [LT_CONV_WINOGRAD] = "winograd4x4",
    [LT_CONV_WINOGRAD_SMALL] = "winograd2x2",
    [LT_CONV_WINOGRAD_ROWS] = "winograd1x4",
    [LT_CONV_WINOGRAD_LARGE] = "winograd4x6",
};

/* The node's own attributes are its epilogue. The rest are those of its packing node. */
static void describe(const lt_node *node, lt_product *product) {
    lt_conv_describe(node->inputs[1], product);
    lt_product_attach(product, node);
}

static lt_status conv_infer(lt_node *node, lt_error *error) {
    lt_conv_spec spec = lt_conv_spec_of(node);
    node->dtype = LT_F32;
    if (!lt_dtype_widens(spec.input->dtype))
        return lt_fail(error, LT_ERROR_DATA, "weights of float32 do not fit an input of %s",
                       lt_dtype_text(spec.input->dtype));
    LT_TRY(lt_conv_output_shape(&spec.attrs, &spec.input->shape, &spec.weights->shape, &node->shape, error));
    return lt_epilogue_check(node, node->attrs, error);
}

static void conv_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    describe(node, &product);
    lt_product_needs(&product, node, region, input, need);
}

static bool conv_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    lt_product product;
    lt_winograd winograd;
    describe(node, &product);
    bool direct_sums = machine->direct_sums || ((const lt_conv_attrs *)node->inputs[1]->attrs)->direct_sums;
    if (algorithm == LT_CONV_DIRECT)
        (product.depthwise ? lt_depthwise_cost : lt_direct_cost)(&product, machine, extent, cost);
    else if (!direct_sums && lt_conv_winograd(&product, algorithm, &winograd))
        lt_winograd_cost(&winograd, machine, extent, cost);
    else
        return false;
    cost->seconds += lt_epilogue_seconds(product.epilogue, machine, extent);
    return true;
}

static lt_status conv_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_product product;
    lt_winograd winograd;
    describe(call->node, &product);
    if (call->algorithm != LT_CONV_DIRECT && lt_conv_winograd(&product, call->algorithm, &winograd))
        lt_winograd_run(&winograd, call);
    else
        (product.depthwise ? lt_depthwise_run : lt_direct_run)(&product, call);
    return LT_OK;
}

/* Groups need a dense copy of their weights, and their results are joined. */
static int64_t conv_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    lt_conv_spec spec = lt_conv_spec_of(node);
    const lt_shape *weights = &spec.weights->shape;
    int64_t bytes = lt_window_bytes(node, region, &spec.attrs, weights->dims + 2);
    if (spec.attrs.groups > 1)
        bytes += LT_FLOAT_BYTES * (lt_result_elements(node, region) +
                                   extent.dims[region->rank - 1] * (lt_shape_elements(weights) / weights->dims[0]));
    return lt_max(bytes, lt_epilogue_temporaries(node, region));
}

const lt_replay lt_replay_conv = {lt_describe_epilogue, conv_temporaries};

const lt_op lt_op_conv = {
    .kind = LT_OP_CONV,
    .name = "conv",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_epilogue_attrs),
    .infer = conv_infer,
    .needs = conv_needs,
    .grad = lt_conv_grad,
};

const lt_kernel lt_cpu_conv = {.algorithms = lt_conv_algorithms, .cost = conv_cost, .run = conv_run};

lt_node *lt_conv(lt_graph *graph, const lt_conv_spec *spec) {
    if (spec->input && spec->input->dtype == LT_F64)
        return lt_double_conv(graph, spec);
    lt_node *inputs[4] = {spec->input, lt_graph_add(graph, &lt_op_pack_filters, &spec->attrs, &spec->weights, 1)};
    lt_epilogue_attrs attrs = {0};
    int count = lt_epilogue_attach(&spec->epilogue, &attrs, inputs);
    return lt_graph_add(graph, &lt_op_conv, &attrs, inputs, count);
}

lt_conv_spec lt_conv_spec_of(const lt_node *node) {
    const lt_node *pack = node->inputs[1];
    return (lt_conv_spec){.input = node->inputs[0],
                          .weights = pack->inputs[0],
                          .attrs = *(const lt_conv_attrs *)pack->attrs,
                          .epilogue = lt_epilogue_of(node, node->attrs)};
}
