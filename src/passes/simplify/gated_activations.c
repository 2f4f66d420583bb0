#include "passes/simplify/gated_activations.h"

#include <math.h>

#include "passes/rewrite.h"

#define MOST_STEPS 4
#define ROUNDING 3e-7 /* The relative error of a product of a few float32 constants. */

/* Stands for the value scale * node + offset. */
typedef struct affine {
    lt_node *node;
    double scale, offset;
} affine;

static bool near(double value, double wanted) {
    return fabs(value - wanted) <= ROUNDING * fabs(wanted);
}

/* If one operand of a binary function is a single known number, sets `number` and returns the other operand. The number
 * must be the second operand unless the function commutes. */
static lt_node *beside_number(lt_node *const *operands, bool commutes, float *number) {
    for (int i = 1; i >= !commutes; i--)
        if (lt_shape_elements(&operands[i]->shape) == 1 && lt_uniform_value(operands[i], number))
            return operands[!i];
    return NULL;
}

/* `value->node` is function(operands). If that function adds, multiplies or divides by a number, restates `value` in
 * terms of the other operand and returns true. */
static bool step_back(affine *value, lt_function function, lt_node *const *operands) {
    if (function != LT_FN_ADD && function != LT_FN_MUL && function != LT_FN_DIV)
        return false;
    float number = 0;
    lt_node *operand = beside_number(operands, function != LT_FN_DIV, &number);
    if (!operand)
        return false;
    if (function == LT_FN_ADD)
        value->offset += value->scale * number;
    else
        value->scale *= function == LT_FN_MUL ? number : 1.0 / number;
    value->node = operand;
    return true;
}

/* Expresses `node` as an affine function of an earlier node. Goes back as far as possible, but not past `end`. */
static affine trace(lt_node *node, const lt_node *end) {
    affine value = {node, 1, 0};
    for (int i = 0; i < MOST_STEPS && (!end || value.node != end); i++)
        if (!step_back(&value, lt_map_function(value.node), value.node->inputs))
            break;
    return value;
}

static bool is_affine_in(lt_node *node, const lt_node *x, double scale, double offset) {
    affine value = trace(node, x);
    return value.node == x && near(value.scale, scale) && near(value.offset, offset);
}

static lt_node *bounded_operand(const lt_node *node, lt_function function, float *bound) {
    return lt_map_function(node) == function ? beside_number(node->inputs, true, bound) : NULL;
}

/* Returns the activation of `x` that equals scale * x * gate, or LT_FN_COUNT if there is none. */
static lt_function gated_by(double scale, const lt_node *x, lt_node *gate) {
    affine outer = trace(gate, NULL);
    double height = scale * outer.scale, base = scale * outer.offset;
    lt_function shape = lt_map_function(outer.node);
    if (shape == LT_FN_SIGMOID && near(height, 1) && base == 0 && outer.node->inputs[0] == x)
        return LT_FN_SWISH;
    if (shape == LT_FN_ERF && near(height, 0.5) && near(base, 0.5) &&
        is_affine_in(outer.node->inputs[0], x, sqrt(0.5), 0))
        return LT_FN_GELU;
    float low = 0, high = 0;
    lt_node *capped = bounded_operand(outer.node, LT_FN_MIN, &high);
    lt_node *ramp = capped ? bounded_operand(capped, LT_FN_MAX, &low) : NULL;
    if (ramp && low == 0 && high > 0 && near(height * high, 1) && base == 0 &&
        is_affine_in(ramp, x, high / 6.0, high / 2.0))
        return LT_FN_HARD_SWISH;
    return LT_FN_COUNT;
}

static lt_function gated_product(double scale, lt_node *const *factors, lt_node **x) {
    for (int i = 0; i < 2; i++) {
        affine signal = {factors[i], scale, 0};
        lt_function found = gated_by(scale, signal.node, factors[!i]);
        if (found == LT_FN_COUNT && step_back(&signal, lt_map_function(signal.node), signal.node->inputs) &&
            signal.offset == 0)
            found = gated_by(signal.scale, signal.node, factors[!i]);
        *x = signal.node;
        if (found != LT_FN_COUNT)
            return found;
    }
    return LT_FN_COUNT;
}

lt_function lt_find_activation(lt_function function, lt_node *const *operands, lt_node **x) {
    if ((function != LT_FN_MUL && function != LT_FN_DIV) || operands[0]->dtype != LT_F32)
        return LT_FN_COUNT;
    affine scaled = {.scale = 1};
    if (step_back(&scaled, function, operands)) {
        function = lt_map_function(scaled.node);
        operands = scaled.node->inputs;
    }
    return function == LT_FN_MUL ? gated_product(scaled.scale, operands, x) : LT_FN_COUNT;
}
