/* The recognition of attention keeps results and gradients, on random chains and on the forms of causal masks. */
#include <math.h>

#include "ops/attention/gradient.h"
#include "ops/compose.h"
#include "ops/elementwise/random.h"
#include "passes/attention/recognise.h"
#include "passes/autodiff.h"
#include "support/pass_check.h"
#include "support/product_cases.h"
#include "support/random_cases.h"

/* Scores or weights, and where their axes have got to. The factors are two of the batch, the queries and the keys. */
enum { OUTER, INNER, QUERIES, KEYS, FACTORS };

typedef struct chain {
    bench *b;
    lt_node *x;
    int64_t sizes[FACTORS];
} chain;

static const lt_attention_attrs *only_attention(const bench *b) {
    assert_int_equal(count_ops(&b->result, &lt_op_attention), 1);
    assert_int_equal(count_ops(&b->result, &lt_op_matmul), 0);
    return nth_op(&b->result, &lt_op_attention, 0)->attrs;
}

static lt_node *tokens(bench *b, int64_t count) {
    return layer_input(&b->net, SHAPE(2, count, 3));
}

static lt_node *scores_of(bench *b, int64_t queries, int64_t keys) {
    lt_node *left = tokens(b, queries);
    return lt_matrix_product(&b->graph, left, tokens(b, keys), true);
}

static lt_node *attended(bench *b, lt_node *scores) {
    return lt_matrix_product(&b->graph, lt_softmax(&b->graph, scores, 1U << 2), tokens(b, scores->shape.dims[2]),
                             false);
}

/* ---- Random chains ---- */

static lt_node *operand_like(const chain *c, lt_dtype dtype) {
    lt_shape shape = partly_broadcast(&c->b->random, c->x->shape, -1, 0.4);
    lt_node *x = dtype == LT_F32 ? layer_input(&c->b->net, &shape)
                                 : random_literal(&c->b->graph, &c->b->random, dtype, &shape, 0, 1);
    return random_chance(&c->b->random, 0.3) ? lt_broadcast(&c->b->graph, x, &c->x->shape) : x;
}

static lt_node *edited_scores(const chain *c) {
    lt_graph *graph = &c->b->graph;
    lt_node *x = c->x;
    switch (random_int(&c->b->random, 0, 6)) {
    case 0:
        return lt_by_number(graph, LT_FN_DIV, x, -1.5);
    case 1:
        return lt_binary(graph, LT_FN_ADD, operand_like(c, LT_F32), x);
    case 2:
        return lt_binary(graph, LT_FN_SUB, x,
                         lt_binary(graph, LT_FN_ADD, operand_like(c, LT_F32), operand_like(c, LT_F32)));
    case 3:
        return lt_masked(graph, lt_unary(graph, LT_FN_NOT, operand_like(c, LT_BOOL)), x, -3);
    case 4:
        return lt_select(graph, lt_binary(graph, LT_FN_OR, operand_like(c, LT_BOOL), operand_like(c, LT_BOOL)),
                         lt_scalar(graph, LT_F32, 0.5), x);
    case 5:
        return lt_binary(graph, LT_FN_SUB, x,
                         lt_masked(graph, operand_like(c, LT_BOOL), lt_scalar(graph, LT_F32, 2), 1));
    default:
        return x;
    }
}

static lt_node *edited_weights(const chain *c) {
    lt_graph *graph = &c->b->graph;
    if (random_chance(&c->b->random, 0.5))
        return lt_masked(graph, operand_like(c, LT_BOOL), lt_affine(graph, c->x, 2, 0), 0);
    lt_node *numbers = lt_random(graph, lt_scalar(graph, LT_I64, 11), 2, &c->x->shape);
    return lt_select(graph, lt_number_by(graph, LT_FN_LESS_EQUAL, 0.25, numbers), lt_affine(graph, c->x, 1.25, 0),
                     lt_by_number(graph, LT_FN_MUL, c->x, 0));
}

