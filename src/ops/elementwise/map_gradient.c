/* The gradients of the elementwise functions. Where a function has no derivative, they make the same choice as PyTorch.
 * A rule reads the function's result rather than its operand if it can. An activation can then still be fused into the
 * convolution before it, and the backward pass keeps only the activation's output. */
#include <math.h>
#include <string.h>

#include "base/elements.h"
#include "ops/elementwise/expression.h"
#include "ops/elementwise/map_gradient.h"
#include "ops/gradient.h"

#define TWO_OVER_ROOT_PI 1.1283791670955126

/* The nodes that a rule works with: y = function(a, b), and the gradient of y. */
typedef struct rule {
    lt_graph *graph;
    lt_node *y, *a, *b, *gradient;
} rule;

/* Returns the value of a literal that has one element, in any shape. Returns NaN for any other node. */
static double literal_value(const lt_node *node) {
    while (node->op == &lt_op_reshape)
        node = node->inputs[0];
    const lt_source *source = lt_node_source(node);
    if (!source || !source->storage.memory || lt_shape_elements(&node->shape) != 1)
        return NAN;
    lt_number value;
    lt_widen(node->dtype, source->storage.memory, &value, 1);
    lt_convert(node->dtype, LT_F64, &value, 1);
    return value.real;
}

static lt_node *times(const rule *r, lt_node *factor) {
    return lt_binary(r->graph, LT_FN_MUL, r->gradient, factor);
}

static lt_node *over(const rule *r, lt_node *divisor) {
    return lt_binary(r->graph, LT_FN_DIV, r->gradient, divisor);
}

static lt_node *negated(const rule *r, lt_node *x) {
    return lt_unary(r->graph, LT_FN_NEG, x);
}

static lt_node *square(const rule *r, lt_node *x) {
    return lt_binary(r->graph, LT_FN_MUL, x, x);
}

static lt_node *square_plus(const rule *r, lt_node *x, double number) {
    return lt_by_number(r->graph, LT_FN_ADD, square(r, x), number);
}

static lt_node *one_less_square(const rule *r, lt_node *x) {
    return lt_number_by(r->graph, LT_FN_SUB, 1, square(r, x));
}

static lt_node *unless(const rule *r, lt_node *condition, lt_node *x) {
    return lt_select(r->graph, condition, lt_scalar(r->graph, r->y->dtype, 0), x);
}

/* Returns the derivative of a function of one operand. Returns NULL if the derivative is 0, or if reciprocal_derivative
 * has a simpler form of it. */
static lt_node *derivative(const rule *r, lt_function function) {
    lt_graph *graph = r->graph;
    switch (function) {
    case LT_FN_ABS:
        /* This is 0 at NaN, so that a loss which masks missing data afterwards has a finite gradient. */
        return lt_masked(graph, lt_binary(graph, LT_FN_EQUAL, r->a, r->a), lt_unary(graph, LT_FN_SIGN, r->a), 0);
    case LT_FN_EXP:
        return r->y;
    case LT_FN_EXPM1:
        return lt_unary(graph, LT_FN_EXP, r->a);
    case LT_FN_SIGMOID:
        return lt_binary(graph, LT_FN_MUL, r->y, lt_number_by(graph, LT_FN_SUB, 1, r->y));
    case LT_FN_TANH:
        return one_less_square(r, r->y);
    case LT_FN_ERF:
        return lt_by_number(graph, LT_FN_MUL, lt_unary(graph, LT_FN_EXP, negated(r, square(r, r->a))),
                            TWO_OVER_ROOT_PI);
    case LT_FN_SOFTPLUS:
        return lt_unary(graph, LT_FN_SIGMOID, r->a);
    case LT_FN_SIN:
        return lt_unary(graph, LT_FN_COS, r->a);
    case LT_FN_COS:
        return negated(r, lt_unary(graph, LT_FN_SIN, r->a));
    case LT_FN_TAN:
        return square_plus(r, r->y, 1);
    case LT_FN_SINH:
        return lt_unary(graph, LT_FN_COSH, r->a);
    case LT_FN_COSH:
        return lt_unary(graph, LT_FN_SINH, r->a);
    default:
        return NULL;
    }
}

