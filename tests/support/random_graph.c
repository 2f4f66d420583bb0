#include "support/random_graph.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/recurrent/recurrent.h"
#include "support/layers.h"

#define MAX_CHANNELS 12
#define MAX_EARLIER 8
#define MAX_TOKENS 64

typedef struct maker {
    network net;
    int64_t pixels;
    lt_node *earlier[MAX_EARLIER]; /* Candidates for skip connections and for further outputs. */
    int earlier_count;
} maker;

typedef lt_node *(*block)(maker *m, lt_node *x);

static int64_t pick(maker *m, int64_t lo, int64_t hi) {
    return random_int(m->net.random, lo, hi);
}

static bool chance(maker *m, double probability) {
    return random_chance(m->net.random, probability);
}

static int64_t channels_of(const lt_node *x) {
    return x->shape.dims[1];
}

static int64_t pixels_of(const lt_node *x) {
    return lt_shape_elements(&x->shape) / x->shape.dims[0] / channels_of(x);
}

static int64_t shortest_side(const lt_node *x) {
    int64_t side = INT64_MAX;
    for (int axis = 2; axis < x->shape.rank; axis++)
        side = lt_min(side, x->shape.dims[axis]);
    return side;
}

static bool may_shrink(const maker *m, const lt_node *x) {
    return shortest_side(x) >= 2 && 4 * pixels_of(x) >= m->pixels;
}

static bool may_double(const maker *m, const lt_node *x) {
    return pixels_of(x) << (x->shape.rank - 2) <= 4 * m->pixels;
}

static int64_t pick_channels(maker *m) {
    return pick(m, 1, MAX_CHANNELS);
}

static int64_t pick_divisor(maker *m, int64_t number) {
    int64_t divisor = pick(m, 1, number);
    while (number % divisor != 0)
        divisor--;
    return divisor;
}

static lt_node *pick_earlier(maker *m) {
    return m->earlier[pick(m, 0, m->earlier_count - 1)];
}

static void remember(maker *m, lt_node *x) {
    m->earlier[m->earlier_count < MAX_EARLIER ? m->earlier_count++ : pick(m, 0, MAX_EARLIER - 1)] = x;
}

static lt_node *activation(maker *m, lt_node *x) {
    network *net = &m->net;
    switch (pick(m, 0, 8)) {
    case 0:
    case 1:
        return layer_relu(net, x);
    case 2:
        return layer_with_scalar(net, LT_FN_LEAKY, x, 0.2);
    case 3:
        return layer_with_scalar(net, LT_FN_MIN, layer_with_scalar(net, LT_FN_MAX, x, -0.5), 1.5);
    case 4:
        return lt_binary(net->graph, LT_FN_LEAKY, x, layer_channel_weight(net, x, 0.1, 0.4));
    case 5:
        return layer_silu(net, x);
    case 6:
        return chance(m, 0.5) ? layer_gelu(net, x) : lt_unary(net->graph, LT_FN_TANH, x);
    default:
        return x;
    }
}

static lt_node *convolution(maker *m, lt_node *x) {
    conv_options options = {.attrs.groups = chance(m, 0.3) ? pick_divisor(m, channels_of(x)) : 1};
    options.channels = lt_round_up(pick_channels(m), options.attrs.groups);
    options.bias = chance(m, 0.6);
    if (chance(m, 0.25)) {
        int64_t most = lt_min(2, shortest_side(x) - 1), before = pick(m, 0, most), after = pick(m, 0, most);
        x = layer_pad(&m->net, x, (lt_border)pick(m, LT_BORDER_FILL, LT_BORDER_WRAP), before, after);
    }
    bool strided = may_shrink(m, x) && chance(m, 0.3);
    for (int axis = 0; axis < x->shape.rank - 2; axis++) {
        options.taps[axis] = chance(m, 0.5) ? 3 : pick(m, 1, x->shape.rank == 5 ? 3 : 5);
        options.attrs.stride[axis] = strided ? pick(m, 1, 3) : 1;
        options.attrs.dilation[axis] = chance(m, 0.25) ? pick(m, 2, 4) : 1;
        int64_t reach = (options.taps[axis] - 1) * options.attrs.dilation[axis];
        int64_t padding = x->shape.dims[axis + 2] > 2 * reach && chance(m, 0.3) ? pick(m, 0, reach) : reach;
        options.attrs.pad_before[axis] = chance(m, 0.7) ? padding / 2 : pick(m, 0, padding);
        options.attrs.pad_after[axis] = padding - options.attrs.pad_before[axis];
    }
    x = layer_conv_with(&m->net, x, &options);
    return activation(m, chance(m, 0.4) ? layer_batch_norm(&m->net, x) : x);
}

