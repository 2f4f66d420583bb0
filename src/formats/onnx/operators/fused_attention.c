/* The self- and cross-attention that ONNX Runtime's optimiser writes for an encoder. Both become the standard's
 * Attention, with their masks as one addend. A decoder's past is not supported. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/counterpart.h"
#include "formats/onnx/operators/derived_families.h"
#include "ops/compose.h"
#include "ops/elementwise/iota.h"

enum { QUERY, KEY, VALUE, ADDEND };
enum { ATTENTION_BIAS = 5 };

/* What padding adds to the scores, as [samples, 1, queries or 1, keys]. The input gives each sample's number of keys,
 * or is 0 for each key that is hidden, from all queries or from each. NULL without that input. */
static lt_node *padding_addend(lt_operation *op, int input, const lt_node *key) {
    lt_graph *graph = op->graph;
    lt_node *mask = lt_operand(op, input);
    double hidden = lt_attr_float(op, "mask_filter_value", -10000);
    if (!mask || !lt_require_rank(op, mask, "the mask", 1, 3))
        return NULL;
    if (mask->shape.rank == 1) {
        if (!lt_require_vector(op, mask, "the mask", key->shape.dims[0], "samples"))
            return NULL;
        lt_node *lengths = lt_insert_axis(graph, lt_cast(graph, mask, LT_I64), 1);
        mask = lt_binary(graph, LT_FN_LESS, lt_iota(graph, key->shape.dims[1]), lengths);
    }
    mask = lt_cast(graph, mask, LT_BOOL);
    while (mask && mask->shape.rank < 4)
        mask = lt_insert_axis(graph, mask, 1);
    return lt_masked(graph, mask, lt_scalar(graph, LT_F32, 0), hidden);
}

/* `operands` has the queries, keys and values as [samples, tokens, features], and room for the addend. */
static void attend(lt_operation *op, lt_node **operands, int mask_input) {
    if (lt_stopped(op) || !operands[QUERY] || !operands[KEY])
        return;
    lt_node *padding = padding_addend(op, mask_input, operands[KEY]), *bias = lt_operand(op, ATTENTION_BIAS);
    operands[ADDEND] = padding && bias ? lt_binary(op->graph, LT_FN_ADD, padding, lt_cast(op->graph, bias, LT_F32))
                       : padding       ? padding
                                       : bias;
    int64_t heads = lt_attr_int(op, "num_heads", 0), causal = lt_attr_flag(op, "unidirectional", false);
    float scale = lt_attr_float(op, "scale", 0); /* 0 stands for the usual scale */
    lt_onnx_attribute attributes[] = {LT_INT_ATTRIBUTE("q_num_heads", heads),
                                      LT_INT_ATTRIBUTE("kv_num_heads", heads),
                                      LT_INT_ATTRIBUTE("is_causal", causal),
                                      {"scale", &scale, 1, LT_ATTRIBUTE_FLOAT}};
    bool square = operands[QUERY]->shape.dims[1] == operands[KEY]->shape.dims[1];
    if (LT_REQUIRE(op, !causal || square, "unidirectional needs as many keys as queries") &&
        LT_REQUIRE(op, !lt_output_used(op, 1) && !lt_output_used(op, 2) && !lt_output_used(op, 3),
                   "lowtide gives only its first output"))
        lt_give(op,
                lt_lower_with(op, "Attention", operands, ADDEND + 1, attributes, LT_COUNT(attributes) - (scale == 0)));
}

/* The features from `start` on of an optional vector of biases, added to `x`. */
static lt_node *with_bias(lt_operation *op, lt_node *x, int input, int64_t start) {
    lt_node *bias = lt_operand(op, input);
    if (!x || !bias ||
        !LT_REQUIRE(op, bias->shape.rank == 1 && bias->shape.dims[0] >= start + x->shape.dims[2],
                    "the bias %s is too short", LT_SHAPE_OF(bias)))
        return x;
    bias = lt_slice_along(op->graph, bias, 0, (lt_slice_axis){x->shape.dims[2], start, 1});
    return lt_binary(op->graph, LT_FN_ADD, x, lt_cast_like(op->graph, bias, x));
}

/* One matrix holds the weights of the queries, the keys and the values side by side. */
static void lower_self_attention(lt_operation *op) {
    lt_node *weights = op->inputs[1], *operands[ADDEND + 1] = {0};
    lt_list sizes = lt_list_argument(op, "qkv_hidden_sizes", LT_NO_INPUT);
    if (!lt_require_rank(op, op->inputs[0], "the input", 3, 3) ||
        !lt_require_rank(op, weights, "the weight tensor", 2, 2) ||
        !LT_REQUIRE(op, !lt_attr_int(op, "do_rotary", 0), "lowtide does not support do_rotary"))
        return;
    lt_attr_ignore(op, "rotary_embedding_dim");
    lt_attr_ignore(op, "past_present_share_buffer");
    int64_t start = 0, columns = weights->shape.dims[1];
    for (int i = QUERY; i <= VALUE; i++) {
        int64_t size = sizes.count == 3 ? sizes.values[i] : columns / 3;
        if (!LT_REQUIRE(op, size > 0 && size <= columns - start && (i < VALUE || start + size == columns),
                        "the weights %s do not divide into queries, keys and values", LT_SHAPE_OF(weights)))
            return;
        lt_node *part = lt_slice_along(op->graph, weights, 1, (lt_slice_axis){size, start, 1});
        operands[i] = with_bias(op, lt_lower_as(op, "MatMul", (lt_node *[]){op->inputs[0], part}, 2), 2, start);
        start += size;
    }
    attend(op, operands, 3);
}

static void lower_multi_head_attention(lt_operation *op) {
    lt_node *operands[ADDEND + 1] = {0};
    int64_t start = 0;
    for (int i = QUERY; i <= VALUE && lt_require_rank(op, op->inputs[i], "each of Q, K and V", 3, 3); i++) {
        operands[i] = with_bias(op, op->inputs[i], 3, start);
        start += op->inputs[i]->shape.dims[2];
    }
    attend(op, operands, 4);
}

static const lt_operator entries[] = {
    LT_CONTRIBUTED("Attention", 2, 6, lower_self_attention, 0, "No past."),
    LT_CONTRIBUTED("MultiHeadAttention", 3, 6, lower_multi_head_attention, 0, "No past."),
};

const lt_family lt_family_fused_attention = {entries, LT_COUNT(entries)};