static lt_node *reciprocal_derivative(const rule *r, lt_function function) {
    lt_graph *graph = r->graph;
    switch (function) {
    case LT_FN_SQRT:
        return lt_binary(graph, LT_FN_ADD, r->y, r->y);
    case LT_FN_LOG:
        return r->a;
    case LT_FN_ASIN:
        return lt_unary(graph, LT_FN_SQRT, one_less_square(r, r->a));
    case LT_FN_ACOS:
        return negated(r, lt_unary(graph, LT_FN_SQRT, one_less_square(r, r->a)));
    case LT_FN_ATAN:
        return square_plus(r, r->a, 1);
    case LT_FN_ASINH:
        return lt_unary(graph, LT_FN_SQRT, square_plus(r, r->a, 1));
    case LT_FN_ACOSH:
        return lt_unary(graph, LT_FN_SQRT, square_plus(r, r->a, -1));
    case LT_FN_ATANH:
        return one_less_square(r, r->a);
    default:
        return NULL;
    }
}

static lt_node *unary_gradient(const rule *r, lt_function function) {
    if (function == LT_FN_CAST)
        return lt_cast(r->graph, r->gradient, r->a->dtype);
    if (function == LT_FN_NEG)
        return negated(r, r->gradient);
    lt_node *factor = derivative(r, function), *divisor = reciprocal_derivative(r, function);
    return factor ? times(r, factor) : divisor ? over(r, divisor) : NULL;
}

static lt_node *power_gradient(const rule *r, int input) {
    lt_graph *graph = r->graph;
    if (input == 1) {
        lt_node *flat = lt_binary(graph, LT_FN_AND, lt_by_number(graph, LT_FN_EQUAL, r->a, 0),
                                  lt_number_by(graph, LT_FN_LESS_EQUAL, 0, r->b));
        return unless(r, flat, times(r, lt_binary(graph, LT_FN_MUL, r->y, lt_unary(graph, LT_FN_LOG, r->a))));
    }
    if (literal_value(r->b) == 2)
        return times(r, lt_binary(graph, LT_FN_ADD, r->a, r->a));
    lt_node *lower = lt_binary(graph, LT_FN_POW, r->a, lt_by_number(graph, LT_FN_SUB, r->b, 1));
    return unless(r, lt_by_number(graph, LT_FN_EQUAL, r->b, 0), times(r, lt_binary(graph, LT_FN_MUL, lower, r->b)));
}

/* The gradient of a remainder's divisor. The remainder is y = a - quotient * b, with a whole quotient. */
static lt_node *divisor_gradient(const rule *r) {
    lt_node *multiple = lt_binary(r->graph, LT_FN_SUB, r->y, r->a);
    return times(r, lt_unary(r->graph, LT_FN_ROUND, lt_binary(r->graph, LT_FN_DIV, multiple, r->b)));
}

/* If `node` is a minimum or a maximum with one fixed number, as in a ReLU or a clamp, returns which input that bound
 * is. Otherwise returns -1. */
static int bound_of(const lt_node *node) {
    lt_function function = lt_map_function(node);
    for (int i = 1; i >= 0 && (function == LT_FN_MIN || function == LT_FN_MAX); i--)
        if (!node->inputs[i]->varies && lt_shape_elements(&node->inputs[i]->shape) == 1)
            return i;
    return -1;
}

/* Returns a tensor that is above 0 where the minimum or maximum r->y picks `x` over `other`. */
static lt_node *margin(const rule *r, lt_node *x, lt_node *other) {
    if (lt_map_function(r->y) == LT_FN_MIN)
        return lt_binary(r->graph, LT_FN_SUB, other, x);
    return literal_value(other) == 0 ? x : lt_binary(r->graph, LT_FN_SUB, x, other);
}

/* True if `later` applies a bound to r->y, and `opening` is the margin that gates the gradient of `later`. */
static bool is_margin_of(const rule *r, const lt_node *opening, const lt_node *later) {
    int bound = bound_of(later);
    if (bound < 0 || later->inputs[1 - bound] != r->y)
        return false;
    bool upper = lt_map_function(later) == LT_FN_MIN;
    if (opening == later)
        return !upper && literal_value(later->inputs[bound]) == 0;
    return opening->inputs[upper] == later && opening->inputs[!upper] == later->inputs[bound];
}

/* A clamp is two bounds in a row. Wherever the second lets a gradient through, its result equals the first's. So this
 * returns the second's result if there is one, and then only that has to be kept. Otherwise it returns r->y. */
static lt_node *bounded_result(const rule *r) {
    if (lt_map_function(r->gradient) != LT_FN_GATE)
        return r->y;
    lt_node *opening = r->gradient->inputs[1];
    if (lt_map_function(opening) != LT_FN_SUB)
        return is_margin_of(r, opening, opening) ? opening : r->y;
    for (int i = 0; i < 2; i++)
        if (is_margin_of(r, opening, opening->inputs[i]))
            return opening->inputs[i];
    return r->y;
}