static lt_node *norm(maker *m, lt_node *x) {
    int64_t kind = pick(m, 0, 4);
    x = kind <= 1   ? layer_instance_norm(&m->net, x)
        : kind <= 3 ? layer_group_norm(&m->net, x, pick_divisor(m, channels_of(x)))
                    : layer_normalise(&m->net, x, 1U << 1);
    return activation(m, x);
}

static lt_node *pooling(maker *m, lt_node *x) {
    lt_pooling kind = (lt_pooling[]){LT_POOL_MAX, LT_POOL_MEAN, LT_POOL_MEAN_PADDED}[pick(m, 0, 2)];
    if (may_shrink(m, x) && chance(m, 0.5))
        return layer_pool(&m->net, x, kind, 2, 2, 0);
    return layer_pool(&m->net, x, kind, 3, may_shrink(m, x) ? pick(m, 1, 2) : 1, 1);
}

static lt_node *resized(maker *m, lt_node *x, const lt_shape *like) {
    lt_filter filter = (lt_filter[]){LT_NEAREST_FLOOR, LT_LINEAR, LT_LINEAR, LT_CUBIC}[pick(m, 0, 3)];
    lt_shape shape = *like;
    shape.dims[1] = channels_of(x);
    if (pixels_of(x) == 1 && chance(m, 0.5))
        return lt_broadcast(m->net.graph, x, &shape);
    return layer_resize(&m->net, x, filter, &shape);
}

/* Adds `other` to `x` or concatenates the two, after giving `other` a shape that fits. */
static lt_node *joined(maker *m, lt_node *x, lt_node *other) {
    bool same_size = true;
    for (int axis = 2; axis < x->shape.rank; axis++)
        same_size &= x->shape.dims[axis] == other->shape.dims[axis];
    other = same_size ? other : resized(m, other, &x->shape);
    if (channels_of(x) + channels_of(other) <= 2 * MAX_CHANNELS && chance(m, 0.5))
        return lt_concat(m->net.graph, (lt_node *[]){other, x}, 2, 1);
    if (channels_of(other) != channels_of(x))
        other = layer_conv(&m->net, other, channels_of(x), 1);
    return activation(m, lt_binary(m->net.graph, LT_FN_ADD, x, other));
}

static lt_node *residual(maker *m, lt_node *x) {
    lt_node *body = layer_conv(&m->net, x, pick_channels(m), 3);
    body = chance(m, 0.25) ? norm(m, body) : activation(m, body);
    body = layer_conv(&m->net, body, channels_of(x), 3);
    body = chance(m, 0.5) ? layer_batch_norm(&m->net, body) : layer_with_scalar(&m->net, LT_FN_MUL, body, 0.5);
    body = chance(m, 0.25) ? layer_squeeze_excite(&m->net, body) : body;
    return activation(m, lt_binary(m->net.graph, LT_FN_ADD, body, x));
}

static lt_node *branches(maker *m, lt_node *x) {
    lt_node *all = convolution(m, x);
    for (int64_t more = pick(m, 1, 2); more > 0; more--)
        all = joined(m, all, chance(m, 0.3) ? layer_global_mean(&m->net, x) : convolution(m, x));
    return all;
}

