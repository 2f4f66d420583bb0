#include "support/layers.h"

#include <math.h>

/* Large, so that a norm over a few nearly equal values does not magnify rounding errors. */
#define EPSILON 0.05

static lt_node *built(const network *net, lt_node *node) {
    if (!node)
        fail_msg("%s", net->graph->error.message);
    return node;
}

static unsigned spatial_axes(const lt_node *x) {
    return (1U << x->shape.rank) - 4;
}

lt_node *layer_input(network *net, const lt_shape *shape) {
    return built(
        net, lt_graph_input(net->graph, LT_F32, shape, (lt_port){.slot = net->slots++, .in_memory = net->in_memory}));
}

void layer_output(network *net, lt_node *x) {
    lt_graph_output(net->graph, built(net, x), (lt_port){.slot = net->slots++, .in_memory = net->in_memory});
}

lt_node *layer_weight(network *net, const lt_shape *shape, double lo, double hi) {
    if (!net->weights)
        return built(net, random_literal(net->graph, net->random, LT_F32, shape, lo, hi));
    float *values = LT_NEW(net->weights, float, lt_shape_elements(shape));
    assert_non_null(values);
    for (int64_t i = 0; i < lt_shape_elements(shape); i++)
        values[i] = (float)random_real(net->random, lo, hi);
    return built(net, lt_graph_weight(net->graph, LT_F32, shape, &(lt_storage){.memory = values}));
}

lt_node *layer_channel_weight(network *net, const lt_node *x, double lo, double hi) {
    lt_shape column = {x->shape.rank - 1, {x->shape.dims[1], 1, 1, 1}};
    return built(net, lt_reshape(net->graph, layer_weight(net, SHAPE(x->shape.dims[1]), lo, hi), &column));
}

static lt_node *mixing_weight(network *net, const lt_shape *shape, int64_t terms) {
    double bound = sqrt(3.0 / (double)terms);
    return layer_weight(net, shape, -bound, bound);
}

static lt_node *binary(network *net, lt_function function, lt_node *a, lt_node *b) {
    return built(net, lt_binary(net->graph, function, a, b));
}

lt_node *layer_with_scalar(network *net, lt_function function, lt_node *x, double value) {
    return binary(net, function, x, lt_scalar(net->graph, LT_F32, value));
}

lt_node *layer_relu(network *net, lt_node *x) {
    return layer_with_scalar(net, LT_FN_MAX, x, 0);
}

lt_node *layer_silu(network *net, lt_node *x) {
    return binary(net, LT_FN_MUL, x, lt_unary(net->graph, LT_FN_SIGMOID, x));
}

lt_node *layer_gelu(network *net, lt_node *x) {
    lt_node *error = lt_unary(net->graph, LT_FN_ERF, layer_with_scalar(net, LT_FN_DIV, x, sqrt(2)));
    return layer_with_scalar(net, LT_FN_MUL, binary(net, LT_FN_MUL, x, layer_with_scalar(net, LT_FN_ADD, error, 1)),
                             0.5);
}

lt_node *layer_channels_last(network *net, lt_node *x) {
    int order[LT_MAX_RANK] = {0};
    for (int axis = 1; axis < x->shape.rank; axis++)
        order[axis] = axis + 1 < x->shape.rank ? axis + 1 : 1;
    return built(net, lt_transpose(net->graph, x, order));
}

lt_node *layer_channels_first(network *net, lt_node *x) {
    int order[LT_MAX_RANK] = {0};
    for (int axis = 1; axis < x->shape.rank; axis++)
        order[axis] = axis > 1 ? axis - 1 : x->shape.rank - 1;
    return built(net, lt_transpose(net->graph, x, order));
}

conv_options same_conv(int64_t channels, int64_t taps, int64_t stride) {
    conv_options options = {.channels = channels, .attrs.groups = 1, .bias = true};
    for (int axis = 0; axis < LT_CONV_MAX_AXES; axis++) {
        options.taps[axis] = taps;
        options.attrs.stride[axis] = stride;
        options.attrs.dilation[axis] = 1;
        options.attrs.pad_before[axis] = (taps - 1) / 2;
        options.attrs.pad_after[axis] = taps / 2;
    }
    return options;
}

lt_node *layer_conv_with(network *net, lt_node *x, const conv_options *options) {
    lt_shape shape = {x->shape.rank, {options->channels, x->shape.dims[1] / options->attrs.groups}};
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = options->taps[axis - 2];
    lt_conv_spec spec = {.input = layer_channels_last(net, x), .attrs = options->attrs};
    spec.weights = mixing_weight(net, &shape, lt_shape_elements(&shape) / options->channels);
    spec.epilogue.bias = options->bias ? layer_weight(net, SHAPE(options->channels), -0.3, 0.3) : NULL;
    return layer_channels_first(net, built(net, lt_conv(net->graph, &spec)));
}

lt_node *layer_conv(network *net, lt_node *x, int64_t channels, int64_t taps) {
    conv_options options = same_conv(channels, taps, 1);
    return layer_conv_with(net, x, &options);
}

