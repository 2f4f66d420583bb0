/* Attention and its gradient, with the whole row of scores of one query at a time. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/attention/gradient.h"
#include "ops/elementwise/random.h"
#include "support/naive.h"

typedef struct query {
    const lt_node *node;
    const lt_attention_attrs *attrs;
    double *const *values;
    lt_attention_sizes sizes;
    int64_t index[LT_MAX_RANK], token;
    double *bounded, *weights; /* For each key: the product after its tanh, and the softmax's weight. */
    double largest, sum;
    bool is_void;
} query;

static int64_t place_of(const query *q, const lt_node *tensor, int64_t token, int64_t column) {
    int64_t index[LT_MAX_RANK];
    memcpy(index, q->index, sizeof index);
    index[q->attrs->token_axis] = token;
    index[tensor->shape.rank - 1] = column;
    return naive_position(&tensor->shape, index);
}

static double input_at(const query *q, int input, int64_t token, int64_t column) {
    const lt_node *tensor = q->node->inputs[input];
    return q->values[tensor->id][place_of(q, tensor, token, column)];
}

static bool survives_dropout(const query *q, const lt_edit *edit, int64_t key) {
    int last = q->node->shape.rank - 1;
    int64_t position = key * q->attrs->strides[last];
    for (int axis = 0; axis < last; axis++)
        position += q->index[axis] * q->attrs->strides[axis];
    uint64_t secret = lt_random_key((int64_t)input_at(q, edit->input, 0, 0), q->attrs->stream, position);
    return edit->ratio <= lt_uniform(secret, (uint32_t)position);
}

/* Applies the edits from `first` to before `end` to a number, or with `gradient` takes one back through them. */
static double edited(const query *q, int first, int end, int64_t key, double x, bool gradient) {
    for (const lt_edit *edit = q->attrs->edits + first; edit < q->attrs->edits + end; edit++) {
        double operand = edit->input ? input_at(q, edit->input, q->token, key) : key - q->token > edit->offset;
        if (edit->action == LT_EDIT_DROP)
            x *= survives_dropout(q, edit, key);
        else if (edit->action == LT_EDIT_ADD)
            x += gradient ? 0 : operand;
        else if (edit->action == LT_EDIT_ADD_EITHER)
            x += gradient ? 0 : operand != 0 ? edit->if_true : edit->fill;
        else if ((operand != 0) == (edit->action == LT_EDIT_HIDE))
            x = gradient ? 0 : edit->fill;
    }
    return x;
}

static double edited_weight(const query *q, int64_t key, double x) {
    return edited(q, q->attrs->score_edits, q->attrs->edit_count, key, x, false) * q->attrs->weight_scale;
}

static void weigh_keys(query *q) {
    const lt_attention_attrs *attrs = q->attrs;
    q->largest = -INFINITY;
    q->sum = 0;
    for (int64_t key = 0; key < q->sizes.keys; key++) {
        double product = 0;
        for (int64_t d = 0; d < q->sizes.depth; d++)
            product += input_at(q, LT_QUERIES, q->token, d) * attrs->scale * input_at(q, LT_KEYS, key, d);
        q->bounded[key] = tanh(product);
        q->weights[key] =
            edited(q, 0, attrs->score_edits, key, attrs->cap != 0 ? attrs->cap * q->bounded[key] : product, false);
        q->largest = fmax(q->largest, q->weights[key]);
    }
    for (int64_t key = 0; key < q->sizes.keys; key++)
        q->sum += q->weights[key] = exp(q->weights[key] - (q->largest == -INFINITY ? 0 : q->largest));
    q->is_void =
        attrs->void_rows != LT_VOID_NONE && (q->sum == 0 || (attrs->void_rows == LT_VOID_IF_NAN && isnan(q->sum)));
    for (int64_t key = 0; key < q->sizes.keys; key++)
        q->weights[key] = q->is_void ? 0 : q->weights[key] / q->sum;
}

static void for_each_query(const lt_node *node, double *const *values, double *out,
                           void (*visit)(const query *q, double *out)) {
    query q = {node, node->attrs, values, .sizes = lt_attention_sizes_of(node)};
    q.bounded = calloc(2 * (size_t)q.sizes.keys, sizeof(double));
    assert_non_null(q.bounded);
    q.weights = q.bounded + q.sizes.keys;
    lt_region all = lt_region_whole(&node->shape);
    all.hi[q.attrs->token_axis] = q.sizes.queries;
    do {
        q.token = q.index[q.attrs->token_axis];
        weigh_keys(&q);
        visit(&q, out);
    } while (lt_region_next(&all, all.rank - 1, q.index));
    free(q.bounded);
}

static void attend(const query *q, double *out) {
    double *row = out + place_of(q, q->node, q->token, 0);
    for (int64_t key = 0; key < q->sizes.keys; key++) {
        double weight = edited_weight(q, key, q->weights[key]);
        for (int64_t e = 0; e < q->sizes.width; e++)
            row[e] += weight * input_at(q, LT_VALUES, key, e);
    }
    if (q->attrs->statistics) {
        row[q->sizes.width + LT_LARGEST_SCORE] = q->largest;
        row[q->sizes.width + LT_SUM_OF_POWERS] = q->sum;
    }
}

void naive_attention(const lt_node *node, double *const *values, double *out) {
    for_each_query(node, values, out, attend);
}

static double weight_gradient(const query *q, int64_t key) {
    double sum = 0;
    for (int64_t e = 0; e < q->sizes.width; e++)
        sum += input_at(q, lt_first_gradient_input(q->node), q->token, e) * input_at(q, LT_VALUES, key, e);
    return edited_weight(q, key, sum);
}

/* Adds a multiple of one row of an input to one row of a part. */
static void add_row(const query *q, double *out, lt_gradient_part part, int64_t to, double factor, int input,
                    int64_t from) {
    lt_range columns = lt_part_columns(q->node, part);
    for (int64_t column = columns.lo; column < columns.hi; column++)
        out[place_of(q, q->node, to, column)] += factor * input_at(q, input, from, column - columns.lo);
}

/* The saved statistics are not trusted, and are computed again. */
static void pass_back(const query *q, double *out) {
    const lt_attention_attrs *attrs = q->attrs;
    int earlier = attrs->score_edits - attrs->later_edits;
    double mean = 0;
    for (int64_t key = 0; key < q->sizes.keys; key++)
        mean += q->weights[key] * weight_gradient(q, key);
    for (int64_t key = 0; key < q->sizes.keys; key++) {
        double score = q->is_void ? 0 : q->weights[key] * (weight_gradient(q, key) - mean);
        score = edited(q, earlier, attrs->score_edits, key, score, true);
        if (attrs->parts >> LT_OF_SCORES & 1)
            out[place_of(q, q->node, q->token, lt_part_columns(q->node, LT_OF_SCORES).lo + key)] = score;
        score = edited(q, 0, earlier, key, score, true) * attrs->scale;
        if (attrs->cap != 0)
            score *= attrs->cap * (1 - q->bounded[key] * q->bounded[key]);
        add_row(q, out, LT_OF_QUERIES, q->token, score, LT_KEYS, key);
        add_row(q, out, LT_OF_KEYS, key, score, LT_QUERIES, q->token);
        add_row(q, out, LT_OF_VALUES, key, edited_weight(q, key, q->weights[key]), lt_first_gradient_input(q->node),
                q->token);
    }
}

void naive_attention_gradient(const lt_node *node, double *const *values, double *out) {
    for_each_query(node, values, out, pass_back);
}
