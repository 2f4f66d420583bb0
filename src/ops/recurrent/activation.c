#include "ops/recurrent/activation.h"

#include "ops/compose.h"

const char *lt_gate_function_name(lt_gate_function function) {
    static const char *const names[LT_GATE_FUNCTIONS] = {
        "sigmoid",    "tanh",        "relu", "affine",   "leakyrelu", "thresholdedrelu",
        "scaledtanh", "hardsigmoid", "elu",  "softsign", "softplus"};
    return names[function];
}

/* x > threshold ? above : below */
static lt_node *by_side(lt_graph *graph, lt_node *x, double threshold, lt_node *above, lt_node *below) {
    return lt_select(graph, lt_by_number(graph, LT_FN_LESS_EQUAL, x, threshold), below, above);
}

static lt_activated scaled_tanh(lt_graph *graph, lt_node *x, double alpha, double beta) {
    lt_node *t = lt_unary(graph, LT_FN_TANH, lt_affine(graph, x, beta, 0));
    return (lt_activated){lt_affine(graph, t, alpha, 0),
                          lt_affine(graph, lt_binary(graph, LT_FN_MUL, t, t), -alpha * beta, alpha * beta)};
}

static lt_activated activated(lt_graph *graph, const lt_gate_activation *activation, lt_node *x) {
    double alpha = activation->alpha, beta = activation->beta;
    lt_node *zero = lt_scalar(graph, x->dtype, 0), *one = lt_scalar(graph, x->dtype, 1);
    lt_node *factor = lt_scalar(graph, x->dtype, alpha), *y;
    switch (activation->function) {
    case LT_GATE_SIGMOID:
        y = lt_unary(graph, LT_FN_SIGMOID, x);
        return (lt_activated){y, lt_binary(graph, LT_FN_MUL, y, lt_number_by(graph, LT_FN_SUB, 1, y))};
    case LT_GATE_TANH:
        return scaled_tanh(graph, x, 1, 1);
    case LT_GATE_SCALED_TANH:
        return scaled_tanh(graph, x, alpha, beta);
    case LT_GATE_AFFINE:
        return (lt_activated){lt_affine(graph, x, alpha, beta), factor};
    case LT_GATE_LEAKY_RELU:
        return (lt_activated){lt_binary(graph, LT_FN_LEAKY, x, factor), by_side(graph, x, 0, one, factor)};
    case LT_GATE_HARD_SIGMOID:
        x = lt_affine(graph, x, alpha, beta);
        y = lt_limited(graph, x, 0, 1);
        return (lt_activated){y, lt_masked(graph, lt_binary(graph, LT_FN_EQUAL, x, y), factor, 0)};
    case LT_GATE_ELU:
        y = lt_affine(graph, lt_unary(graph, LT_FN_EXPM1, x), alpha, 0);
        return (lt_activated){by_side(graph, x, 0, x, y), by_side(graph, x, 0, one, lt_affine(graph, y, 1, alpha))};
    case LT_GATE_SOFTSIGN:
        y = lt_number_by(graph, LT_FN_DIV, 1, lt_affine(graph, lt_unary(graph, LT_FN_ABS, x), 1, 1));
        return (lt_activated){lt_binary(graph, LT_FN_MUL, x, y), lt_binary(graph, LT_FN_MUL, y, y)};
    case LT_GATE_SOFTPLUS:
        return (lt_activated){lt_unary(graph, LT_FN_SOFTPLUS, x), lt_unary(graph, LT_FN_SIGMOID, x)};
    default:
        alpha = activation->function == LT_GATE_RELU ? 0 : alpha;
        return (lt_activated){by_side(graph, x, alpha, x, zero), by_side(graph, x, alpha, one, zero)};
    }
}

lt_activated lt_activate_gate(lt_graph *graph, const lt_gate_activation *activation, float clip, lt_node *x) {
    lt_node *clipped = clip > 0 ? lt_limited(graph, x, -clip, clip) : x;
    if (!clipped)
        return (lt_activated){0};
    lt_activated result = activated(graph, activation, clipped);
    if (clip > 0)
        result.slope = lt_masked(graph, lt_binary(graph, LT_FN_EQUAL, x, clipped), result.slope, 0);
    return result;
}