static lt_node *upsampling(maker *m, lt_node *x) {
    if (!may_double(m, x))
        return pooling(m, x);
    int64_t channels = pick(m, 1, 3);
    if (chance(m, 0.5))
        return activation(m, layer_transposed_conv(&m->net, x, channels, pick(m, 0, 1)));
    return layer_pixel_shuffle(&m->net, layer_conv(&m->net, x, channels << (x->shape.rank - 2), 1));
}

static lt_node *u_net(maker *m, lt_node *x) {
    lt_node *coarse = convolution(m, pooling(m, x));
    return joined(m, x, chance(m, 0.3) ? upsampling(m, coarse) : coarse);
}

static lt_node *long_skip(maker *m, lt_node *x) {
    return joined(m, x, pick_earlier(m));
}

/* Splits the channels into two halves, and gates one with the other. */
static lt_node *gate(maker *m, lt_node *x) {
    int64_t half = pick(m, 1, MAX_CHANNELS / 2);
    x = layer_conv(&m->net, x, 2 * half, 2);
    lt_slice_attrs part = lt_slice_whole(&x->shape);
    part.axes[1].size = half;
    lt_node *signal = lt_slice(m->net.graph, x, &part);
    part.axes[1].start = half;
    lt_node *opening = lt_unary(m->net.graph, LT_FN_SIGMOID, lt_slice(m->net.graph, x, &part));
    return lt_binary(m->net.graph, LT_FN_MUL, signal, opening);
}

/* Flips a spatial axis, or swaps it with the last. */
static lt_node *reorientation(maker *m, lt_node *x) {
    int last = x->shape.rank - 1, axis = (int)pick(m, 2, last), order[] = {0, 1, 2, 3, 4};
    lt_slice_attrs flip = lt_slice_whole(&x->shape);
    flip.axes[axis] = (lt_slice_axis){x->shape.dims[axis], x->shape.dims[axis] - 1, -1};
    order[axis] = last;
    order[last] = axis;
    return axis == last || chance(m, 0.5) ? lt_slice(m->net.graph, x, &flip) : lt_transpose(m->net.graph, x, order);
}

/* A recurrent layer along one spatial axis, for which the others count as samples. Its final state may join in. */
static lt_node *recurrence(maker *m, lt_node *x) {
    lt_graph *graph = m->net.graph;
    int last = x->shape.rank - 1, axis = (int)pick(m, 1, last - 1);
    lt_recurrent_spec spec = lt_usual_recurrent_spec((lt_cell)pick(m, LT_CELL_RNN, LT_CELL_LSTM));
    int64_t units = pick(m, 1, MAX_CHANNELS / 2), gates = lt_gate_count(spec.cell) * units;
    x = lt_move_axis(graph, layer_channels_last(&m->net, x), axis, last - 1);
    spec.reverse = chance(m, 0.5);
    spec.input = layer_linear(&m->net, lt_merge_axes(graph, x, 0, last - 1), gates);
    spec.weights = layer_weight(&m->net, SHAPE(gates, units), -0.3, 0.3);
    lt_node *y = lt_recurrent(graph, &spec);
    if (chance(m, 0.3))
        y = lt_binary(graph, LT_FN_SUB, y, lt_affine(graph, lt_final_state(graph, y), 0.5, 0));
    y = lt_regroup(graph, y, 0, 1, last - 1, x->shape.dims);
    return layer_channels_first(&m->net, lt_move_axis(graph, y, last - 1, axis));
}

static lt_node *running_sum(maker *m, lt_node *x) {
    int axis = (int)pick(m, 0, x->shape.rank - 1);
    return lt_affine(m->net.graph, lt_cumulative_sum(m->net.graph, x, axis), 1 / (double)x->shape.dims[axis], 0);
}

/* The choice leaves the generator alone, so that a network without a scan does not depend on how often scans come. */
static lt_node *maybe_scan(maker *m, lt_node *x) {
    int64_t choice = random_int(&(rng){~m->net.random->state}, 0, 23);
    return choice < 2 ? recurrence(m, x) : choice == 2 ? running_sum(m, x) : x;
}