/* Splits the channels into a factor 2 for each spatial axis, which come first or last, and the rest. */
static lt_node *depth_to_space(network *net, lt_node *x, bool factors_first) {
    int axes = x->shape.rank - 2, channel = factors_first ? 1 + axes : 1, order[LT_MAX_RANK] = {0, channel};
    lt_shape split = {2 + 2 * axes, {x->shape.dims[0]}}, joined = x->shape;
    split.dims[channel] = joined.dims[1] = x->shape.dims[1] >> axes;
    for (int i = 0; i < axes; i++) {
        order[2 + 2 * i] = 2 + axes + i;
        order[3 + 2 * i] = (factors_first ? 1 : 2) + i;
        split.dims[order[2 + 2 * i]] = x->shape.dims[2 + i];
        split.dims[order[3 + 2 * i]] = 2;
        joined.dims[2 + i] *= 2;
    }
    return built(net,
                 lt_reshape(net->graph, lt_transpose(net->graph, lt_reshape(net->graph, x, &split), order), &joined));
}

lt_node *layer_pixel_shuffle(network *net, lt_node *x) {
    return depth_to_space(net, x, false);
}

lt_node *layer_transposed_conv(network *net, lt_node *x, int64_t channels, int64_t crop) {
    int rank = x->shape.rank, order[LT_MAX_RANK] = {0};
    lt_shape stored = {rank, {x->shape.dims[1], channels, 2, 2, 2}};
    lt_shape filters = {rank, {channels << (rank - 2), x->shape.dims[1], 1, 1, 1}};
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis + 2 : rank - 1 - axis;
    lt_conv_spec spec = {.input = layer_channels_last(net, x), .attrs = same_conv(0, 1, 1).attrs};
    lt_node *weights = mixing_weight(net, &stored, x->shape.dims[1]);
    spec.weights = lt_reshape(net->graph, lt_transpose(net->graph, weights, order), &filters);
    x = layer_channels_first(net, built(net, lt_conv(net->graph, &spec)));
    return layer_pad(net, depth_to_space(net, x, true), LT_BORDER_FILL, 0, -crop);
}

lt_node *layer_linear(network *net, lt_node *x, int64_t features) {
    int rank = x->shape.rank;
    int64_t depth = x->shape.dims[rank - 1];
    lt_shape shape = {rank, {1, 1, 1, 1, 1, 1, 1, 1}};
    shape.dims[rank - 2] = depth;
    shape.dims[rank - 1] = features;
    lt_node *weights = lt_transpose(net->graph, mixing_weight(net, SHAPE(features, depth), depth), ORDER(1, 0));
    lt_matmul_spec spec = {.left = x, .right = lt_reshape(net->graph, weights, &shape)};
    lt_node *bias = layer_weight(net, SHAPE(features), -0.3, 0.3);
    return binary(net, LT_FN_ADD, bias, lt_matmul(net->graph, &spec));
}

lt_node *layer_pad(network *net, lt_node *x, lt_border border, int64_t before, int64_t after) {
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    attrs.border = border;
    for (int axis = 2; axis < x->shape.rank; axis++)
        attrs.axes[axis] = (lt_slice_axis){x->shape.dims[axis] + before + after, -before, 1};
    return built(net, lt_slice(net->graph, x, &attrs));
}

lt_node *layer_pool(network *net, lt_node *x, lt_pooling pooling, int64_t taps, int64_t stride, int64_t pad) {
    lt_pool_attrs attrs = {.pooling = pooling};
    for (int axis = 2; axis < x->shape.rank; axis++)
        attrs.axes[axis] = (lt_window){taps, stride, 1, pad, pad, (x->shape.dims[axis] + 2 * pad - taps) / stride + 1};
    return built(net, lt_pool(net->graph, x, &attrs));
}

lt_node *layer_resize(network *net, lt_node *x, lt_filter filter, const lt_shape *like) {
    lt_resample_attrs attrs = {.filter = filter, .cubic_a = -0.75};
    for (int axis = 2; axis < x->shape.rank; axis++) {
        double from = (double)x->shape.dims[axis], to = (double)like->dims[axis];
        double start = filter == LT_NEAREST_FLOOR ? 0 : from - to;
        attrs.axes[axis] = (lt_resample_axis){like->dims[axis], 2 * from, start, 2 * to, 1};
    }
    return built(net, lt_resample(net->graph, x, &attrs));
}

lt_node *layer_global_mean(network *net, lt_node *x) {
    return built(net, lt_reduce(net->graph, LT_REDUCE_MEAN, x, spatial_axes(x)));
}

static lt_node *deviation(network *net, lt_node *variance) {
    return lt_unary(net->graph, LT_FN_SQRT, layer_with_scalar(net, LT_FN_ADD, variance, EPSILON));
}

