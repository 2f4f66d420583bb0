/* Elementwise arithmetic, logic, comparisons and casts. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/types.h"
#include "ops/compose.h"
#include "ops/elementwise/narrow_integers.h"

#define STRAIGHT_THROUGH "__straight_through"

static void lower_unary(lt_operation *op) {
    op->outputs[0] = lt_unary(op->graph, (lt_function)op->entry->variant, op->inputs[0]);
}

/* Makes equal operands of a minimum or maximum share the gradient. The primitive alone gives all of it to an operand
 * that is a single fixed number, as a ReLU needs. */
static lt_node *sharing_ties(lt_graph *graph, lt_node *extreme, lt_node *a, lt_node *b) {
    if (!extreme || !lt_dtype_is_float(extreme->dtype) || (a->varies && b->varies))
        return extreme;
    lt_node *mean = lt_by_number(graph, LT_FN_MUL, lt_binary(graph, LT_FN_ADD, a, b), 0.5);
    return lt_with_gradient_of(graph, extreme, lt_select(graph, lt_binary(graph, LT_FN_EQUAL, a, b), mean, extreme));
}

static lt_node *combined(lt_operation *op, lt_function function, lt_node *a, lt_node *b) {
    lt_node *y = lt_binary(op->graph, function, a, b);
    return lt_trains(op) && (function == LT_FN_MIN || function == LT_FN_MAX) ? sharing_ties(op->graph, y, a, b) : y;
}

/* Before opset 7, `axis` says where the second operand's axes lie among the first's. */
static lt_node *aligned_operand(lt_operation *op, int input) {
    lt_node *x = op->inputs[input];
    if (op->opset >= 7 || input != 1 || !x)
        return x;
    lt_attr_ignore(op, "broadcast");
    int rank = op->inputs[0]->shape.rank, spare = rank - x->shape.rank;
    int64_t axis = lt_attr_int(op, "axis", spare);
    axis += axis < 0 && spare >= 0 ? rank : 0;
    if (spare > 0 && (axis < 0 || axis > spare))
        return lt_refuse(op, "%s does not fit %s from that axis on", LT_SHAPE_OF(x), LT_SHAPE_OF(op->inputs[0]));
    for (; x && spare > 0 && axis < spare; axis++)
        x = lt_insert_axis(op->graph, x, x->shape.rank);
    return x;
}

/* Folds any number of operands from the left. */
static lt_node *folded(lt_operation *op, lt_function function) {
    bool widen = op->input_count > 2; /* so that half precision is rounded once */
    lt_node *y = NULL;
    for (int i = 0; i < op->input_count; i++) {
        lt_node *x = widen ? lt_widened(op->graph, op->inputs[i]) : aligned_operand(op, i);
        y = i ? combined(op, function, y, x) : x;
    }
    return y;
}

static void lower_fold(lt_operation *op) {
    lt_give(op, folded(op, (lt_function)op->entry->variant));
}

static void lower_mean(lt_operation *op) {
    lt_give(op, lt_by_number(op->graph, LT_FN_DIV, folded(op, LT_FN_ADD), op->input_count));
}

static void lower_mod(lt_operation *op) {
    lt_give(op, folded(op, lt_attr_flag(op, "fmod", false) ? LT_FN_FMOD : LT_FN_MOD));
}

static void lower_bit_shift(lt_operation *op) {
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    if (LT_REQUIRE(op, lt_attr_present(op, "direction"), "direction is missing"))
        lt_give(op, folded(op, lt_choice(op, "direction", directions) ? LT_FN_SHIFT_RIGHT : LT_FN_SHIFT_LEFT));
}

static void lower_compare(lt_operation *op) {
    op->outputs[0] = folded(op, (lt_function)op->entry->variant);
}

static void lower_compare_swapped(lt_operation *op) {
    op->outputs[0] = lt_binary(op->graph, (lt_function)op->entry->variant, aligned_operand(op, 1), op->inputs[0]);
}

static void lower_reciprocal(lt_operation *op) {
    lt_give(op, lt_number_by(op->graph, LT_FN_DIV, 1, lt_real_operand(op, 0)));
}