static lt_node *rare_block(maker *m, lt_node *x) {
    switch (pick(m, 0, 6)) {
    case 0:
        return layer_squeeze_excite(&m->net, x);
    case 1:
        return layer_softmax(&m->net, x, (int)pick(m, 1, x->shape.rank - 1));
    case 2:
        return layer_channel_shuffle(&m->net, x, pick_divisor(m, channels_of(x)));
    case 3:
        return layer_convnext(&m->net, x);
    case 4:
        return pixels_of(x) <= MAX_TOKENS ? layer_attention(&m->net, x) : pooling(m, x);
    case 5:
        return gate(m, x);
    default:
        return reorientation(m, x);
    }
}

static lt_node *head(maker *m, lt_node *x) {
    if (chance(m, 0.7))
        return x;
    x = chance(m, 0.5) ? layer_global_mean(&m->net, x) : x;
    lt_node *flat = lt_reshape(m->net.graph, x, SHAPE(x->shape.dims[0], channels_of(x) * pixels_of(x)));
    lt_node *scores = layer_linear(&m->net, flat, pick_channels(m));
    return chance(m, 0.3) ? layer_softmax(&m->net, scores, 1) : scores;
}

static random_inputs make_inputs(maker *m) {
    random_inputs inputs = {.count = chance(m, 0.7) ? 1 : (int)pick(m, 2, RANDOM_GRAPH_MAX_INPUTS)};
    int axes = chance(m, 0.5) ? 2 : (int)pick(m, 1, 3);
    lt_shape shape = {2 + axes, {chance(m, 0.6) ? 1 : pick(m, 2, 3)}};
    double side = pow((double)m->pixels, 1.0 / axes);
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = lt_max(1, llround(side * random_real(m->net.random, 0.6, 1.4)));
    for (int i = 0; i < inputs.count; i++) {
        shape.dims[1] = pick(m, 1, 5);
        inputs.shapes[i] = shape;
        remember(m, layer_input(&m->net, &shape));
    }
    return inputs;
}

random_inputs random_graph(lt_graph *graph, rng *random, random_graph_options options) {
    static const block blocks[] = {convolution, convolution, convolution, norm,       norm,  pooling,
                                   residual,    residual,    branches,    upsampling, u_net, u_net,
                                   long_skip,   rare_block,  rare_block,  rare_block};
    maker m = {.net = {graph, random, options.weights, options.in_memory, 0}, .pixels = options.pixels};
    graph->layer = 0;
    random_inputs inputs = make_inputs(&m);
    lt_node *x = m.earlier[0], *others[RANDOM_GRAPH_MAX_INPUTS] = {NULL, m.earlier[1], m.earlier[2]};
    for (int i = 0; i < options.blocks || i < inputs.count; i++) {
        graph->layer = i;
        x = maybe_scan(&m, blocks[pick(&m, 0, LT_COUNT(blocks) - 1)](&m, x));
        if (i > 0 && i < inputs.count)
            x = joined(&m, x, chance(&m, 0.5) ? convolution(&m, others[i]) : others[i]);
        remember(&m, x);
    }
    layer_output(&m.net, head(&m, x));
    for (int64_t more = chance(&m, 0.6) ? 0 : pick(&m, 1, 2); more > 0; more--)
        layer_output(&m.net, head(&m, pick_earlier(&m)));
    assert_int_equal(graph->error.status, LT_OK);
    return inputs;
}

const double *const *random_input_values(const random_inputs *inputs, rng *random, lt_zone *zone) {
    const double **slots = LT_NEW(zone, const double *, inputs->count);
    assert_non_null(slots);
    for (int slot = 0; slot < inputs->count; slot++) {
        int64_t count = lt_shape_elements(&inputs->shapes[slot]);
        double *values = LT_NEW(zone, double, count);
        assert_non_null(values);
        for (int64_t i = 0; i < count; i++)
            values[i] = (float)random_real(random, -1, 1);
        slots[slot] = values;
    }
    return slots;
}
