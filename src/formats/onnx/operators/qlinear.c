/* The operator form of quantised models. Each operator becomes what it stands for: its float counterpart, between
 * dequantising and quantising. So the passes see one form only, and make integer products of both. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/counterpart.h"
#include "formats/onnx/operators/derived_families.h"
#include "formats/onnx/operators/quantised_inputs.h"
#include "ops/compose.h"

typedef enum counterpart { ADD, MUL, SIGMOID, LEAKY_RELU, SOFTMAX, AVERAGE_POOL, GLOBAL_AVERAGE_POOL } counterpart;

static const char *const counterparts[] = {[ADD] = "Add",
                                           [MUL] = "Mul",
                                           [SIGMOID] = "Sigmoid",
                                           [LEAKY_RELU] = "LeakyRelu",
                                           [SOFTMAX] = "Softmax",
                                           [AVERAGE_POOL] = "AveragePool",
                                           [GLOBAL_AVERAGE_POOL] = "GlobalAveragePool"};

/* Reads a quantised input, and the scale and the zero point that follow it. Vectors of scales and zero points run along
 * `axis`. */
static lt_quantised quantised_input(lt_operation *op, int input, int axis) {
    lt_quantised x = {.codes = lt_operand(op, input)};
    if (!lt_require_inference(op) || !LT_REQUIRE(op, x.codes, "a quantised operand is missing") ||
        !lt_require_bytes(op, x.codes, "a quantised operand"))
        return (lt_quantised){0};
    x.scale = lt_scale_input(op, input + 1, &x.codes->shape, axis);
    x.zero = lt_zero_input(op, input + 2, x.codes->dtype, &x.codes->shape, axis);
    return x;
}

static lt_node *real_input(lt_operation *op, int input, int axis) {
    lt_quantised x = quantised_input(op, input, axis);
    return lt_stopped(op) ? NULL : lt_dequantise(op->graph, x);
}

/* The axis that is `back` before the last one of an input, or LT_PER_TENSOR for a vector. */
static int matrix_axis(const lt_operation *op, int input, int back) {
    int rank = op->inputs[input]->shape.rank;
    return rank >= 2 ? rank - 1 - back : LT_PER_TENSOR;
}

/* Quantises the result with the scale at `input` and the zero point after it. Without a zero point, the result takes
 * the type of input `model`. */
static void give(lt_operation *op, lt_node *y, int input, int model) {
    if (!y || lt_stopped(op))
        return;
    const lt_node *typed = lt_operand(op, input + 1) ? op->inputs[input + 1] : op->inputs[model];
    if (!lt_require_bytes(op, typed, "the output's zero point"))
        return;
    lt_node *scale = lt_scale_input(op, input, &y->shape, LT_PER_TENSOR);
    lt_node *zero = lt_zero_input(op, input + 1, typed->dtype, &y->shape, LT_PER_TENSOR);
    op->outputs[0] = lt_quantise(op->graph, y, scale, zero, typed->dtype);
}

/* An int32 bias counts in units of the product of the operands' scales. */
static lt_node *real_bias(lt_operation *op, int input, lt_node *x_scale, lt_node *weight_scale) {
    lt_graph *graph = op->graph;
    lt_node *bias = lt_operand(op, input);
    if (!bias || lt_stopped(op) ||
        !LT_REQUIRE(op, bias->dtype == LT_I32, "the bias must be int32, not %s", lt_dtype_text(bias->dtype)))
        return NULL;
    lt_node *unit = lt_binary(graph, LT_FN_MUL, x_scale, lt_laid_along(graph, weight_scale, 0, 1));
    return lt_dequantise(graph, (lt_quantised){.codes = bias, .scale = unit});
}

/* The last axis if ONNX Runtime has put the channels there, and otherwise 0, for which moving them does nothing. */
static int channel_axis(lt_operation *op) {
    int rank = op->inputs[0]->shape.rank;
    return lt_attr_flag(op, "channels_last", false) && rank > 2 ? rank - 1 : 0;
}

static void lower_conv(lt_operation *op) {
    if (!lt_require_rank(op, op->inputs[3], "the weight tensor", 3, LT_MAX_RANK))
        return;
    lt_quantised x = quantised_input(op, 0, LT_PER_TENSOR), weights = quantised_input(op, 3, 0);
    lt_node *bias = real_bias(op, 8, x.scale, weights.scale);
    if (lt_stopped(op))
        return;
    int channels = channel_axis(op);
    lt_node *input = lt_move_axis(op->graph, lt_dequantise(op->graph, x), channels, channels > 0);
    lt_node *y = lt_lower_as(op, "Conv", (lt_node *[]){input, lt_dequantise(op->graph, weights), bias}, 3);
    give(op, lt_move_axis(op->graph, y, channels > 0, channels), 6, 0);
}