/* Applies `edit` to a view in which the factors are shuffled. Without one, takes the softmax there. */
static void in_random_view(chain *c, lt_node *(*edit)(const chain *c)) {
    lt_graph *graph = &c->b->graph;
    int order[LT_MAX_RANK] = {0}, inverse[LT_MAX_RANK] = {0};
    random_order(&c->b->random, FACTORS, order);
    for (int axis = 0; axis < FACTORS; axis++)
        inverse[order[axis]] = axis;
    lt_shape before = c->x->shape;
    c->x = lt_transpose(graph, lt_regroup(graph, c->x, 0, before.rank, FACTORS, c->sizes), order);
    lt_shape shuffled = c->x->shape;
    if (edit && order[0] < QUERIES && order[1] < QUERIES)
        c->x = lt_merge_axes(graph, c->x, 0, 2);
    c->x = edit ? edit(c) : lt_softmax(graph, c->x, 1U << inverse[KEYS]);
    c->x = lt_reshape(graph, lt_transpose(graph, lt_reshape(graph, c->x, &shuffled), inverse), &before);
}

static lt_node *turned(lt_graph *graph, lt_node *x) {
    return lt_move_axis(graph, x, 2, 1);
}

static lt_node *random_attention(bench *b, bool is_long) {
    lt_graph *graph = &b->graph;
    chain c = {
        b, NULL, {PICK(&b->random, 1, 2), PICK(&b->random, 1, 3), PICK(&b->random, 4, 6), PICK(&b->random, 2, 5)}};
    if (is_long)
        c.sizes[random_int(&b->random, QUERIES, KEYS)] = LT_SHORT_ATTENTION + 3;
    int64_t batch = c.sizes[OUTER] * c.sizes[INNER];
    lt_node *queries = layer_input(&b->net, SHAPE(batch, c.sizes[QUERIES], 3));
    lt_node *keys = layer_input(&b->net, SHAPE(PICK(&b->random, 1, batch), c.sizes[KEYS], 3));
    lt_node *values = layer_input(&b->net, SHAPE(PICK(&b->random, 1, batch), c.sizes[KEYS], PICK(&b->random, 1, 2)));
    c.x = random_chance(&b->random, 0.5) ? lt_matrix_product(graph, lt_affine(graph, queries, 0.5, 0), keys, true)
                                         : turned(graph, lt_matrix_product(graph, keys, turned(graph, queries), false));
    for (int64_t left = random_int(&b->random, 0, 3); left > 0; left--)
        in_random_view(&c, edited_scores);
    in_random_view(&c, NULL);
    if (random_chance(&b->random, 0.4))
        in_random_view(&c, edited_weights);
    return random_chance(&b->random, 0.5) ? lt_matrix_product(graph, c.x, values, false)
                                          : lt_matrix_product(graph, turned(graph, values), c.x, true);
}

static void random_chains_keep_their_results(void **state) {
    bench *b = *state;
    for (int i = 0; i < case_count(150); i++) {
        optimise_checked(b, random_attention(b, i % 8 == 0));
        only_attention(b);
        bench_clear(b);
    }
}

/* Makes the gradients of half the sum of the output's squares, for all inputs, further outputs. */
static void add_gradients(lt_graph *graph) {
    lt_node *y = graph->outputs[0].node, *inputs[2 * LT_MAX_INPUTS] = {0}, *gradients[2 * LT_MAX_INPUTS];
    int count = 0;
    for (int id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->varies && lt_node_source(graph->nodes[id]))
            inputs[count++] = graph->nodes[id];
    assert_int_equal(lt_differentiate(graph, &(lt_seed){y, y}, 1, NULL, inputs, count, gradients, NULL), LT_OK);
    for (int i = 0; i < count; i++)
        lt_graph_output(graph, gradients[i], (lt_port){.slot = graph->outputs[0].port.slot + 1 + i});
}

