/* What convolutions and matrix products tell a replayer. It fills the panels of packed weights in its own way. */
#include "ops/conv_pack.h"
#include "ops/filter_gradient.h"
#include "ops/matmul.h"
#include "ops/replay.h"

#define FLOAT ((int64_t)sizeof(float))

static int64_t length_of(const lt_region *region, int axis) {
    return region->hi[axis] - region->lo[axis];
}

/* ---- Epilogues ---- */

static void describe_epilogue(const lt_node *node, lt_describer *to) {
    const lt_epilogue_attrs *attrs = node->attrs;
    const lt_activation *activation = &attrs->activation;
    if (activation->function)
        to->word(to, "function", lt_function_name(activation->function));
    if (activation->leaky)
        lt_describe_real(to, "slope", activation->slope);
    if (activation->clamped) {
        lt_describe_real(to, "limits", activation->low);
        lt_describe_real(to, "limits", activation->high);
    }
}

static int64_t epilogue_temporaries(const lt_node *node, const lt_region *region) {
    return ((const lt_epilogue_attrs *)node->attrs)->activation.function ? FLOAT * lt_result_elements(node, region) : 0;
}

/* ---- Convolutions ---- */

static void describe_geometry(const lt_conv_attrs *attrs, const int64_t *taps, int axes, lt_describer *to) {
    lt_describe_integer(to, "groups", attrs->groups);
    to->numbers(to, "taps", LT_I64, taps, axes);
    to->numbers(to, "strides", LT_I64, attrs->stride, axes);
    to->numbers(to, "dilations", LT_I64, attrs->dilation, axes);
    to->numbers(to, "pads", LT_I64, attrs->pad_before, axes);
}

/* A dense copy of the input under a region's windows, with its padding. */
static int64_t window_bytes(const lt_node *node, const lt_region *region, const lt_conv_attrs *attrs,
                            const int64_t *taps) {
    lt_region need;
    node->op->needs(node, region, 0, &need);
    int64_t elements = length_of(region, 0) * length_of(&need, need.rank - 1);
    for (int i = 0; i < need.rank - 2; i++)
        elements *= (length_of(region, i + 1) - 1) * attrs->stride[i] + (taps[i] - 1) * attrs->dilation[i] + 1;
    return FLOAT * elements;
}

static void describe_pack(const lt_node *node, lt_describer *to) {
    const lt_shape *weights = &node->inputs[0]->shape;
    lt_product product;
    lt_conv_describe(node, &product);
    describe_geometry(node->attrs, weights->dims + 2, weights->rank - 2, to);
    lt_describe_integer(to, "series", lt_product_series(&product));
    lt_describe_integer(to, "block", LT_PANEL);
    to->numbers(to, "block", LT_I64, weights->dims + 2, weights->rank - 2);
    lt_describe_integer(to, "block", weights->dims[1]);
}

/* Groups need a dense copy of their weights, and their results are joined. */
static int64_t conv_temporaries(const lt_node *node, const lt_region *region) {
    lt_conv_spec spec = lt_conv_spec_of(node);
    const lt_shape *weights = &spec.weights->shape;
    int64_t bytes = window_bytes(node, region, &spec.attrs, weights->dims + 2);
    if (spec.attrs.groups > 1)
        bytes += FLOAT * (lt_result_elements(node, region) +
                          length_of(region, region->rank - 1) * (lt_shape_elements(weights) / weights->dims[0]));
    return lt_max(bytes, epilogue_temporaries(node, region));
}

static void describe_filter_gradient(const lt_node *node, lt_describer *to) {
    const lt_filter_gradient_attrs *attrs = node->attrs;
    describe_geometry(&attrs->conv, attrs->taps, node->inputs[0]->shape.rank - 2, to);
}

/* Dense operands, and twice the filters, which have whole channels. */
static int64_t filter_gradient_temporaries(const lt_node *node, const lt_region *region) {
    const lt_filter_gradient_attrs *attrs = node->attrs;
    int last = region->rank - 1;
    int64_t taps = 1;
    for (int i = 0; i < last - 2; i++)
        taps *= attrs->taps[i];
    int64_t channels = lt_ceil_div(region->hi[last], taps) - region->lo[last] / taps;
    return window_bytes(node, region, &attrs->conv, attrs->taps) +
           FLOAT * (lt_needed_elements(node, region, 1) + 2 * length_of(region, last - 1) * channels * taps);
}

const lt_replay lt_replay_pack_filters = {describe_pack, NULL};
const lt_replay lt_replay_conv = {describe_epilogue, conv_temporaries};
const lt_replay lt_replay_filter_gradient = {describe_filter_gradient, filter_gradient_temporaries};

/* ---- Matrix products ---- */

/* Dense copies of the operands, broadcast over the batch; of the right one only if it has a batch of its own. */
static int64_t matmul_temporaries(const lt_node *node, const lt_region *region) {
    int last = region->rank - 1;
    int64_t batch = 1, right_batch = 1, depth = node->inputs[0]->shape.dims[last];
    for (int axis = 0; axis < last - 1; axis++) {
        batch *= length_of(region, axis);
        right_batch *= lt_min(length_of(region, axis), node->inputs[1]->shape.dims[axis]);
    }
    int64_t vectors = batch * (length_of(region, last - 1) + (right_batch > 1 ? length_of(region, last) : 0));
    return lt_max(FLOAT * vectors * depth, epilogue_temporaries(node, region));
}

const lt_replay lt_replay_matmul = {describe_epilogue, matmul_temporaries};
