/* The operators that ONNX Runtime's optimiser writes in place of several standard ones. Each becomes those again, and
 * the passes fuse them in their own way. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/counterpart.h"
#include "formats/onnx/operators/derived_families.h"
#include "ops/compose.h"

static void lower_conv(lt_operation *op) {
    op->outputs[0] = lt_fused_conv(op, (lt_node *[]){op->inputs[0], op->inputs[1], lt_operand(op, 2)});
}

static void lower_gemm(lt_operation *op) {
    lt_node *y = lt_lower_as(op, "Gemm", (lt_node *[]){op->inputs[0], op->inputs[1], lt_operand(op, 2)}, 3);
    op->outputs[0] = lt_fused_activation(op, y);
}

/* `batches` names a transpose that moves the first axis behind the other batch axes. */
static lt_node *turned(lt_operation *op, int input, const char *matrices, const char *batches) {
    lt_node *x = op->inputs[input];
    int last = x->shape.rank - 1;
    if (lt_attr_int(op, batches, 0) && lt_require_rank(op, x, "an operand with its batch transposed", 3, LT_MAX_RANK))
        x = lt_move_axis(op->graph, x, 0, last - 1);
    return lt_attr_int(op, matrices, 0) && last > 0 ? lt_move_axis(op->graph, x, last, last - 1) : x;
}

static void lower_mat_mul(lt_operation *op) {
    lt_node *left = turned(op, 0, "transA", "transBatchA"), *right = turned(op, 1, "transB", "transBatchB");
    lt_node *y = lt_lower_as(op, "MatMul", (lt_node *[]){left, right}, 2);
    lt_give(op, lt_affine(op->graph, lt_widened(op->graph, y), lt_attr_float(op, "alpha", 1), 0));
}

/* Adds an optional input, which has to broadcast to `x`. */
static lt_node *plus_input(lt_operation *op, lt_node *x, int input, const char *name) {
    if (!x || !lt_operand(op, input))
        return x;
    if (!lt_require_broadcast(op, op->inputs[input], name, &x->shape))
        return NULL;
    return lt_binary(op->graph, LT_FN_ADD, x, lt_cast_like(op->graph, op->inputs[input], x));
}

static void lower_gelu(lt_operation *op) {
    lt_node *x = plus_input(op, lt_real_operand(op, 0), 1, "the bias");
    lt_onnx_attribute form = {"approximate", op->entry->variant ? "tanh" : "none", 1, LT_ATTRIBUTE_STRING};
    lt_give(op, lt_lower_with(op, "Gelu", &x, 1, &form, 1));
}

static void lower_quick_gelu(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_real_operand(op, 0), *scaled = lt_affine(graph, x, lt_attr_float(op, "alpha", 1.702F), 0);
    lt_give(op, lt_binary(graph, LT_FN_MUL, x, lt_unary(graph, LT_FN_SIGMOID, scaled)));
}

static void lower_simplified_normalization(lt_operation *op) {
    lt_lower_as(op, "RMSNormalization", op->inputs, 2);
}

/* The simplified form subtracts no mean, and has no shift among its inputs. */
static void lower_skip_normalization(lt_operation *op) {
    bool simplified = op->entry->variant;
    lt_node *sum = plus_input(op, plus_input(op, lt_real_operand(op, 0), 1, "the skip"), 4 - simplified, "the bias");
    lt_node *operands[] = {sum, op->inputs[2], simplified ? NULL : lt_operand(op, 3)};
    float value = lt_attr_float(op, "epsilon", 1e-12F);
    lt_onnx_attribute epsilon = {"epsilon", &value, 1, LT_ATTRIBUTE_FLOAT};
    lt_give(op, lt_lower_with(op, simplified ? "RMSNormalization" : "LayerNormalization", operands, 3, &epsilon, 1));
    if (lt_output_used(op, 3))
        op->outputs[3] = lt_cast_like(op->graph, sum, op->inputs[0]);
}

static void lower_channels_last_pool(lt_operation *op) {
    int last = op->inputs[0]->shape.rank - 1;
    if (!lt_require_rank(op, op->inputs[0], "the input", 3, LT_MAX_RANK))
        return;
    lt_node *x = lt_move_axis(op->graph, op->inputs[0], last, 1);
    op->outputs[0] = lt_move_axis(op->graph, lt_lower_as(op, "MaxPool", &x, 1), 1, last);
}

static const lt_operator entries[] = {
    LT_OPERATOR("SimplifiedLayerNormalization", 1, 2, 2, lower_simplified_normalization, 0, NULL),
    LT_CONTRIBUTED("BiasGelu", 2, 2, lower_gelu, false, NULL),
    LT_CONTRIBUTED("FastGelu", 1, 2, lower_gelu, true, NULL),
    LT_CONTRIBUTED("FusedConv", 2, 4, lower_conv, 0, NULL),
    LT_CONTRIBUTED("FusedGemm", 2, 3, lower_gemm, 0, NULL),
    LT_CONTRIBUTED("FusedMatMul", 2, 2, lower_mat_mul, 0, NULL),
    LT_CONTRIBUTED("Gelu", 1, 1, lower_gelu, false, NULL),
    LT_CONTRIBUTED("NhwcMaxPool", 1, 1, lower_channels_last_pool, 0, NULL),
    LT_CONTRIBUTED("QuickGelu", 1, 1, lower_quick_gelu, 0, NULL),
    LT_CONTRIBUTED("SkipLayerNormalization", 3, 5, lower_skip_normalization, false, NULL),
    LT_CONTRIBUTED("SkipSimplifiedLayerNormalization", 3, 4, lower_skip_normalization, true, NULL),
    LT_CONTRIBUTED("TransposeMatMul", 2, 2, lower_mat_mul, 0, NULL),
};

const lt_family lt_family_fused = {entries, LT_COUNT(entries)};