/* Differentiates `graph` as it is, and optimises into `result` a copy that was differentiated after the recognition. */
static void differentiate_both_ways(bench *b, lt_node *y) {
    lt_graph fused;
    lt_rewrite rewrite;
    layer_output(&b->net, y);
    lt_graph_init(&fused, &b->heap);
    assert_true(lt_rewrite_begin(&rewrite, &b->graph, &fused));
    lt_recognise_trained_attention(&rewrite);
    assert_int_equal(lt_rewrite_end(&rewrite, NULL), LT_OK);
    add_gradients(&fused);
    add_gradients(&b->graph);
    assert_int_equal(lt_optimise(&fused, LT_PRECISION_OF_MODEL, &b->result, NULL), LT_OK);
    lt_graph_release(&fused);
}

static void random_chains_keep_their_gradients(void **state) {
    bench *b = *state;
    for (int i = 0; i < case_count(80); i++) {
        differentiate_both_ways(b, random_attention(b, i % 8 == 0));
        assert_guarantees(&b->result);
        assert_same_results(&b->graph, &b->result, &b->random);
        only_attention(b);
        bench_clear(b);
    }
}

/* ---- Particular cases ---- */

static void comparisons_of_two_ranges_become_diagonals(void **state) {
    bench *b = *state;
    lt_graph *graph = &b->graph;
    for (int form = 0; form < 32; form++) {
        lt_node *scores = scores_of(b, 7, 9);
        lt_node *rows = lt_affine(graph, lt_indices_along(graph, SHAPE(7, 9), 0), 1, form & 1 ? 2 : -1);
        lt_node *columns = lt_indices_along(graph, SHAPE(7, 9), 1);
        lt_node *mask = lt_binary(graph, form & 2 ? LT_FN_LESS : LT_FN_LESS_EQUAL, form & 4 ? rows : columns,
                                  form & 4 ? columns : rows);
        if (form & 8)
            mask = lt_by_number(graph, LT_FN_EQUAL, lt_cast(graph, mask, LT_F32), 0);
        scores = form & 16 ? lt_masked(graph, mask, scores, -4)
                           : lt_binary(graph, LT_FN_ADD, scores, lt_affine(graph, lt_cast(graph, mask, LT_F32), 3, 1));
        optimise_checked(b, attended(b, scores));
        assert_int_equal(only_attention(b)->edit_count, 1);
        assert_int_equal(only_attention(b)->edits[0].input, 0);
        bench_clear(b);
    }
}

static void a_steeper_line_stays_a_tensor(void **state) {
    bench *b = *state;
    lt_graph *graph = &b->graph;
    lt_node *scores = scores_of(b, 7, 9), *rows = lt_affine(graph, lt_indices_along(graph, &scores->shape, 1), 2, 0);
    lt_node *mask = lt_binary(graph, LT_FN_LESS_EQUAL, lt_indices_along(graph, &scores->shape, 2), rows);
    optimise_checked(b, attended(b, lt_masked(graph, mask, scores, -INFINITY)));
    assert_int_not_equal(only_attention(b)->edits[0].input, 0);
}

static void a_causal_mask_with_padding_has_no_tensor_of_the_scores_size(void **state) {
    bench *b = *state;
    lt_graph *graph = &b->graph;
    lt_node *scores = scores_of(b, 40, 40);
    lt_node *causal = lt_binary(graph, LT_FN_LESS_EQUAL, lt_indices_along(graph, &scores->shape, 2),
                                lt_indices_along(graph, &scores->shape, 1));
    lt_node *present = lt_broadcast(graph, layer_input(&b->net, SHAPE(2, 1, 40)), &scores->shape);
    lt_node *mask = lt_binary(graph, LT_FN_AND, causal, lt_by_number(graph, LT_FN_LESS, present, 0.8));
    optimise_checked(b, attended(b, lt_masked(graph, mask, scores, -50)));
    assert_int_equal(only_attention(b)->edit_count, 2);
    for (int id = 0; id < b->result.node_count; id++)
        assert_true(lt_shape_elements(&b->result.nodes[id]->shape) < INT64_C(40) * 40);
}

