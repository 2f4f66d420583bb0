/* Activations that are not a single elementwise function, and the Softmax family. Relu, Clip and LeakyRelu take the
 * forms that the passes move into an epilogue. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/values.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/reduce/reduce.h"

#define OPEN_BOUNDS "__open_bounds"

static void lower_relu(lt_operation *op) {
    lt_give(op, lt_by_number(op->graph, LT_FN_MAX, op->inputs[0], 0));
}

/* A bound is an attribute before opset 11, and an input from then on. NULL if there is none. */
static lt_node *clip_bound(lt_operation *op, const char *name, int input) {
    if (lt_operand(op, input))
        return lt_cast_like(op->graph, lt_scalar_input(op, name, input), op->inputs[0]);
    return lt_attr_present(op, name) ? lt_scalar(op->graph, op->inputs[0]->dtype, lt_attr_float(op, name, 0)) : NULL;
}

static bool is_number(lt_operation *op, lt_node *bound, double number) {
    const double *value = bound && !bound->varies ? lt_ask_reals(op, bound) : NULL;
    return value && *value == number;
}

/* Clamps `x` at one bound. With `closed`, an element that lies exactly on the bound gets its gradient. */
static lt_node *bounded(lt_graph *graph, lt_node *x, lt_function function, lt_node *bound, bool closed) {
    if (!bound)
        return x;
    lt_node *y = lt_binary(graph, function, x, bound);
    if (!closed)
        return y;
    lt_node *low = function == LT_FN_MAX ? bound : x, *high = function == LT_FN_MAX ? x : bound;
    return lt_with_gradient_of(graph, y, lt_select(graph, lt_binary(graph, LT_FN_LESS_EQUAL, low, high), x, bound));
}

/* PyTorch's clamp passes the gradient at its bounds, and its ReLU6 and hardtanh do not. All three become a Clip, so
 * ReLU6 is known by its bounds, and hardtanh by the attribute that lowtide.torch.export gives it. */
static void lower_clip(lt_operation *op) {
    lt_node *low = clip_bound(op, "min", 1), *high = clip_bound(op, "max", 2);
    bool closed = !lt_attr_flag(op, OPEN_BOUNDS, false) && lt_trains(op);
    closed = closed && !(is_number(op, low, 0) && is_number(op, high, 6));
    lt_node *raised = bounded(op->graph, op->inputs[0], LT_FN_MAX, low, closed);
    lt_give(op, bounded(op->graph, raised, LT_FN_MIN, high, closed));
}

static void lower_leaky_relu(lt_operation *op) {
    lt_give(op, lt_by_number(op->graph, LT_FN_LEAKY, lt_real_operand(op, 0), lt_attr_float(op, "alpha", 0.01F)));
}

static void lower_prelu(lt_operation *op) {
    lt_node *x = op->inputs[0], *slope = op->inputs[1];
    if (op->opset < 7 && slope->shape.rank == 1 && x->shape.rank > 2) /* then a vector ran along the channels */
        slope = lt_laid_along(op->graph, slope, 1, x->shape.rank);
    if (slope && lt_require_broadcast(op, slope, "the slope", &x->shape))
        lt_give(op, lt_binary(op->graph, LT_FN_LEAKY, x, slope));
}

static void lower_thresholded_relu(lt_operation *op) {
    lt_node *x = lt_real_operand(op, 0);
    lt_give(op, lt_masked(op->graph, lt_number_by(op->graph, LT_FN_LESS, lt_attr_float(op, "alpha", 1), x), x, 0));
}

/* x where it is positive, and alpha * (exp(x * rate) - 1) elsewhere. The exponential never sees a positive x: it
 * would overflow, and the gradient of the branch that is not taken would be 0 times infinity. */
static lt_node *exponential_unit(lt_graph *graph, lt_node *x, double alpha, double rate) {
    lt_node *saturates = lt_by_number(graph, LT_FN_LESS_EQUAL, x, 0);
    lt_node *exponent = lt_affine(graph, lt_masked(graph, saturates, x, 0), rate, 0);
    return lt_select(graph, saturates, lt_affine(graph, lt_unary(graph, LT_FN_EXPM1, exponent), alpha, 0), x);
}

