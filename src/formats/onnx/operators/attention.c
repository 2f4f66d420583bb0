/* Attention, as two matrix products round a softmax, which lt_recognise_attention then turns into one primitive.
 * Inside, tensors are [samples, heads, sequence, features]. */
#include <math.h>
#include <string.h>

#include "base/elements.h"
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/reduce/reduce.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS };
enum { SAMPLE_AXIS, HEAD_AXIS, QUERY_AXIS, KEY_AXIS };

/* The stages that the scores go through, with the numbers that qk_matmul_output_mode gives them. */
enum { PRODUCTS, CAPPED, MASKED, WEIGHTS, STAGES };

/* An input as [samples, heads, sequence, features]. One with three axes has the heads side by side along its last. */
static lt_node *by_heads(lt_operation *op, int input, const char *name, const char *heads_name) {
    lt_node *x = op->inputs[input];
    int rank = (int)lt_clamp(op->inputs[QUERY]->shape.rank, 3, 4);
    if (!lt_require_rank(op, x, name, rank, rank))
        return NULL;
    int64_t heads = lt_attr_int(op, heads_name, 0), features = x->shape.dims[2];
    if (rank == 4 && heads != 0 && heads != x->shape.dims[1])
        return lt_refuse(op, "%s has %" PRId64 " heads, but %s is %" PRId64, name, x->shape.dims[1], heads_name, heads);
    if (rank == 4)
        return x;
    if (heads <= 0 || features % heads != 0)
        return lt_refuse(op, "%s has %" PRId64 " features, but %s is %" PRId64, name, features, heads_name, heads);
    return lt_move_axis(op->graph, lt_regroup(op->graph, x, 2, 3, 2, (int64_t[]){heads, features / heads}), 2, 1);
}

/* The past keys or values, followed by the new ones. The result is also the node's output with the same index as the
 * input. */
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

/* The mask as bools or as an addend, or NULL without one. A mask that is too short hides the keys past its end. */
static lt_node *fitted_mask(lt_operation *op, const lt_node *scores) {
    lt_graph *graph = op->graph;
    lt_node *mask = lt_operand(op, MASK);
    if (mask && mask->dtype != LT_BOOL)
        mask = lt_cast_like(graph, mask, scores);
    if (mask && op->opset >= 24 && mask->shape.rank > 0) {
        lt_slice_attrs padded = lt_slice_whole(&mask->shape);
        int64_t *keys = &padded.axes[mask->shape.rank - 1].size;
        *keys = lt_max(*keys, scores->shape.dims[KEY_AXIS]);
        lt_store_real(mask->dtype, mask->dtype == LT_BOOL ? 0 : -INFINITY, padded.fill);
        mask = lt_slice(graph, mask, &padded);
    }
    return mask && lt_require_broadcast(op, mask, "the mask", &scores->shape) ? lt_with_rank(graph, mask, 4) : NULL;
}

/* How many keys of each sample are not padding; NULL if all are. */
static lt_node *key_lengths(lt_operation *op, int64_t samples) {
    lt_node *lengths = lt_operand(op, KEY_LENGTHS);
    if (!lengths || !lt_require_vector(op, lengths, "nonpad_kv_seqlen", samples, "samples") ||
        !LT_REQUIRE(op, !lt_operand(op, PAST_KEY), "nonpad_kv_seqlen cannot be given together with a past"))
        return NULL;
    return lt_laid_along(op->graph, lt_cast(op->graph, lengths, LT_I64), SAMPLE_AXIS, 4);
}

/* How many places each key lies after each query. The queries follow the past, or are the last of the valid keys. */
static lt_node *key_distances(lt_operation *op, const lt_shape *scores, lt_node *lengths) {
    lt_graph *graph = op->graph;
    const lt_node *past = lt_operand(op, PAST_KEY);
    lt_node *first = lengths ? lt_affine(graph, lengths, 1, -(double)scores->dims[QUERY_AXIS])
                             : lt_scalar(graph, LT_I64, past ? (double)past->shape.dims[2] : 0);
    lt_node *places = lt_binary(graph, LT_FN_ADD, lt_indices_along(graph, scores, QUERY_AXIS), first);
    return lt_binary(graph, LT_FN_SUB, lt_indices_along(graph, scores, KEY_AXIS), places);
}

/* How far a query sees to one side, or -1 for no limit. */
static int64_t window_size(lt_operation *op, const char *name) {
    int64_t size = lt_attr_int(op, name, -1);
    return LT_REQUIRE(op, size >= -1, "%s is %" PRId64, name, size) ? lt_min(size, LT_MAX_ELEMENTS) : -1;
}

/* The conjunction of two masks. Either may be NULL, which stands for true. */
static lt_node *both(lt_graph *graph, lt_node *a, lt_node *b) {
    return a && b ? lt_binary(graph, LT_FN_AND, a, b) : a ? a : b;
}

/* Which keys each query may see; NULL for all. Sets `may_be_blind` if some query may see none. */
static lt_node *visible_keys(lt_operation *op, const lt_shape *scores, lt_node *mask, lt_node *lengths,
                             bool *may_be_blind) {
    lt_graph *graph = op->graph;
    int64_t left = window_size(op, "left_window_size"), right = window_size(op, "right_window_size");
    if (lt_attr_flag(op, "is_causal", false))
        right = 0;
    *may_be_blind = mask || lengths || left >= 0;
    lt_node *visible = mask;
    if (mask && mask->dtype != LT_BOOL)
        visible = lt_unary(graph, LT_FN_NOT, lt_by_number(graph, LT_FN_EQUAL, mask, -INFINITY));
    if (lengths)
        visible =
            both(graph, visible, lt_binary(graph, LT_FN_LESS, lt_indices_along(graph, scores, KEY_AXIS), lengths));
    lt_node *distances = left >= 0 || right >= 0 ? key_distances(op, scores, lengths) : NULL;
    if (left >= 0)
        visible = both(graph, visible, lt_number_by(graph, LT_FN_LESS_EQUAL, -(double)left, distances));
    if (right >= 0)
        visible = both(graph, visible, lt_by_number(graph, LT_FN_LESS_EQUAL, distances, (double)right));
    return visible;
}