static void scores_with_another_reader_stay(void **state) {
    bench *b = *state;
    lt_node *scores = scores_of(b, 7, 7), *y = attended(b, lt_affine(&b->graph, scores, 2, 0));
    layer_output(&b->net, lt_reduce(&b->graph, LT_REDUCE_MAX, scores, 1));
    optimise_checked(b, y);
    assert_int_equal(count_ops(&b->result, &lt_op_attention), 0);
}

static void a_product_over_the_queries_stays(void **state) {
    bench *b = *state;
    lt_node *weights = lt_softmax(&b->graph, scores_of(b, 7, 7), 1U << 2);
    optimise_checked(b, lt_matrix_product(&b->graph, turned(&b->graph, weights), tokens(b, 7), false));
    assert_int_equal(count_ops(&b->result, &lt_op_attention), 0);
}

static void attention_between_channels_stays(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(1, 8, 2000));
    lt_node *scores = lt_affine(&b->graph, lt_matrix_product(&b->graph, x, x, true), 1e-3, 0);
    optimise_checked(b, lt_matrix_product(&b->graph, lt_softmax(&b->graph, scores, 1U << 2), x, false));
    assert_int_equal(count_ops(&b->result, &lt_op_attention), 0);
}

static int gradient_nodes(bench *b, int64_t queries, int64_t keys, const lt_shape *bias) {
    lt_node *scores = scores_of(b, queries, keys);
    if (bias)
        scores = lt_binary(&b->graph, LT_FN_ADD, scores, layer_input(&b->net, bias));
    differentiate_both_ways(b, attended(b, scores));
    int count = count_ops(&b->result, &lt_op_attention_gradient);
    bench_clear(b);
    return count;
}

static void gradients_share_a_pass_unless_that_stops_a_stream(void **state) {
    assert_int_equal(gradient_nodes(*state, 49, 49, SHAPE(49, 49)), 1);
    assert_int_equal(gradient_nodes(*state, 5000, 5000, NULL), 1);
    assert_int_equal(gradient_nodes(*state, 5000, 77, NULL), 2);
    assert_int_equal(gradient_nodes(*state, 5000, 5000, SHAPE(5000, 5000)), 3);
}

static void the_gradient_reads_the_operands_that_the_attention_read(void **state) {
    bench *b = *state;
    lt_node *image = lt_unary(&b->graph, LT_FN_TANH, layer_input(&b->net, SHAPE(2, 3, 4, 5)));
    lt_node *x = turned(&b->graph, lt_merge_axes(&b->graph, image, 2, 4));
    lt_node *weights = lt_softmax(&b->graph, lt_matrix_product(&b->graph, x, x, true), 1U << 2);
    differentiate_both_ways(b, lt_matrix_product(&b->graph, weights, x, false));
    assert_same_results(&b->graph, &b->result, &b->random);
    for (int i = LT_QUERIES; i <= LT_VALUES; i++)
        assert_ptr_equal(nth_op(&b->result, &lt_op_attention_gradient, 0)->inputs[i],
                         nth_op(&b->result, &lt_op_attention, 0)->inputs[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pass_test(random_chains_keep_their_results),
        pass_test(random_chains_keep_their_gradients),
        pass_test(comparisons_of_two_ranges_become_diagonals),
        pass_test(a_steeper_line_stays_a_tensor),
        pass_test(a_causal_mask_with_padding_has_no_tensor_of_the_scores_size),
        pass_test(scores_with_another_reader_stay),
        pass_test(a_product_over_the_queries_stays),
        pass_test(attention_between_channels_stays),
        pass_test(gradients_share_a_pass_unless_that_stops_a_stream),
        pass_test(the_gradient_reads_the_operands_that_the_attention_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
