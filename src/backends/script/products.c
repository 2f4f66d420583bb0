#include "backends/script/products.h"

#include "backends/script/sizes.h"
#include "ops/conv/filter_gradient.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/function.h"
#include "ops/matmul/matmul.h"

/* ---- Types ---- */

bool lt_replay_multiplies(const lt_node *node) {
    return node->op == &lt_op_conv || node->op == &lt_op_matmul || node->op == &lt_op_filter_gradient;
}

lt_dtype lt_replay_factor_type(const lt_node *node) {
    lt_dtype type = node->op == &lt_op_filter_gradient ? node->precision : node->inputs[1]->dtype;
    return lt_dtype_is_half(type) ? type : LT_F32;
}

static int64_t factor_bytes(const lt_node *node) {
    return lt_dtype_bytes(lt_replay_factor_type(node));
}

/* ---- The epilogue ---- */

static void describe_epilogue(const lt_node *node, lt_describer *to) {
    to->word(to, "factors", lt_dtype_text(lt_replay_factor_type(node)));
    const lt_epilogue_attrs *attrs = node->attrs;
    const lt_activation *activation = &attrs->activation;
    if (activation->function)
        to->word(to, "function", lt_function_name(activation->function));
    if (activation->rescaled) {
        lt_describe_real(to, "gain", activation->gain);
        lt_describe_real(to, "offset", activation->offset);
    }
    if (activation->leaky)
        lt_describe_real(to, "slope", activation->slope);
    if (activation->clamped) {
        lt_describe_real(to, "limits", activation->low);
        lt_describe_real(to, "limits", activation->high);
    }
}

/* The replayer converts the sums to the result's type, and applies a function out of place. */
static int64_t epilogue_temporaries(const lt_node *node, const lt_region *region) {
    bool has_function = ((const lt_epilogue_attrs *)node->attrs)->activation.function;
    return lt_result_elements(node, region) * ((has_function ? LT_FLOAT_BYTES : 0) +
                                               (node->dtype == lt_replay_factor_type(node) ? 0 : factor_bytes(node)));
}

/* ---- Convolutions ---- */

static void describe_geometry(const lt_conv_attrs *attrs, const int64_t *taps, int axes, lt_describer *to) {
    lt_describe_integer(to, "groups", attrs->groups);
    to->numbers(to, "taps", LT_I64, taps, axes);
    to->numbers(to, "strides", LT_I64, attrs->stride, axes);
    to->numbers(to, "dilations", LT_I64, attrs->dilation, axes);
    to->numbers(to, "pads", LT_I64, attrs->pad_before, axes);
}

/* The elements of the replayer's dense, padded copy of the input under a region's windows. */
static int64_t window_elements(const lt_node *node, const lt_region *region, const lt_conv_attrs *attrs,
                               const int64_t *taps) {
    lt_shape extent = lt_region_extent(region);
    lt_region need;
    node->op->needs(node, region, 0, &need);
    int64_t elements = extent.dims[0] * lt_region_extent(&need).dims[need.rank - 1];
    for (int i = 0; i < need.rank - 2; i++)
        elements *= (extent.dims[i + 1] - 1) * attrs->stride[i] + (taps[i] - 1) * attrs->dilation[i] + 1;
    return elements;
}

static void describe_pack_filters(const lt_node *node, lt_describer *to) {
    const lt_shape *weights = &node->inputs[0]->shape;
    lt_product product;
    lt_pack_filters_product(node, &product);
    lt_describe_integer(to, "series", lt_product_series(&product));
    lt_describe_integer(to, "block", LT_PACKED_COLUMNS);
    to->numbers(to, "block", LT_I64, weights->dims + 2, weights->rank - 2);
    lt_describe_integer(to, "block", weights->dims[1]);
}

const lt_replay lt_replay_pack_filters = {describe_pack_filters, NULL};

static void describe_conv(const lt_node *node, lt_describer *to) {
    lt_conv_spec spec = lt_conv_spec_of(node);
    describe_geometry(&spec.attrs, spec.weights->shape.dims + 2, node->shape.rank - 2, to);
    describe_epilogue(node, to);
}