static lt_node *soft_capped(lt_graph *graph, lt_node *scores, double cap) {
    if (cap == 0)
        return scores;
    return lt_affine(graph, lt_unary(graph, LT_FN_TANH, lt_affine(graph, scores, 1 / cap, 0)), cap, 0);
}

/* A query that sees no key gives no weight to any. Its scores are replaced too, so that its gradient holds no NaN. */
static lt_node *softmax_or_zeros(lt_graph *graph, lt_node *scores, lt_node *visible) {
    lt_node *sees = lt_reduce(graph, LT_REDUCE_MAX, visible, 1U << KEY_AXIS);
    return lt_masked(graph, sees, lt_softmax(graph, lt_masked(graph, sees, scores, 0), 1U << KEY_AXIS), 0);
}

/* Fills in the stages after CAPPED. */
static void weigh_keys(lt_operation *op, lt_node **stages, lt_node *lengths) {
    lt_graph *graph = op->graph;
    lt_node *scores = stages[CAPPED], *mask = fitted_mask(op, scores);
    bool may_be_blind;
    lt_node *visible = visible_keys(op, &scores->shape, mask, lengths, &may_be_blind);
    if (mask && mask->dtype != LT_BOOL)
        scores = lt_binary(graph, LT_FN_ADD, scores, mask);
    scores = stages[MASKED] = visible ? lt_masked(graph, visible, scores, -INFINITY) : scores;
    if (lt_asks_for_float64(op, "softmax_precision"))
        scores = lt_cast(graph, scores, LT_F64);
    scores = may_be_blind ? softmax_or_zeros(graph, scores, visible) : lt_softmax(graph, scores, 1U << KEY_AXIS);
    stages[WEIGHTS] = lt_cast_like(graph, scores, stages[CAPPED]);
}

/* The padding of a cache may hold anything, and a weight of 0 would not hide a NaN. */
static lt_node *without_padding(lt_graph *graph, lt_node *value, lt_node *lengths) {
    if (!lengths)
        return value;
    return lt_masked(graph, lt_binary(graph, LT_FN_LESS, lt_indices_along(graph, &value->shape, 2), lengths), value, 0);
}

/* The stage of the scores that the node puts out. ONNX exchanged modes 1 and 2 without a new opset, when it moved the
 * soft cap before the mask. Without a cap, mode 1 would now repeat mode 0, so a model that asks for it means its
 * original sense. */
static int shown_stage(lt_operation *op, double cap) {
    int64_t mode = lt_attr_int(op, "qk_matmul_output_mode", PRODUCTS);
    if (!LT_REQUIRE(op, mode >= 0 && mode < STAGES, "qk_matmul_output_mode is %" PRId64 ", but must be 0 to 3", mode))
        return PRODUCTS;
    return mode == CAPPED && cap == 0 && op->opset < 25 ? MASKED : (int)mode;
}

static void lower_attention(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *query = by_heads(op, QUERY, "Q", "q_num_heads"), *key = with_past(op, KEY, "K");
    lt_node *value = with_past(op, VALUE, "V");
    double cap = lt_attr_float(op, "softcap", 0);
    if (!query || !key || !value || !check_sizes(op, query, key, value) ||
        !LT_REQUIRE(op, cap >= 0, "softcap is %g, but must not be negative", cap) ||
        !LT_REQUIRE(op, lt_dtype_is_float(query->dtype), "Q cannot be %s", lt_dtype_text(query->dtype)))
        return;
    int64_t sharing = query->shape.dims[HEAD_AXIS] / key->shape.dims[HEAD_AXIS];
    lt_node *lengths = key_lengths(op, query->shape.dims[SAMPLE_AXIS]);
    double scale = lt_attr_present(op, "scale") ? lt_attr_float(op, "scale", 1)
                                                : 1 / sqrt((double)lt_max(query->shape.dims[3], 1));
    query = lt_affine(graph, lt_widened(graph, query), scale, 0);
    key = lt_repeat_each(graph, lt_cast_like(graph, key, query), HEAD_AXIS, sharing);
    lt_node *stages[STAGES];
    stages[PRODUCTS] = lt_matrix_product(graph, query, key, true);
    stages[CAPPED] = soft_capped(graph, stages[PRODUCTS], cap);
    if (!stages[CAPPED])
        return;
    weigh_keys(op, stages, lengths);
    value = lt_repeat_each(graph, without_padding(graph, value, lengths), HEAD_AXIS, sharing);
    lt_node *y = lt_matrix_product(graph, stages[WEIGHTS], lt_cast_like(graph, value, query), false);
    lt_give(op, op->inputs[QUERY]->shape.rank == 3 ? lt_merge_axes(graph, lt_move_axis(graph, y, 1, 2), 2, 4) : y);
    lt_node *shown = stages[shown_stage(op, cap)];
    if (lt_output_used(op, 3))
        op->outputs[3] = lt_cast_like(graph, shown, op->inputs[QUERY]);
}

static const lt_operator entries[] = {
    LT_OPERATOR("Attention", 23, 3, 7, lower_attention, 0, NULL),
};

const lt_family lt_family_attention = {entries, LT_COUNT(entries)};
