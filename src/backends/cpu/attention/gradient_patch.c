/* A patch takes its keys a block at a time. The gradients of a block's keys and values are summed in the scratch while
 * all the strips of queries go by, and each strip adds its own gradient to the output. */
#include "backends/cpu/attention/gradient_patch.h"

#include <math.h>

#define NARROW_FEATURES 256 /* With more features than this in a key and a value, a block has half as many keys. */

typedef struct workspace {
    float *keys, *values, *key_sums, *value_sums;       /* These have a row for each key of a block. */
    float *query_rows, *given_rows;                     /* These have a row for each query of a strip. */
    float *queries, *given, *query_sums;                /* These strips have a row for each feature. */
    float *weights, *gradients, *slopes, *operand_room; /* These strips have a row for each key. */
} workspace;

typedef struct worker {
    lt_head head;
    workspace space;
    unsigned parts;
    int given_input; /* The input with the gradient of the result. */
    bool has_sums;   /* True once a strip has contributed to the sums of the current block. */

    /* These are for the current strip. A mean is that of the weights' gradients, weighted by the weights. */
    lt_softmax_lines softmax;
    float means[LT_STRIP];
} worker;

int64_t lt_patch_block_keys(const lt_node *node) {
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    bool whole = lt_attention_is_short(node->attrs) || sizes.depth + sizes.width <= NARROW_FEATURES;
    return whole ? LT_MOST_BLOCK_KEYS : LT_MOST_BLOCK_KEYS / 2;
}

static workspace carve_workspace(const lt_node *node, int64_t keys, lt_carver *carver) {
    const lt_attention_attrs *attrs = node->attrs;
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    int64_t key_row = lt_feature_stride(sizes.depth), value_row = lt_feature_stride(sizes.width);
    bool of_keys = attrs->parts >> LT_OF_KEYS & 1, of_values = attrs->parts >> LT_OF_VALUES & 1;
    keys = lt_min(keys, lt_patch_block_keys(node));
    workspace w;
    w.keys = lt_carve(carver, keys * key_row);
    w.values = lt_carve(carver, keys * value_row);
    w.key_sums = lt_carve(carver, of_keys ? keys * key_row : 0);
    w.value_sums = lt_carve(carver, of_values ? keys * value_row : 0);
    w.query_rows = lt_carve(carver, LT_STRIP * key_row);
    w.given_rows = lt_carve(carver, LT_STRIP * value_row);
    w.queries = w.query_sums = lt_carve(carver, sizes.depth * LT_STRIP); /* The first is dead before the second. */
    w.given = lt_carve(carver, sizes.width * LT_STRIP);
    w.weights = lt_carve(carver, keys * LT_STRIP);
    w.gradients = lt_carve(carver, keys * LT_STRIP);
    w.slopes = lt_carve(carver, attrs->cap != 0 ? keys * LT_STRIP : 0);
    w.operand_room = lt_carve(carver, lt_operand_floats(attrs, keys));
    return w;
}

int64_t lt_patch_floats(const lt_node *node, int64_t keys) {
    lt_carver counter = {0};
    carve_workspace(node, keys, &counter);
    return counter.floats;
}

static bool wants(const worker *w, lt_gradient_part part) {
    return w->parts >> part & 1;
}

/* ---- Loads and stores ---- */

static lt_token_rows whole_rows(worker *w, int input, lt_range tokens) {
    const lt_shape *shape = &w->head.call->node->inputs[input]->shape;
    return lt_input_rows(&w->head, input, tokens, (lt_range){0, shape->dims[shape->rank - 1]});
}

/* Returns true if all the numbers are finite. */
static bool load_rows(worker *w, int input, lt_range tokens, float scale, float *to) {
    lt_token_rows rows = whole_rows(w, input, tokens);
    return w->head.kernels->load_rows(&rows, scale, to, lt_feature_stride(rows.columns));
}

static void load_strip(worker *w, int input, lt_range queries, float scale, float *to) {
    lt_token_rows rows = whole_rows(w, input, queries);
    w->head.kernels->load_strip(&rows, scale, to);
}

/* Clips some tokens and some of a part's columns to the call's region. Returns their rows in the output. */
static lt_token_rows clipped(worker *w, lt_gradient_part part, lt_range *tokens, lt_range *columns) {
    const lt_call *call = w->head.call;
    int64_t first = lt_part_columns(call->node, part).lo;
    lt_range own = lt_range_common((lt_range){first + columns->lo, first + columns->hi},
                                   lt_range_of(&call->region, call->region.rank - 1));
    *tokens = lt_range_common(*tokens, lt_range_of(&call->region, w->head.attrs->token_axis));
    *columns = (lt_range){own.lo - first, own.hi - first};
    return lt_output_rows(&w->head, *tokens, own);
}

/* The strip's rows are the part's `columns`. A strip lies wholly inside the region's tokens, or wholly outside. */
static void store_strip(worker *w, lt_gradient_part part, const float *strip, lt_range columns, float scale) {
    lt_range queries = w->head.block.queries, kept = columns;
    lt_token_rows rows = clipped(w, part, &queries, &kept);
    if (rows.count > 0)
        w->head.kernels->store_strip(strip + (kept.lo - columns.lo) * LT_STRIP, NULL, scale,
                                     !lt_attention_is_short(w->head.attrs), &rows);
}