static void lower_mat_mul(lt_operation *op) {
    lt_node *left = real_input(op, 0, matrix_axis(op, 0, 1)), *right = real_input(op, 3, matrix_axis(op, 3, 0));
    give(op, lt_lower_as(op, "MatMul", (lt_node *[]){left, right}, 2), 6, 0);
}

/* QGemm's alpha scales the bias too. Without an output scale, the operator gives floats. */
static void lower_gemm(lt_operation *op) {
    lt_quantised left = quantised_input(op, 0, LT_PER_TENSOR);
    lt_quantised right = quantised_input(op, 3, matrix_axis(op, 3, lt_attr_int(op, "transB", 0) != 0));
    lt_node *bias = real_bias(op, 6, left.scale, right.scale);
    if (lt_stopped(op))
        return;
    lt_node *operands[] = {lt_dequantise(op->graph, left), lt_dequantise(op->graph, right),
                           bias ? lt_affine(op->graph, bias, lt_attr_float(op, "alpha", 1), 0) : NULL};
    lt_node *y = lt_lower_as(op, "Gemm", operands, LT_COUNT(operands));
    if (lt_operand(op, 7))
        give(op, y, 7, 0);
}

static void lower_unary(lt_operation *op) {
    int channels = channel_axis(op);
    lt_node *x = lt_move_axis(op->graph, real_input(op, 0, LT_PER_TENSOR), channels, channels > 0);
    lt_node *y = lt_lower_as(op, counterparts[op->entry->variant], &x, 1);
    give(op, lt_move_axis(op->graph, y, channels > 0, channels), 3, 0);
}

static void lower_binary(lt_operation *op) {
    lt_node *a = real_input(op, 0, LT_PER_TENSOR), *b = real_input(op, 3, LT_PER_TENSOR);
    give(op, lt_lower_as(op, counterparts[op->entry->variant], (lt_node *[]){a, b}, 2), 6, 0);
}

static void lower_where(lt_operation *op) {
    lt_node *a = real_input(op, 1, LT_PER_TENSOR), *b = real_input(op, 4, LT_PER_TENSOR);
    give(op, lt_lower_as(op, "Where", (lt_node *[]){op->inputs[0], a, b}, 3), 7, 1);
}

/* The output's scale and zero point come first. */
static void lower_concat(lt_operation *op) {
    int count = (op->input_count - 2) / 3;
    lt_node **parts = lt_operation_array(op, count, sizeof(lt_node *));
    if (!parts || !LT_REQUIRE(op, op->input_count % 3 == 2, "each part needs a scale and a zero point"))
        return;
    for (int i = 0; i < count; i++)
        parts[i] = real_input(op, 2 + 3 * i, LT_PER_TENSOR);
    give(op, lt_lower_as(op, "Concat", parts, count), 0, 2);
}

/* A zero point may be left out, so only the inputs before the first one are sure to be there. */
#define CONTRIBUTED(name, min_inputs, max_inputs, lower, variant)                                                      \
    LT_CONTRIBUTED(name, min_inputs, max_inputs, lower, variant, NULL)

static const lt_operator entries[] = {
    LT_OPERATOR("QLinearConv", 10, 8, 9, lower_conv, 0, "One to three spatial axes."),
    LT_OPERATOR("QLinearMatMul", 10, 8, 8, lower_mat_mul, 0, NULL),
    CONTRIBUTED("QGemm", 6, 9, lower_gemm, 0),
    CONTRIBUTED("QLinearAdd", 2, 8, lower_binary, ADD),
    CONTRIBUTED("QLinearAveragePool", 2, 5, lower_unary, AVERAGE_POOL),
    CONTRIBUTED("QLinearConcat", 5, LT_ANY_COUNT, lower_concat, 0),
    CONTRIBUTED("QLinearConv", 8, 9, lower_conv, 0),
    CONTRIBUTED("QLinearGlobalAveragePool", 2, 5, lower_unary, GLOBAL_AVERAGE_POOL),
    CONTRIBUTED("QLinearLeakyRelu", 2, 5, lower_unary, LEAKY_RELU),
    CONTRIBUTED("QLinearMul", 2, 8, lower_binary, MUL),
    CONTRIBUTED("QLinearSigmoid", 2, 5, lower_unary, SIGMOID),
    CONTRIBUTED("QLinearSoftmax", 2, 5, lower_unary, SOFTMAX),
    CONTRIBUTED("QLinearWhere", 9, 9, lower_where, 0),
};

const lt_family lt_family_qlinear = {entries, LT_COUNT(entries)};
