/* Attention, as two matrix products round a softmax. Inside, tensors are [samples, heads, sequence, features]. */
#include <math.h>
#include <string.h>

#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS };

/* An input with three axes has the heads side by side in its last. */
static lt_node *by_heads(lt_operation *op, int input, const char *name, const char *heads_name) {
    lt_node *x = op->inputs[input];
    int rank = (int)lt_clamp(op->inputs[QUERY]->shape.rank, 3, 4);
    if (!lt_require_rank(op, x, name, rank, rank))
        return NULL;
    if (rank == 4)
        return x;
    int64_t heads = lt_attr_int(op, heads_name, 0), features = x->shape.dims[2];
    if (heads <= 0 || features % heads != 0)
        return lt_refuse(op, "%s has %" PRId64 " features, but %s is %" PRId64, name, features, heads_name, heads);
    return lt_move_axis(op->graph, lt_regroup(op->graph, x, 2, 3, 2, (int64_t[]){heads, features / heads}), 2, 1);
}

/* The keys or the values after their past, which is also the output of the same number. */
static lt_node *with_past(lt_operation *op, int input, const char *name) {
    lt_node *parts[] = {lt_operand(op, input - KEY + PAST_KEY), by_heads(op, input, name, "kv_num_heads")};
    if (parts[0] && !lt_require_rank(op, parts[0], "the past", 4, 4))
        return NULL;
    lt_node *all = parts[0] && parts[1] ? lt_concat(op->graph, parts, 2, 2) : parts[1];
    if (lt_output_used(op, input))
        op->outputs[input] = all;
    return all;
}

static bool check_sizes(lt_operation *op, const lt_node *query, const lt_node *key, const lt_node *value) {
    const int64_t *q = query->shape.dims, *k = key->shape.dims, *v = value->shape.dims;
    bool match = q[0] == k[0] && k[1] > 0 && q[1] % k[1] == 0 && q[3] == k[3] && memcmp(k, v, 3 * sizeof *k) == 0;
    return LT_REQUIRE(op, match, "the queries %s, keys %s and values %s do not match", LT_SHAPE_OF(query),
                      LT_SHAPE_OF(key), LT_SHAPE_OF(value));
}

/* A mask that is too short hides the keys past its end. */
static lt_node *with_mask(lt_operation *op, lt_node *scores) {
    lt_graph *graph = op->graph;
    lt_node *mask = lt_operand(op, MASK);
    if (!mask || !scores)
        return scores;
    mask = mask->dtype == LT_BOOL ? lt_masked(graph, mask, lt_scalar(graph, LT_F32, 0), -INFINITY)
                                  : lt_cast(graph, mask, LT_F32);
    if (mask && op->opset >= 24 && mask->shape.rank > 0) {
        lt_slice_attrs padded = lt_slice_whole(&mask->shape);
        int64_t *keys = &padded.axes[mask->shape.rank - 1].size;
        *keys = lt_max(*keys, scores->shape.dims[3]);
        memcpy(padded.fill, &(float){-INFINITY}, sizeof(float));
        mask = lt_slice(graph, mask, &padded);
    }
    if (!mask || !lt_require_broadcast(op, mask, "the mask", &scores->shape))
        return NULL;
    return lt_binary(graph, LT_FN_ADD, scores, mask);
}

/* Hides the keys from index `end` on. */
static lt_node *keys_before(lt_graph *graph, lt_node *scores, lt_node *end) {
    if (!scores)
        return NULL;
    lt_node *visible = lt_binary(graph, LT_FN_LESS, lt_indices_along(graph, &scores->shape, 3), end);
    return lt_masked(graph, visible, scores, -INFINITY);
}

static lt_node *with_limits(lt_operation *op, lt_node *scores) {
    lt_graph *graph = op->graph;
    lt_node *past = lt_operand(op, PAST_KEY), *lengths = lt_operand(op, KEY_LENGTHS);
    if (scores && lt_attr_int(op, "is_causal", 0)) {
        double seen = past ? (double)past->shape.dims[2] : 0;
        scores = keys_before(graph, scores, lt_affine(graph, lt_indices_along(graph, &scores->shape, 2), 1, seen + 1));
    }
    if (scores && lengths && lt_require_vector(op, lengths, "nonpad_kv_seqlen", scores->shape.dims[0], "samples"))
        scores = keys_before(graph, scores, lt_laid_along(graph, lengths, 0, 4));
    return scores;
}

static lt_node *soft_capped(lt_graph *graph, lt_node *scores, double cap) {
    if (!(cap > 0))
        return scores;
    return lt_affine(graph, lt_unary(graph, LT_FN_TANH, lt_affine(graph, scores, 1 / cap, 0)), cap, 0);
}

static void lower_attention(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *query = by_heads(op, QUERY, "Q", "q_num_heads"), *key = with_past(op, KEY, "K");
    lt_node *value = with_past(op, VALUE, "V");
    int64_t shown = lt_attr_int(op, "qk_matmul_output_mode", 0);
    if (!query || !key || !value || !check_sizes(op, query, key, value) ||
        !LT_REQUIRE(op, shown >= 0 && shown <= 3, "qk_matmul_output_mode is %" PRId64 ", but must be 0 to 3", shown))
        return;
    int64_t sharing = query->shape.dims[1] / key->shape.dims[1];
    double scale = lt_attr_float(op, "scale", (float)(1 / sqrt((double)lt_max(query->shape.dims[3], 1))));
    query = lt_affine(graph, lt_cast(graph, query, LT_F32), scale, 0);
    lt_node *stages[4];
    stages[0] = lt_matrix_product(graph, query, lt_repeat_each(graph, key, 1, sharing), true);
    stages[1] = with_limits(op, with_mask(op, stages[0]));
    stages[2] = soft_capped(graph, stages[1], lt_attr_float(op, "softcap", 0));
    stages[3] = lt_softmax(graph, stages[2], 1U << 3);
    lt_node *y = lt_matrix_product(graph, stages[3], lt_repeat_each(graph, value, 1, sharing), false);
    lt_give(op, op->inputs[QUERY]->shape.rank == 3 ? lt_merge_axes(graph, lt_move_axis(graph, y, 1, 2), 2, 4) : y);
    if (lt_output_used(op, 3))
        op->outputs[3] = lt_cast_like(graph, stages[shown], op->inputs[QUERY]);
}

static const lt_operator entries[] = {
    LT_OPERATOR("Attention", 23, 3, 7, lower_attention, 0, "The softmax is in float32, whatever `softmax_precision`."),
};

const lt_family lt_family_attention = {entries, LT_COUNT(entries)};