static void store_sums(worker *w, lt_gradient_part part, const float *sums, lt_range keys, int64_t features) {
    lt_range kept = keys, columns = {0, features};
    lt_token_rows rows = clipped(w, part, &kept, &columns);
    int64_t stride = lt_feature_stride(features);
    if (rows.count > 0)
        w->head.kernels->store_rows(sums + (kept.lo - keys.lo) * stride + columns.lo, stride,
                                    !lt_attention_is_short(w->head.attrs), &rows);
}

/* The lanes beyond the queries get statistics that keep their weights ordinary numbers. */
static void load_statistics(worker *w, lt_range queries) {
    float lines[LT_STATISTICS][LT_STRIP];
    load_strip(w, w->given_input + LT_SAVED_STATISTICS, queries, 1, &lines[0][0]);
    load_strip(w, w->given_input + LT_RESULT_PRODUCTS, queries, 1, w->means);
    for (int64_t lane = 0, count = lt_range_length(queries); lane < LT_STRIP; lane++) {
        w->softmax.largest[lane] = lane < count ? lines[LT_LARGEST_SCORE][lane] : INFINITY;
        w->softmax.sum[lane] = lane < count ? lines[LT_SUM_OF_POWERS][lane] : 1;
    }
}

/* ---- One block ---- */

/* Turns scores into the softmax's weights. */
static void find_weights(worker *w, const lt_strip *scores) {
    const lt_attention_kernels *kernels = w->head.kernels;
    bool is_short = lt_attention_is_short(w->head.attrs);
    float factors[LT_STRIP];
    if (is_short) {
        lt_softmax_start(&w->softmax);
        kernels->take_scores(scores, &w->softmax, factors);
    }
    for (int lane = 0; lane < LT_STRIP; lane++)
        factors[lane] = 1 / w->softmax.sum[lane];
    if (is_short)
        kernels->scale(scores, factors, 0);
    else
        kernels->weigh(scores, w->softmax.largest, factors);
}

/* Returns the gradients of the scores after their edits. */
static lt_strip score_gradients(worker *w, const lt_strip *weights) {
    lt_head *head = &w->head;
    lt_strip gradients = {w->space.gradients, weights->rows, weights->lanes};
    load_strip(w, w->given_input, head->block.queries, head->attrs->weight_scale, w->space.given);
    head->kernels->multiply(&(lt_block_product){
        gradients.rows, head->sizes.width, gradients.lanes, w->space.values, lt_feature_stride(head->sizes.width), 1,
        w->space.given, LT_STRIP, .sums = gradients.data, .sums_row = LT_STRIP, .upcoming = &head->upcoming});
    lt_edit_weights(head, &gradients);
    if (lt_attention_is_short(head->attrs))
        head->kernels->sum_products(weights, gradients.data, w->means);
    head->kernels->through_softmax(&gradients, weights->data, w->means);
    return gradients;
}

/* Adds to each key's sums the strip's row for that key times `rows`, which has a row for each query. */
static void sum_over_queries(worker *w, const lt_strip *strip, const float *rows, int64_t features, float *sums) {
    int64_t stride = lt_feature_stride(features);
    w->head.kernels->multiply(&(lt_block_product){strip->rows, strip->lanes, features, strip->data, LT_STRIP, 1, rows,
                                                  stride, sums, stride, w->has_sums, NULL, &w->head.upcoming});
}

static void pass_on(worker *w, const lt_strip *gradients) {
    lt_head *head = &w->head;
    const lt_attention_attrs *attrs = head->attrs;
    int64_t depth = head->sizes.depth;
    lt_reverse_edits(head, gradients, attrs->score_edits - attrs->later_edits, attrs->score_edits);
    if (wants(w, LT_OF_SCORES))
        store_strip(w, LT_OF_SCORES, gradients->data, head->block.keys, 1);
    lt_reverse_edits(head, gradients, 0, attrs->score_edits - attrs->later_edits);
    if (attrs->cap != 0)
        head->kernels->scale(gradients, w->space.slopes, LT_STRIP);
    if (wants(w, LT_OF_KEYS))
        sum_over_queries(w, gradients, w->space.query_rows, depth, w->space.key_sums);
    if (!wants(w, LT_OF_QUERIES))
        return;
    head->kernels->multiply(&(lt_block_product){
        depth, gradients->rows, gradients->lanes, w->space.keys, 1, lt_feature_stride(depth), gradients->data, LT_STRIP,
        .sums = w->space.query_sums, .sums_row = LT_STRIP, .upcoming = &head->upcoming});
    store_strip(w, LT_OF_QUERIES, w->space.query_sums, (lt_range){0, depth}, attrs->scale);
}