lt_node *layer_batch_norm(network *net, lt_node *x) {
    lt_node *gain = layer_channel_weight(net, x, 0.7, 1.3), *bias = layer_channel_weight(net, x, -0.3, 0.3);
    lt_node *mean = layer_channel_weight(net, x, -0.3, 0.3), *variance = layer_channel_weight(net, x, 0.7, 1.3);
    lt_node *scale = binary(net, LT_FN_DIV, gain, deviation(net, variance));
    lt_node *shift = binary(net, LT_FN_SUB, bias, binary(net, LT_FN_MUL, mean, scale));
    return binary(net, LT_FN_ADD, binary(net, LT_FN_MUL, x, scale), shift);
}

lt_node *layer_normalise(network *net, lt_node *x, unsigned axes) {
    lt_node *centred = binary(net, LT_FN_SUB, x, lt_reduce(net->graph, LT_REDUCE_MEAN, x, axes));
    lt_node *spread = deviation(net, lt_reduce(net->graph, LT_REDUCE_VARIANCE, x, axes));
    return binary(net, LT_FN_MUL, centred, binary(net, LT_FN_DIV, lt_scalar(net->graph, LT_F32, 1), spread));
}

static lt_node *affine(network *net, lt_node *x) {
    x = binary(net, LT_FN_MUL, x, layer_channel_weight(net, x, 0.7, 1.3));
    return binary(net, LT_FN_ADD, x, layer_channel_weight(net, x, -0.3, 0.3));
}

lt_node *layer_instance_norm(network *net, lt_node *x) {
    return affine(net, layer_normalise(net, x, spatial_axes(x)));
}

lt_node *layer_group_norm(network *net, lt_node *x, int64_t groups) {
    int64_t samples = x->shape.dims[0];
    lt_node *grouped =
        lt_reshape(net->graph, x, SHAPE(samples, groups, lt_shape_elements(&x->shape) / samples / groups));
    return affine(net, built(net, lt_reshape(net->graph, layer_normalise(net, grouped, 1U << 2), &x->shape)));
}

lt_node *layer_softmax(network *net, lt_node *x, int axis) {
    lt_node *shifted = binary(net, LT_FN_SUB, x, lt_exponent_shift(net->graph, x, 1U << axis));
    lt_node *powers = lt_unary(net->graph, LT_FN_EXP, shifted);
    return binary(net, LT_FN_DIV, powers, lt_reduce(net->graph, LT_REDUCE_SUM, powers, 1U << axis));
}

lt_node *layer_squeeze_excite(network *net, lt_node *x) {
    lt_node *squeezed = layer_relu(net, layer_conv(net, layer_global_mean(net, x), 3, 1));
    lt_node *gate = lt_unary(net->graph, LT_FN_SIGMOID, layer_conv(net, squeezed, x->shape.dims[1], 1));
    return binary(net, LT_FN_MUL, x, gate);
}

lt_node *layer_channel_shuffle(network *net, lt_node *x, int64_t groups) {
    lt_shape split = {x->shape.rank + 1, {x->shape.dims[0], groups, x->shape.dims[1] / groups}};
    for (int axis = 2; axis < x->shape.rank; axis++)
        split.dims[axis + 1] = x->shape.dims[axis];
    lt_node *swapped = lt_transpose(net->graph, lt_reshape(net->graph, x, &split), ORDER(0, 2, 1, 3, 4, 5));
    return built(net, lt_reshape(net->graph, swapped, &x->shape));
}

lt_node *layer_convnext(network *net, lt_node *x) {
    int64_t channels = x->shape.dims[1];
    conv_options depthwise = same_conv(channels, 3, 1);
    depthwise.attrs.groups = channels;
    lt_node *y = layer_channels_last(net, layer_conv_with(net, x, &depthwise));
    y = layer_normalise(net, y, 1U << (y->shape.rank - 1));
    y = layer_linear(net, layer_gelu(net, layer_linear(net, y, 2 * channels)), channels);
    y = binary(net, LT_FN_MUL, layer_weight(net, SHAPE(channels), 0.2, 0.6), y);
    return binary(net, LT_FN_ADD, x, layer_channels_first(net, y));
}

lt_node *layer_attention(network *net, lt_node *x) {
    lt_graph *graph = net->graph;
    int64_t samples = x->shape.dims[0], channels = x->shape.dims[1];
    lt_node *flat = lt_reshape(graph, x, SHAPE(samples, channels, lt_shape_elements(&x->shape) / samples / channels));
    lt_node *tokens = built(net, lt_transpose(graph, flat, ORDER(0, 2, 1)));
    lt_node *queries = layer_with_scalar(net, LT_FN_MUL, layer_linear(net, tokens, 4), 0.25);
    lt_node *keys = lt_transpose(graph, layer_linear(net, tokens, 4), ORDER(0, 2, 1));
    lt_node *scores = layer_softmax(net, lt_matmul(graph, &(lt_matmul_spec){.left = queries, .right = keys}), 2);
    lt_node *mixed = lt_matmul(graph, &(lt_matmul_spec){.left = scores, .right = tokens});
    return binary(net, LT_FN_ADD, x, lt_reshape(graph, lt_transpose(graph, mixed, ORDER(0, 2, 1)), &x->shape));
}