/* True if both 16-bit types hold the bound exactly. If not, a clamped result that is stored in 16 bits may no longer
 * equal the bound. */
static bool survives_narrowing(const lt_node *bound) {
    while (bound->op == &lt_op_reshape || lt_map_function(bound) == LT_FN_CAST)
        bound = bound->inputs[0];
    float value = (float)literal_value(bound);
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)bits == 0 && lt_float_of_f16(lt_f16_of_float(value)) == value;
}

/* At a tie with a fixed bound, the whole gradient goes to the bound. At a tie between two tensors, each gets half. */
static lt_node *extreme_gradient(const rule *r, int input) {
    lt_graph *graph = r->graph;
    lt_node *const *operands = r->y->inputs;
    int bound = bound_of(r->y);
    if (bound >= 0) {
        lt_node *x = survives_narrowing(operands[bound]) ? bounded_result(r) : operands[1 - bound];
        lt_node *passed = lt_binary(graph, LT_FN_GATE, r->gradient, margin(r, x, operands[bound]));
        return input == bound ? lt_binary(graph, LT_FN_SUB, r->gradient, passed) : passed;
    }
    lt_node *won = lt_binary(graph, LT_FN_GATE, r->gradient, margin(r, operands[input], operands[1 - input]));
    lt_node *half = lt_by_number(graph, LT_FN_MUL, r->gradient, 0.5);
    return lt_select(graph, lt_binary(graph, LT_FN_EQUAL, r->a, r->b), half, won);
}

static lt_node *leaky_gradient(const rule *r, int input) {
    if (input == 1)
        return times(r, lt_by_number(r->graph, LT_FN_MIN, r->a, 0));
    lt_node *positive = lt_number_by(r->graph, LT_FN_LESS, 0, literal_value(r->b) >= 0 ? r->y : r->a);
    return lt_select(r->graph, positive, r->gradient, times(r, r->b));
}

/* If a factor is x - mean, the backward pass computes it again. The forward pass of a normalisation then stays one
 * fused map, and only its input has to be kept. */
static lt_node *factor_again(const rule *r, lt_node *factor) {
    bool centred = lt_map_function(factor) == LT_FN_SUB &&
                   lt_shape_elements(&factor->inputs[1]->shape) < lt_shape_elements(&factor->inputs[0]->shape);
    return centred ? lt_binary(r->graph, LT_FN_SUB, factor->inputs[0], factor->inputs[1]) : factor;
}

/* Returns the gradient of one input, still with the shape of the result. */
static lt_node *binary_gradient(const rule *r, lt_function function, int input) {
    switch (function) {
    case LT_FN_ADD:
        return r->gradient;
    case LT_FN_SUB:
        return input == 0 ? r->gradient : negated(r, r->gradient);
    case LT_FN_MUL:
        return times(r, factor_again(r, r->y->inputs[1 - input]));
    case LT_FN_DIV:
        return input == 0 ? over(r, r->b) : negated(r, lt_binary(r->graph, LT_FN_DIV, times(r, r->y), r->b));
    case LT_FN_MOD:
    case LT_FN_FMOD:
        return input == 0 ? r->gradient : divisor_gradient(r);
    case LT_FN_POW:
        return power_gradient(r, input);
    case LT_FN_MIN:
    case LT_FN_MAX:
        return extreme_gradient(r, input);
    case LT_FN_LEAKY:
        return leaky_gradient(r, input);
    case LT_FN_GATE:
        return input == 0 ? lt_binary(r->graph, LT_FN_GATE, r->gradient, r->b) : NULL;
    case LT_FN_SURROGATE:
        return input == 1 ? r->gradient : NULL;
    default:
        return NULL;
    }
}

lt_node *lt_map_gradient(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    lt_function function = lt_map_function(node);
    if (function == LT_FN_COUNT || lt_function_is_gated(function))
        return lt_graph_fail(graph, LT_ERROR_USAGE, "a merged map has no gradient; differentiate before optimising");
    rule r = {graph, node, node->inputs[0], node->inputs[node->input_count > 1], gradient};
    if (node->input_count == 1)
        return unary_gradient(&r, function);
    lt_node *terms = function != LT_FN_SELECT ? binary_gradient(&r, function, input)
                     : input == 1             ? lt_masked(graph, r.a, gradient, 0)
                                              : unless(&r, r.a, gradient);
    return lt_sum_to(graph, terms, &node->inputs[input]->shape);
}