static void run_block(worker *w, lt_scores block) {
    lt_head *head = &w->head;
    float voids[LT_STRIP];

    load_strip(w, LT_QUERIES, block.queries, head->attrs->scale, w->space.queries);
    lt_strip weights =
        lt_compute_scores(head, block, w->space.queries, w->space.keys, w->space.weights, w->space.slopes);
    find_weights(w, &weights);
    bool has_voids = lt_find_void_rows(head->attrs, &w->softmax, voids);
    if (has_voids)
        lt_clear_lanes(head, &weights, voids);
    bool reaches_scores = w->parts != 1U << LT_OF_VALUES;
    lt_strip gradients = reaches_scores ? score_gradients(w, &weights) : (lt_strip){0};
    if (has_voids)
        lt_clear_lanes(head, &gradients, voids);
    if (wants(w, LT_OF_VALUES)) {
        lt_edit_weights(head, &weights);
        sum_over_queries(w, &weights, w->space.given_rows, head->sizes.width, w->space.value_sums);
    }
    if (reaches_scores)
        pass_on(w, &gradients);
    w->has_sums = true;
}

/* ---- The patch ---- */

/* True if the weights of a hidden block are 0 and not NaN, and stay so in the gradients of its scores. */
static bool rows_are_ordinary(const worker *w, int64_t count) {
    for (int64_t lane = 0; lane < count; lane++)
        if (!(w->softmax.sum[lane] > 0) || !isfinite(w->means[lane]))
            return false;
    return true;
}

/* A hidden block is left out only if all its terms are 0, since a factor of 0 does not hide NaN or infinity. */
static void run_strip(worker *w, lt_scores block, bool finite) {
    const lt_attention_attrs *attrs = w->head.attrs;
    bool is_short = lt_attention_is_short(attrs);
    if (wants(w, LT_OF_KEYS))
        finite &= load_rows(w, LT_QUERIES, block.queries, attrs->scale, w->space.query_rows);
    if (wants(w, LT_OF_VALUES))
        finite &= load_rows(w, w->given_input, block.queries, attrs->weight_scale, w->space.given_rows);
    if (!is_short)
        load_statistics(w, block.queries);
    if (is_short || !finite || !lt_block_is_hidden(attrs, block) ||
        !rows_are_ordinary(w, lt_range_length(block.queries)))
        run_block(w, block);
}

/* Returns the strip that starts at a query. It stops at an end of the region's tokens. */
static lt_range strip_from(const worker *w, lt_range queries, int64_t query) {
    lt_range own = lt_range_of(&w->head.call->region, w->head.attrs->token_axis);
    if (w->parts & LT_QUERY_PARTS && query < own.hi)
        queries.hi = lt_min(queries.hi, query < own.lo ? own.lo : own.hi);
    return lt_span_from(queries, query, LT_STRIP);
}

static void announce_output(worker *w, lt_gradient_part part, lt_range tokens, int64_t features) {
    if (wants(w, part))
        lt_announce(&w->head, clipped(w, part, &tokens, &(lt_range){0, features}));
}

/* Announces what is stored or loaded once this strip's products are done. */
static void announce_rows(worker *w, lt_scores block, lt_range next) {
    lt_attention_sizes sizes = w->head.sizes;
    announce_output(w, LT_OF_QUERIES, block.queries, sizes.depth);
    if (lt_range_length(next) == 0) {
        announce_output(w, LT_OF_KEYS, block.keys, sizes.depth + (wants(w, LT_OF_VALUES) ? sizes.width : 0));
        return;
    }
    lt_announce(&w->head, whole_rows(w, LT_QUERIES, next));
    lt_announce(&w->head, whole_rows(w, w->given_input, next));
}

static void run_keys(worker *w, lt_range queries, lt_range keys) {
    bool finite = load_rows(w, LT_KEYS, keys, 1, w->space.keys);
    finite &= load_rows(w, LT_VALUES, keys, 1, w->space.values);
    w->has_sums = false;
    for (lt_range strip = {.hi = queries.lo}; strip.hi < queries.hi;) {
        strip = strip_from(w, queries, strip.hi);
        announce_rows(w, (lt_scores){strip, keys}, strip_from(w, queries, strip.hi));
        run_strip(w, (lt_scores){strip, keys}, finite);
    }
    if (w->has_sums && wants(w, LT_OF_KEYS))
        store_sums(w, LT_OF_KEYS, w->space.key_sums, keys, w->head.sizes.depth);
    if (w->has_sums && wants(w, LT_OF_VALUES))
        store_sums(w, LT_OF_VALUES, w->space.value_sums, keys, w->head.sizes.width);
}

void lt_run_patch(const lt_call *call, const lt_patch *patch, float *scratch) {
    lt_range keys = patch->scores.keys;
    worker w;
    w.space = carve_workspace(call->node, lt_range_length(keys), &(lt_carver){scratch, 0});
    w.parts = patch->parts;
    w.given_input = lt_first_gradient_input(call->node);
    lt_head_start(&w.head, call, patch->head, w.space.operand_room);
    int64_t blocks = lt_ceil_div(lt_range_length(keys), lt_patch_block_keys(call->node));
    for (int64_t block = 0; block < blocks; block++)
        run_keys(&w, patch->scores.queries, lt_range_piece(keys, 2, blocks, block));
}