/* With groups, the replayer also copies the weights densely, and concatenates the groups' results. */
static int64_t conv_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    lt_conv_spec spec = lt_conv_spec_of(node);
    const lt_shape *weights = &spec.weights->shape;
    int64_t bytes = factor_bytes(node) * window_elements(node, region, &spec.attrs, weights->dims + 2);
    if (spec.attrs.groups > 1)
        bytes += factor_bytes(node) * (lt_result_elements(node, region) +
                                       extent.dims[region->rank - 1] * (lt_shape_elements(weights) / weights->dims[0]));
    return lt_max(bytes, epilogue_temporaries(node, region));
}

const lt_replay lt_replay_conv = {describe_conv, conv_temporaries};

static void describe_filter_gradient(const lt_node *node, lt_describer *to) {
    const lt_filter_gradient_attrs *attrs = node->attrs;
    describe_geometry(&attrs->conv, attrs->taps, node->inputs[0]->shape.rank - 2, to);
    to->word(to, "factors", lt_dtype_text(lt_replay_factor_type(node)));
}

/* The replayer holds dense copies of both operands, and two of the result, rounded out to whole input channels. */
static int64_t filter_gradient_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    const lt_filter_gradient_attrs *attrs = node->attrs;
    int last = region->rank - 1;
    int64_t taps = 1;
    for (int i = 0; i < last - 2; i++)
        taps *= attrs->taps[i];
    int64_t channels = lt_ceil_div(region->hi[last], taps) - region->lo[last] / taps;
    return factor_bytes(node) * (window_elements(node, region, &attrs->conv, attrs->taps) +
                                 lt_needed_elements(node, region, 1) + 2 * extent.dims[last - 1] * channels * taps);
}

const lt_replay lt_replay_filter_gradient = {describe_filter_gradient, filter_gradient_temporaries};

static void describe_double_conv(const lt_node *node, lt_describer *to) {
    describe_geometry(node->attrs, node->inputs[1]->shape.dims + 1, node->shape.rank - 2, to);
}

/* The replayer holds dense operands, the im2col matrix that PyTorch builds for float64, and the groups' results. */
static int64_t double_conv_temporaries(const lt_node *node, const lt_region *region) {
    const lt_shape *weights = &node->inputs[1]->shape;
    lt_shape extent = lt_region_extent(region);
    int64_t window = window_elements(node, region, node->attrs, weights->dims + 1);
    int64_t unfolded =
        lt_elements_between(&extent, 0, extent.rank - 1) * lt_elements_between(weights, 1, weights->rank);
    return LT_WIDE_BYTES *
           (2 * window + unfolded + lt_needed_elements(node, region, 1) + lt_result_elements(node, region));
}

const lt_replay lt_replay_double_conv = {describe_double_conv, double_conv_temporaries};

/* ---- Matrix products ---- */

static void describe_pack_matrix(const lt_node *node, lt_describer *to) {
    lt_describe_integer(to, "transposed", lt_packs_transposed(node));
    to->numbers(to, "block", LT_I64, (int64_t[]){LT_PACKED_COLUMNS, lt_matrix_depth(node)}, 2);
}

const lt_replay lt_replay_pack_matrix = {describe_pack_matrix, NULL};

/* The replayer copies the left operand densely, broadcast over the batch. It does the same with the right operand if
 * that has a batch of its own. */
static int64_t matmul_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    int last = region->rank - 1;
    int64_t batch = 1, right_batch = 1, depth = node->inputs[0]->shape.dims[last];
    for (int axis = 0; axis < last - 1; axis++) {
        batch *= extent.dims[axis];
        right_batch *= lt_min(extent.dims[axis], node->inputs[1]->shape.dims[axis]);
    }
    int64_t vectors = batch * (extent.dims[last - 1] + (right_batch > 1 ? extent.dims[last] : 0));
    return lt_max(factor_bytes(node) * vectors * depth, epilogue_temporaries(node, region));
}

const lt_replay lt_replay_matmul = {describe_epilogue, matmul_temporaries};

/* The replayer copies both operands densely, broadcast over the batch. */
static int64_t double_matmul_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    int last = extent.rank - 1;
    int64_t vectors = lt_elements_between(&extent, 0, last - 1) * (extent.dims[last - 1] + extent.dims[last]);
    return LT_WIDE_BYTES * vectors * node->inputs[0]->shape.dims[last];
}

const lt_replay lt_replay_double_matmul = {NULL, double_matmul_temporaries};