/* The exponent may have another type than the base. */
static void lower_pow(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *base = lt_widened(graph, op->inputs[0]), *exponent = aligned_operand(op, 1);
    if (!exponent)
        return;
    if (base && !lt_dtype_is_float(base->dtype) && lt_dtype_is_float(exponent->dtype))
        base = lt_cast(graph, base, LT_F64);
    if (!base)
        return;
    if (lt_dtype_is_float(base->dtype) && !exponent->varies && lt_shape_elements(&exponent->shape) == 1) {
        double value = lt_real_input(op, "the exponent", 1, 1);
        if (!lt_stopped(op))
            lt_give(op, lt_with_rank(graph, lt_power(graph, base, value), exponent->shape.rank));
    } else {
        lt_give(op, lt_binary(graph, LT_FN_POW, base, lt_cast_like(graph, exponent, base)));
    }
}

static void lower_is_nan(lt_operation *op) {
    op->outputs[0] = lt_unary(op->graph, LT_FN_NOT, lt_binary(op->graph, LT_FN_EQUAL, op->inputs[0], op->inputs[0]));
}

static void lower_is_inf(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_real_operand(op, 0);
    bool negative = lt_attr_flag(op, "detect_negative", true), positive = lt_attr_flag(op, "detect_positive", true);
    if (negative && positive)
        x = lt_unary(graph, LT_FN_ABS, x);
    /* Nothing equals NaN. */
    op->outputs[0] = lt_by_number(graph, LT_FN_EQUAL, x, positive ? INFINITY : negative ? -INFINITY : NAN);
}

static void lower_where(lt_operation *op) {
    lt_node *const *x = op->inputs;
    op->outputs[0] = lt_attr_flag(op, STRAIGHT_THROUGH, false) ? lt_with_gradient_of(op->graph, x[2], x[1])
                                                               : lt_select(op->graph, x[0], x[1], x[2]);
}

static void ignore_options_of_8_bit_floats(lt_operation *op) {
    lt_attr_ignore(op, "saturate");
    lt_attr_ignore(op, "round_mode");
}

/* A cast to a narrow integer rounds to nearest, and keeps the lowest bits. */
static void give_narrow(lt_operation *op, int64_t type) {
    lt_graph *graph = op->graph;
    lt_dtype dtype = lt_onnx_narrow_dtype(type);
    lt_node *whole = lt_unary(graph, LT_FN_ROUND, lt_cast(graph, op->inputs[0], LT_F64));
    op->outputs[0] = lt_cast(graph, lt_wrap_to_bits(graph, whole, lt_onnx_narrow_bits(type), dtype == LT_I8), dtype);
    op->output_forms[0] = (lt_form)type;
}

/* Before opset 6 the type is given by its name. */
static int64_t target_type(lt_operation *op) {
    static const char *const names[] = {"UNDEFINED", "FLOAT", "UINT8",   "INT8",   "UINT16", "INT16",  "INT32", "INT64",
                                        "STRING",    "BOOL",  "FLOAT16", "DOUBLE", "UINT32", "UINT64", NULL};
    return op->opset < 6 ? lt_choice(op, "to", names) : lt_attr_int(op, "to", 0);
}

static void lower_cast(lt_operation *op) {
    ignore_options_of_8_bit_floats(op);
    int64_t type = target_type(op);
    lt_dtype dtype;
    if (lt_onnx_narrow_bits(type))
        give_narrow(op, type);
    else if (LT_REQUIRE(op, lt_attr_present(op, "to"), "the type to cast to is missing") &&
             lt_dtype_from_onnx(op, type, &dtype))
        op->outputs[0] = lt_cast(op->graph, op->inputs[0], dtype);
}

static void lower_cast_like(lt_operation *op) {
    ignore_options_of_8_bit_floats(op);
    if (lt_onnx_narrow_bits(op->input_forms[1]))
        give_narrow(op, op->input_forms[1]);
    else
        op->outputs[0] = lt_cast_like(op->graph, op->inputs[0], op->inputs[1]);
}

#define UNARY(name, opset, function) LT_OPERATOR(name, opset, 1, 1, lower_unary, function, NULL)
#define BINARY(name, opset, lower, function) LT_OPERATOR(name, opset, 2, 2, lower, function, NULL)
#define VARIADIC(name, lower, function) LT_OPERATOR(name, 1, 1, LT_ANY_COUNT, lower, function, NULL)