static void lower_elu(lt_operation *op) {
    lt_give(op, exponential_unit(op->graph, lt_real_operand(op, 0), lt_attr_float(op, "alpha", 1), 1));
}

static void lower_celu(lt_operation *op) {
    double alpha = lt_attr_float(op, "alpha", 1);
    if (LT_REQUIRE(op, alpha != 0, "alpha must not be 0"))
        lt_give(op, exponential_unit(op->graph, lt_real_operand(op, 0), alpha, 1 / alpha));
}

static void lower_selu(lt_operation *op) {
    float alpha = lt_attr_float(op, "alpha", op->opset < 6 ? 1.6732F : 1.67326319F);
    lt_node *y = exponential_unit(op->graph, lt_real_operand(op, 0), alpha, 1);
    lt_give(op, lt_affine(op->graph, y, lt_attr_float(op, "gamma", op->opset < 6 ? 1.0507F : 1.05070102F), 0));
}

/* alpha * function(beta * x) */
static void lower_scaled(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_affine(graph, lt_real_operand(op, 0), lt_attr_float(op, "beta", 1), 0);
    lt_give(op,
            lt_affine(graph, lt_unary(graph, (lt_function)op->entry->variant, x), lt_attr_float(op, "alpha", 1), 0));
}

static void lower_hard_sigmoid(lt_operation *op) {
    double alpha = lt_attr_float(op, "alpha", 0.2F), beta = lt_attr_float(op, "beta", 0.5F);
    lt_give(op, lt_limited(op->graph, lt_affine(op->graph, lt_real_operand(op, 0), alpha, beta), 0, 1));
}

static void give_gated(lt_operation *op, lt_node *x, lt_node *gate) {
    lt_give(op, lt_binary(op->graph, LT_FN_MUL, x, gate));
}

static void lower_hard_swish(lt_operation *op) {
    lt_node *x = lt_real_operand(op, 0);
    give_gated(op, x, lt_limited(op->graph, lt_affine(op->graph, x, 1.0 / 6, 0.5), 0, 1));
}

static void lower_swish(lt_operation *op) {
    lt_node *x = lt_real_operand(op, 0);
    give_gated(op, x, lt_unary(op->graph, LT_FN_SIGMOID, lt_affine(op->graph, x, lt_attr_float(op, "alpha", 1), 0)));
}

static void lower_mish(lt_operation *op) {
    lt_node *x = lt_real_operand(op, 0);
    give_gated(op, x, lt_unary(op->graph, LT_FN_TANH, lt_unary(op->graph, LT_FN_SOFTPLUS, x)));
}

static void lower_gelu(lt_operation *op) {
    static const char *const approximations[] = {"none", "tanh", NULL};
    const double root_of_2_over_pi = 0.7978845608028654;
    lt_graph *graph = op->graph;
    lt_node *x = lt_real_operand(op, 0), *step;
    if (lt_choice(op, "approximate", approximations)) {
        lt_node *slope = lt_affine(graph, lt_power(graph, x, 2), 0.044715 * root_of_2_over_pi, root_of_2_over_pi);
        step = lt_unary(graph, LT_FN_TANH, lt_binary(graph, LT_FN_MUL, x, slope));
    } else {
        step = lt_unary(graph, LT_FN_ERF, lt_affine(graph, x, sqrt(0.5), 0));
    }
    give_gated(op, x, lt_affine(graph, step, 0.5, 0.5));
}

static void lower_softsign(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_real_operand(op, 0);
    lt_give(op, lt_binary(graph, LT_FN_DIV, x, lt_affine(graph, lt_unary(graph, LT_FN_ABS, x), 1, 1)));
}

static void lower_shrink(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0];
    x = lt_dtype_is_float(x->dtype) ? lt_widened(graph, x) : lt_cast(graph, x, LT_F64);
    double bias = lt_attr_float(op, "bias", 0), lambda = lt_attr_float(op, "lambd", 0.5F);
    lt_node *above = lt_masked(graph, lt_number_by(graph, LT_FN_LESS, lambda, x), lt_affine(graph, x, 1, -bias), 0);
    lt_give(op, lt_select(graph, lt_by_number(graph, LT_FN_LESS, x, -lambda), lt_affine(graph, x, 1, bias), above));
}

