#include "backends/script/attention.h"

#include "backends/script/sizes.h"
#include "ops/attention/gradient.h"

/* The replayer takes as many queries at a time as have this many scores together, and at least one. */
#define MOST_SCORES (INT64_C(1) << 24)

/* These count the floats that the replayer may hold for each such score, and for each query. */
#define EDIT_FLOATS 2
#define DROPOUT_FLOATS 10
#define QUERY_FLOATS 12

static void describe_edit(const lt_edit *edit, lt_describer *to) {
    static const char *const actions[] = {[LT_EDIT_ADD] = "add",
                                          [LT_EDIT_ADD_EITHER] = "add_either",
                                          [LT_EDIT_KEEP] = "keep",
                                          [LT_EDIT_HIDE] = "hide",
                                          [LT_EDIT_DROP] = "drop"};
    to->word(to, "actions", actions[edit->action]);
    lt_describe_integer(to, "inputs", edit->input);
    lt_describe_integer(to, "offsets", edit->offset);
    lt_describe_real(to, "fills", edit->fill);
    lt_describe_real(to, "numbers", edit->if_true);
}

static void describe_attention(const lt_node *node, lt_describer *to) {
    static const char *const void_rows[] = {
        [LT_VOID_NONE] = "none", [LT_VOID_IF_MASKED] = "masked", [LT_VOID_IF_NAN] = "nan"};
    const lt_attention_attrs *attrs = node->attrs;
    for (int i = 0; i < attrs->edit_count; i++)
        describe_edit(&attrs->edits[i], to);
    lt_describe_integer(to, "score_edits", attrs->score_edits);
    lt_describe_integer(to, "token_axis", attrs->token_axis);
    lt_describe_integer(to, "sum_axis", attrs->sum_axis);
    lt_describe_integer(to, "stream", (int64_t)attrs->stream);
    to->numbers(to, "strides", LT_I64, attrs->strides, node->shape.rank);
    lt_describe_real(to, "scale", attrs->scale);
    lt_describe_real(to, "weight_scale", attrs->weight_scale);
    lt_describe_real(to, "cap", attrs->cap);
    to->word(to, "void_rows", void_rows[attrs->void_rows]);
    lt_describe_integer(to, "most_scores", MOST_SCORES);
}

static void describe_gradient(const lt_node *node, lt_describer *to) {
    describe_attention(node, to);
    lt_describe_integer(to, "later_edits", ((const lt_attention_attrs *)node->attrs)->later_edits);
    for (lt_gradient_part part = 0; part < LT_PARTS; part++)
        lt_describe_integer(to, "part_ends", lt_part_columns(node, part).hi);
}

/* The temporaries for a rectangle of scores, of which the replayer holds `copies` tensors. A product also copies its
 * operands densely, broadcast over the batch. */
static int64_t rectangle_bytes(const lt_node *node, const lt_region *region, int64_t queries, int64_t keys,
                               int64_t copies) {
    const lt_attention_attrs *attrs = node->attrs;
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    lt_shape extent = lt_region_extent(region);
    int64_t batch = lt_attention_batch(node, &extent), floats = copies + (attrs->edit_count > 0 ? EDIT_FLOATS : 0);
    if (batch == 0 || queries == 0 || keys == 0)
        return 0;
    for (int i = attrs->score_edits; i < attrs->edit_count; i++)
        floats += attrs->edits[i].action == LT_EDIT_DROP ? DROPOUT_FLOATS : 0;
    int64_t rows = lt_clamp(MOST_SCORES / (batch * keys), 1, queries), features = sizes.depth + sizes.width;
    return LT_FLOAT_BYTES * batch * (rows * (keys * floats + 3 * features + QUERY_FLOATS) + keys * (2 * features + 4));
}

static int64_t attention_temporaries(const lt_node *node, const lt_region *region) {
    lt_scores scores = lt_attention_scores(node, region);
    return rectangle_bytes(node, region, lt_range_length(scores.queries), lt_range_length(scores.keys), 1);
}

const lt_replay lt_replay_attention = {describe_attention, attention_temporaries};

/* With parts of both kinds, the replayer goes through a band of rows and a band of columns. */
static int64_t gradient_temporaries(const lt_node *node, const lt_region *region) {
    const lt_attention_attrs *attrs = node->attrs;
    lt_scores scores = lt_gradient_scores(node, region);
    int64_t queries = lt_range_length(scores.queries), keys = lt_range_length(scores.keys);
    int64_t own = lt_range_length(lt_range_of(region, attrs->token_axis)), copies = 3 + (attrs->cap != 0);
    if (lt_attention_is_short(attrs) || !(attrs->parts & LT_QUERY_PARTS) || !(attrs->parts & LT_KEY_PARTS))
        return rectangle_bytes(node, region, queries, keys, copies);
    return lt_max(rectangle_bytes(node, region, lt_min(own, queries), keys, copies),
                  rectangle_bytes(node, region, queries, lt_min(own, keys), copies));
}

const lt_replay lt_replay_attention_gradient = {describe_gradient, gradient_temporaries};