static const lt_operator entries[] = {
    UNARY("Abs", 1, LT_FN_ABS),
    UNARY("Acos", 7, LT_FN_ACOS),
    UNARY("Acosh", 9, LT_FN_ACOSH),
    UNARY("Asin", 7, LT_FN_ASIN),
    UNARY("Asinh", 9, LT_FN_ASINH),
    UNARY("Atan", 7, LT_FN_ATAN),
    UNARY("Atanh", 9, LT_FN_ATANH),
    UNARY("BitwiseNot", 18, LT_FN_NOT),
    UNARY("Ceil", 1, LT_FN_CEIL),
    UNARY("Cos", 7, LT_FN_COS),
    UNARY("Cosh", 9, LT_FN_COSH),
    UNARY("Erf", 9, LT_FN_ERF),
    UNARY("Exp", 1, LT_FN_EXP),
    UNARY("Floor", 1, LT_FN_FLOOR),
    UNARY("Log", 1, LT_FN_LOG),
    UNARY("Neg", 1, LT_FN_NEG),
    UNARY("Not", 1, LT_FN_NOT),
    UNARY("Round", 11, LT_FN_ROUND),
    UNARY("Sigmoid", 1, LT_FN_SIGMOID),
    UNARY("Sign", 9, LT_FN_SIGN),
    UNARY("Sin", 7, LT_FN_SIN),
    UNARY("Sinh", 9, LT_FN_SINH),
    UNARY("Softplus", 1, LT_FN_SOFTPLUS),
    UNARY("Sqrt", 1, LT_FN_SQRT),
    UNARY("Tan", 7, LT_FN_TAN),
    UNARY("Tanh", 1, LT_FN_TANH),
    BINARY("Add", 1, lower_fold, LT_FN_ADD),
    BINARY("And", 1, lower_fold, LT_FN_AND),
    BINARY("BitShift", 11, lower_bit_shift, 0),
    BINARY("BitwiseAnd", 18, lower_fold, LT_FN_AND),
    BINARY("BitwiseOr", 18, lower_fold, LT_FN_OR),
    BINARY("BitwiseXor", 18, lower_fold, LT_FN_XOR),
    BINARY("CastLike", 15, lower_cast_like, 0),
    BINARY("Div", 1, lower_fold, LT_FN_DIV),
    BINARY("Equal", 1, lower_compare, LT_FN_EQUAL),
    BINARY("Greater", 1, lower_compare_swapped, LT_FN_LESS),
    BINARY("GreaterOrEqual", 12, lower_compare_swapped, LT_FN_LESS_EQUAL),
    BINARY("Less", 1, lower_compare, LT_FN_LESS),
    BINARY("LessOrEqual", 12, lower_compare, LT_FN_LESS_EQUAL),
    BINARY("Mod", 10, lower_mod, 0),
    BINARY("Mul", 1, lower_fold, LT_FN_MUL),
    BINARY("Or", 1, lower_fold, LT_FN_OR),
    BINARY("Pow", 1, lower_pow, 0),
    BINARY("Sub", 1, lower_fold, LT_FN_SUB),
    BINARY("Xor", 1, lower_fold, LT_FN_XOR),
    VARIADIC("Max", lower_fold, LT_FN_MAX),
    VARIADIC("Mean", lower_mean, 0),
    VARIADIC("Min", lower_fold, LT_FN_MIN),
    VARIADIC("Sum", lower_fold, LT_FN_ADD),
    LT_OPERATOR("Cast", 1, 1, 1, lower_cast, 0, NULL),
    LT_OPERATOR("IsInf", 10, 1, 1, lower_is_inf, 0, NULL),
    LT_OPERATOR("IsNaN", 9, 1, 1, lower_is_nan, 0, NULL),
    LT_OPERATOR("Reciprocal", 1, 1, 1, lower_reciprocal, 0, NULL),
    LT_OPERATOR("Where", 9, 3, 3, lower_where, 0,
                "With an attribute `" STRAIGHT_THROUGH "`, it gives its last input, and the gradient to the second."),
};

const lt_family lt_family_arithmetic = {entries, LT_COUNT(entries)};
