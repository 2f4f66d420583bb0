/* Tests the order of nodes. */
#include "support/pass_check.h"

static lt_node *add(bench *b, lt_node *x, lt_node *y) {
    return lt_binary(&b->graph, LT_FN_ADD, x, y);
}

static lt_node *stem(bench *b, int64_t channels) {
    return layer_conv(&b->net, layer_input(&b->net, SHAPE(1, 3, 12, 11)), channels, 3);
}

static void every_output_has_a_node_of_its_own(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(2, 3)), *y = layer_relu(&b->net, x);
    lt_node *large = lt_unary(&b->graph, LT_FN_NEG, layer_weight(&b->net, SHAPE(4000), 0, 1));
    lt_node *outputs[] = {x, x, y, y, lt_scalar(&b->graph, LT_I64, 3), large, large};
    for (int i = 0; i < LT_COUNT(outputs); i++)
        layer_output(&b->net, outputs[i]);
    optimise_checked(b, layer_with_scalar(&b->net, LT_FN_MUL, y, 1));
}

static void interleaved_branches_run_one_after_another(void **state) {
    bench *b = *state;
    lt_node *towers[4];
    for (int i = 0; i < 4; i++)
        towers[i] = layer_input(&b->net, SHAPE(1, 2, 8, 8));
    for (int depth = 0; depth < 3; depth++)
        for (int i = 0; i < 4; i++)
            towers[i] = layer_conv(&b->net, towers[i], depth == 2 ? 2 : i == 2 ? 32 : 16, 1);
    optimise_checked(b, lt_concat(&b->graph, towers, 4, 1));
    assert_int_equal(peak_live_bytes(&b->result), 32 * 8 * 8 * sizeof(float)); /* The widest branch goes first. */
}

static void statistics_follow_their_tensor(void **state) {
    bench *b = *state;
    for (int grouped = 0; grouped <= 1; grouped++, bench_clear(b)) {
        lt_node *x = stem(b, 6), *side = layer_conv(&b->net, layer_conv(&b->net, x, 6, 3), 6, 3);
        lt_node *normalised = grouped ? layer_group_norm(&b->net, x, 2) : layer_instance_norm(&b->net, x);
        optimise_checked(b, add(b, side, normalised));
        int first = nth_op(&b->result, &lt_op_conv, 0)->id;
        assert_int_equal(nth_op(&b->result, &lt_op_reduce, 0)->id, first + 1);
        assert_int_equal(nth_op(&b->result, &lt_op_reduce, 1)->id, first + 2);
    }
}

static void a_narrow_head_runs_before_the_trunk_goes_on(void **state) {
    bench *b = *state;
    lt_node *x = stem(b, 16), *heads[3];
    int64_t trunk_bytes = lt_node_bytes(x);
    for (int i = 0; i < 3; i++) {
        heads[i] = layer_conv(&b->net, x, 2, 1);
        x = layer_conv(&b->net, x, 16, 1);
    }
    layer_output(&b->net, x);
    optimise_checked(b, lt_concat(&b->graph, heads, 3, 1));
    assert_true(peak_live_bytes(&b->result) < 3 * trunk_bytes);
}

static void nothing_stands_between_attention_weights_and_their_reader(void **state) {
    bench *b = *state;
    lt_node *tokens = layer_input(&b->net, SHAPE(1, 70, 4));
    lt_matmul_spec scores = {.left = tokens, .right = tokens, .right_transposed = true};
    /* A softmax over the queries keeps the products from becoming the attention primitive. */
    lt_matmul_spec mix = {.left = layer_softmax(&b->net, lt_matmul(&b->graph, &scores), 1)};
    mix.right = layer_linear(&b->net, tokens, 4);
    optimise_checked(b, lt_matmul(&b->graph, &mix));
    const lt_node *mixed = b->result.outputs[0].node;
    assert_int_equal(lt_matmul_spec_of(mixed).left->id, mixed->id - 2);
}

static void shared_weights_are_prepared_for_each_call(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(1, 12, 32));
    lt_conv_spec spec = {.weights = layer_weight(&b->net, SHAPE(32, 32, 3), -0.1, 0.1),
                         .attrs = same_conv(32, 3, 1).attrs};
    lt_node *scale = layer_weight(&b->net, SHAPE(32), 0.5, 1.5);
    for (int call = 0; call < 5; call++) {
        spec.input = x;
        x = layer_relu(&b->net, lt_binary(&b->graph, LT_FN_MUL, lt_conv(&b->graph, &spec), scale));
    }
    optimise_checked(b, x);
    const lt_node *stored = lt_conv_spec_of(nth_op(&b->result, &lt_op_conv, 0)).weights->inputs[0];
    for (int call = 0; call < 5; call++) {
        const lt_node *conv = nth_op(&b->result, &lt_op_conv, call), *scaled = lt_conv_spec_of(conv).weights;
        assert_int_equal(scaled->id, conv->id - 2);
        assert_ptr_equal(scaled->inputs[0], stored);
    }
}

static void constant_convolutions_get_their_own_packing_too(void **state) {
    bench *b = *state;
    const lt_shape *shape = SHAPE(1, 600, 4);
    lt_node *x = layer_input(&b->net, shape), *constant = layer_weight(&b->net, shape, -1, 1);
    lt_conv_spec spec = {.weights = layer_weight(&b->net, SHAPE(4, 4, 1), -1, 1), .attrs = same_conv(4, 1, 1).attrs};
    for (int call = 0; call < 2; call++) {
        spec.input = constant;
        spec.epilogue.residual = lt_unary(&b->graph, LT_FN_TANH, constant);
        constant = lt_conv(&b->graph, &spec);
    }
    layer_output(&b->net, add(b, x, constant));
    optimise_checked(b, lt_binary(&b->graph, LT_FN_MUL, x, constant));
}

static void a_long_constant_computation_is_not_repeated(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(1, 1, 3000)), *constant = layer_weight(&b->net, &x->shape, 0, 1);
    for (int i = 0; i < 100; i++) {
        lt_node *mean = layer_pool(&b->net, constant, LT_POOL_MEAN, 3, 1, 1);
        constant = lt_binary(&b->graph, LT_FN_MIN, mean, layer_pool(&b->net, constant, LT_POOL_MAX, 3, 1, 1));
        x = layer_pool(&b->net, add(b, x, constant), LT_POOL_MEAN, 3, 1, 1);
    }
    layer_output(&b->net, x);
    assert_int_equal(lt_optimise(&b->graph, LT_PRECISION_OF_MODEL, &b->result, NULL), LT_OK);
    assert_same_results(&b->graph, &b->result, &b->random);
    assert_true(b->result.node_count < 3 * b->graph.node_count);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pass_test(every_output_has_a_node_of_its_own),
        pass_test(interleaved_branches_run_one_after_another),
        pass_test(statistics_follow_their_tensor),
        pass_test(a_narrow_head_runs_before_the_trunk_goes_on),
        pass_test(nothing_stands_between_attention_weights_and_their_reader),
        pass_test(shared_weights_are_prepared_for_each_call),
        pass_test(constant_convolutions_get_their_own_packing_too),
        pass_test(a_long_constant_computation_is_not_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