/* The axes first <= axis < *end that Softmax and its kin act on. Before opset 13 they run to the last. */
static int softmax_axes(lt_operation *op, int *end) {
    int rank = op->inputs[0]->shape.rank;
    int first = lt_checked_axis(op, lt_attr_int(op, "axis", op->opset < 13 ? 1 : -1), rank);
    *end = op->opset < 13 ? rank : first + 1;
    return first;
}

static void lower_softmax(lt_operation *op) {
    int end, first = softmax_axes(op, &end);
    if (first >= 0)
        lt_give(op, lt_softmax(op->graph, lt_real_operand(op, 0), lt_axis_range(first, end)));
}

static void lower_log_softmax(lt_operation *op) {
    lt_graph *graph = op->graph;
    int end, first = softmax_axes(op, &end);
    if (first < 0)
        return;
    unsigned axes = lt_axis_range(first, end);
    lt_node *x = lt_real_operand(op, 0);
    lt_node *shifted = lt_binary(graph, LT_FN_SUB, x, lt_exponent_shift(graph, x, axes));
    lt_node *sum = lt_reduce(graph, LT_REDUCE_SUM, lt_unary(graph, LT_FN_EXP, shifted), axes);
    lt_give(op, lt_binary(graph, LT_FN_SUB, shifted, lt_unary(graph, LT_FN_LOG, sum)));
}

static void lower_hardmax(lt_operation *op) {
    lt_graph *graph = op->graph;
    int end, first = softmax_axes(op, &end);
    lt_node *x = first < 0 ? NULL : lt_merge_axes(graph, op->inputs[0], first, end);
    if (!x)
        return;
    if (x->shape.dims[first] > 0) {
        lt_node *best = lt_reduce(graph, LT_REDUCE_ARGMAX, x, 1U << first);
        x = lt_binary(graph, LT_FN_EQUAL, best, lt_indices_along(graph, &x->shape, first));
    }
    lt_give(op, lt_reshape(graph, x, &op->inputs[0]->shape));
}

#define ACTIVATION(name, opset, lower) LT_OPERATOR(name, opset, 1, 1, lower, 0, NULL)

static const lt_operator entries[] = {
    ACTIVATION("Celu", 12, lower_celu),
    ACTIVATION("Elu", 1, lower_elu),
    ACTIVATION("Gelu", 20, lower_gelu),
    ACTIVATION("HardSigmoid", 1, lower_hard_sigmoid),
    ACTIVATION("HardSwish", 14, lower_hard_swish),
    ACTIVATION("Hardmax", 1, lower_hardmax),
    ACTIVATION("LeakyRelu", 1, lower_leaky_relu),
    ACTIVATION("LogSoftmax", 1, lower_log_softmax),
    ACTIVATION("Mish", 18, lower_mish),
    ACTIVATION("Relu", 1, lower_relu),
    ACTIVATION("Selu", 1, lower_selu),
    ACTIVATION("Shrink", 9, lower_shrink),
    ACTIVATION("Softmax", 1, lower_softmax),
    ACTIVATION("Softsign", 1, lower_softsign),
    ACTIVATION("Swish", 24, lower_swish),
    ACTIVATION("ThresholdedRelu", 1, lower_thresholded_relu),
    LT_OPERATOR("Clip", 1, 1, 3, lower_clip, 0,
                "Its bounds pass the gradient, unless they are 0 and 6 or it has the attribute `" OPEN_BOUNDS "`."),
    LT_OPERATOR("PRelu", 1, 2, 2, lower_prelu, 0, NULL),
    LT_OPERATOR("ParametricSoftplus", 1, 1, 1, lower_scaled, LT_FN_SOFTPLUS, NULL),
    LT_OPERATOR("ScaledTanh", 1, 1, 1, lower_scaled, LT_FN_TANH, NULL),
};

const lt_family lt_family_activation = {entries, LT_COUNT(entries)};
