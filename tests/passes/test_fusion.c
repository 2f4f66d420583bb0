/* Tests simplification, fusion into products, and the merging of maps. */
#include "ops/copy/arrange.h"
#include "ops/index/index.h"
#include "support/naive.h"
#include "support/pass_check.h"

static lt_node *image(bench *b) {
    return layer_input(&b->net, SHAPE(2, 4, 6, 5));
}

static lt_node *add(bench *b, lt_node *x, lt_node *y) {
    return lt_binary(&b->graph, LT_FN_ADD, x, y);
}

static lt_conv_spec nth_conv(const bench *b, int index) {
    return lt_conv_spec_of(nth_op(&b->result, &lt_op_conv, index));
}

static int64_t literal_bytes(const lt_graph *graph) {
    int64_t bytes = 0;
    for (int id = 0; id < graph->node_count; id++)
        if (lt_node_source(graph->nodes[id]) && lt_node_source(graph->nodes[id])->literal)
            bytes += lt_node_bytes(graph->nodes[id]);
    return bytes;
}

static void a_shortcut_is_added_behind_the_gate(void **state) {
    bench *b = *state;
    network *net = &b->net;
    lt_node *x = image(b);
    lt_node *body = layer_conv(net, layer_squeeze_excite(net, layer_conv(net, x, 6, 3)), 6, 3);
    b->graph.layer = 7;
    lt_node *shortcut = layer_conv(net, x, 6, 1);
    b->graph.layer = 8;
    optimise_checked(b, add(b, body, shortcut));
    assert_int_equal(nth_conv(b, count_ops(&b->result, &lt_op_conv) - 1).epilogue.residual->layer, 7);
}

static void a_residual_block_becomes_its_convolutions(void **state) {
    bench *b = *state;
    network *net = &b->net;
    lt_node *x = image(b);
    b->graph.layer = 1;
    lt_node *body = layer_conv(net, x, 6, 3);
    b->graph.layer = 2;
    body = layer_with_scalar(net, LT_FN_LEAKY, layer_batch_norm(net, body), 0.25);
    body = layer_batch_norm(net, layer_conv(net, body, 6, 3));
    b->graph.layer = 3;
    lt_node *shortcut = layer_batch_norm(net, layer_conv(net, x, 6, 1));
    b->graph.layer = 4;
    optimise_checked(b, layer_with_scalar(net, LT_FN_MIN, layer_relu(net, add(b, body, shortcut)), 0.5));

    assert_int_equal(count_computed(&b->result), 3 + 2);
    lt_epilogue first = nth_conv(b, 0).epilogue, last = nth_conv(b, 2).epilogue;
    assert_true(first.leaky && first.slope == 0.25F && !first.clamped);
    assert_true(last.clamped && last.low == 0 && last.high == 0.5F);
    assert_ptr_equal(last.residual, nth_op(&b->result, &lt_op_conv, 1));
    for (int i = 0; i < 3; i++)
        assert_int_equal(nth_op(&b->result, &lt_op_conv, i)->layer, i + 1);
}

static lt_node *by(bench *b, lt_node *x, lt_function function, double number) {
    return layer_with_scalar(&b->net, function, x, number);
}

/* Returns one spelling of a gated activation. A `miss` other than 1 spoils it, so that it must not be recognised. */
static lt_node *spelling(bench *b, int which, lt_node *x, double miss) {
    lt_graph *g = &b->graph;
    lt_node *step = by(b, lt_unary(g, LT_FN_ERF, by(b, x, LT_FN_DIV, 1.4142135623730951 * miss)), LT_FN_ADD, 1);
    lt_node *ramp = by(b, by(b, by(b, x, LT_FN_MUL, 1.0 / 6), LT_FN_ADD, 0.5 * miss), LT_FN_MAX, 0);
    lt_node *six = by(b, by(b, by(b, x, LT_FN_ADD, 3), LT_FN_MAX, 0), LT_FN_MIN, 6 * miss);
    switch (which) {
    case 0:
        return lt_binary(g, LT_FN_MUL, lt_unary(g, LT_FN_SIGMOID, by(b, x, LT_FN_MUL, miss)), x);
    case 1:
        return lt_binary(g, LT_FN_MUL, x, by(b, ramp, LT_FN_MIN, 1));
    case 2:
        return by(b, lt_binary(g, LT_FN_MUL, x, six), LT_FN_DIV, 6);
    case 3:
        return by(b, lt_binary(g, LT_FN_MUL, x, step), LT_FN_MUL, 0.5);
    case 4:
        return lt_binary(g, LT_FN_MUL, by(b, x, LT_FN_MUL, 0.5), step);
    default:
        return lt_binary(g, LT_FN_MUL, x, by(b, step, LT_FN_MUL, 0.5));
    }
}

static void gated_activations_join_the_product_however_spelled(void **state) {
    static const lt_function wanted[] = {LT_FN_SWISH, LT_FN_HARD_SWISH, LT_FN_HARD_SWISH,
                                         LT_FN_GELU,  LT_FN_GELU,       LT_FN_GELU};
    bench *b = *state;
    lt_node *x = image(b);
    for (int i = 0; i < 2 * LT_COUNT(wanted); i++)
        x = spelling(b, i / 2, layer_conv(&b->net, x, 4, 1), i % 2 ? 1.0001 : 1);
    optimise_checked(b, x);
    for (int i = 0; i < 2 * LT_COUNT(wanted); i++)
        assert_int_equal(nth_conv(b, i).epilogue.function, i % 2 ? 0 : wanted[i / 2]);
}

static void one_gain_and_then_one_offset_join_a_function(void **state) {
    static const lt_function orders[][2] = {
        {LT_FN_MUL, LT_FN_ADD}, {LT_FN_ADD, LT_FN_MUL}, {LT_FN_MUL, LT_FN_MUL}, {LT_FN_MAX, LT_FN_MUL}};
    bench *b = *state;
    lt_node *x = image(b);
    for (int i = 0; i < LT_COUNT(orders); i++) {
        x = lt_unary(&b->graph, LT_FN_TANH, layer_conv(&b->net, x, 4, 1));
        x = by(b, by(b, x, orders[i][0], 0.25), orders[i][1], 3);
    }
    optimise_checked(b, x);
    lt_epilogue both = nth_conv(b, 0).epilogue;
    assert_true(both.rescaled && both.gain == 0.25F && both.offset == 3);
    assert_int_equal(count_ops(&b->result, &lt_op_map), 3);
}

static lt_node *random_follower(bench *b, lt_node *x, lt_node *peer) {
    static const lt_function functions[] = {LT_FN_ADD, LT_FN_ADD, LT_FN_SUB, LT_FN_MUL,
                                            LT_FN_DIV, LT_FN_MIN, LT_FN_MAX, LT_FN_LEAKY};
    lt_function function = functions[random_int(&b->random, 0, LT_COUNT(functions) - 1)];
    const lt_shape *shapes[] = {&(lt_shape){0}, &(lt_shape){0}, SHAPE(4), SHAPE(4), SHAPE(4, 1), &x->shape};
    const lt_shape *shape = shapes[random_int(&b->random, 0, LT_COUNT(shapes) - 1)];
    double sign = random_chance(&b->random, 0.5) ? 1 : -1;
    lt_node *other = layer_weight(&b->net, shape, 0.3 * sign, sign);
    if (function != LT_FN_DIV && random_chance(&b->random, 0.2))
        other = peer;
    bool swapped = function != LT_FN_DIV && random_chance(&b->random, 0.3);
    return lt_binary(&b->graph, function, swapped ? other : x, swapped ? x : other);
}

static void maps_in_any_order_after_a_product_keep_their_result(void **state) {
    bench *b = *state;
    for (int round = 0; round < case_count(500); round++, bench_clear(b)) {
        lt_node *input = layer_input(&b->net, SHAPE(2, 4, 4)), *products[2];
        for (int i = 0; i < 2; i++)
            products[i] = random_chance(&b->random, 0.5)
                              ? layer_linear(&b->net, input, 4)
                              : layer_channels_last(&b->net, layer_conv(&b->net, input, 4, 3));
        lt_node *x = products[0], *peer = random_follower(b, products[1], input);
        for (int step = 0; step < 4; step++)
            x = random_follower(b, x, peer);
        optimise_checked(b, x);
    }
}

static void a_product_with_two_readers_keeps_its_activation_apart(void **state) {
    bench *b = *state;
    lt_node *x = layer_conv(&b->net, image(b), 4, 3);
    layer_output(&b->net, x);
    optimise_checked(b, layer_relu(&b->net, x));
    assert_int_equal(count_ops(&b->result, &lt_op_conv), 1);
    assert_false(nth_conv(b, 0).epilogue.clamped);
}

static void only_zero_padding_joins_the_convolution(void **state) {
    bench *b = *state;
    lt_node *x = layer_conv(&b->net, layer_pad(&b->net, image(b), LT_BORDER_FILL, 2, 0), 4, 3);
    x = layer_conv(&b->net, layer_pad(&b->net, x, LT_BORDER_EDGE, 1, 1), 4, 3);
    x = layer_conv(&b->net, layer_pad(&b->net, x, LT_BORDER_FILL, 1, -1), 4, 3);
    lt_slice_attrs ones = lt_slice_whole(&x->shape), channels = ones;
    ones.axes[2].size++;
    naive_store(LT_F32, ones.fill, 0, 1);
    x = layer_conv(&b->net, lt_slice(&b->graph, x, &ones), 4, 3);
    channels.axes[1].size++;
    channels.axes[2].size++;
    optimise_checked(b, layer_conv(&b->net, lt_slice(&b->graph, x, &channels), 4, 3));
    assert_int_equal(count_ops(&b->result, &lt_op_slice), 4);
    assert_true(nth_conv(b, 0).attrs.pad_before[1] == 3 && nth_conv(b, 0).attrs.pad_after[1] == 1);
}

static void taps_that_meet_only_padding_are_dropped(void **state) {
    bench *b = *state;
    for (int64_t dilation = 3; dilation <= 7; dilation++, bench_clear(b)) {
        lt_conv_spec spec = {layer_input(&b->net, SHAPE(1, 4, 7, 2)), layer_input(&b->net, SHAPE(3, 2, 3, 3)),
                             .attrs = {1, {1, 1}, {dilation, dilation}, {dilation, dilation}, {dilation, dilation}}};
        optimise_checked(b, lt_conv(&b->graph, &spec));
        assert_true(
            lt_shape_equal(&nth_conv(b, 0).weights->shape, SHAPE(3, 2, dilation < 4 ? 3 : 1, dilation < 7 ? 3 : 1)));
    }
    for (int round = 0; round < case_count(100); round++, bench_clear(b)) {
        int64_t size = random_int(&b->random, 1, 4), taps = random_int(&b->random, 1, 5),
                dilation = random_int(&b->random, 1, 3);
        int64_t before = random_int(&b->random, 0, 9), least = lt_max((taps - 1) * dilation + 1 - size - before, 0);
        lt_conv_spec spec = {
            layer_input(&b->net, SHAPE(1, size, 2)), layer_input(&b->net, SHAPE(3, 2, taps)),
            .attrs = {1, {1 + round % 3}, {dilation}, {before}, {least + random_int(&b->random, 0, 3)}}};
        optimise_checked(b, lt_conv(&b->graph, &spec));
    }
}

static void a_linear_layer_reads_its_matrix_as_stored(void **state) {
    bench *b = *state;
    optimise_checked(b, layer_relu(&b->net, layer_linear(&b->net, layer_input(&b->net, SHAPE(2, 3, 50)), 40)));
    assert_int_equal(count_computed(&b->result), 1);
    lt_matmul_spec spec = lt_matmul_spec_of(b->result.outputs[0].node);
    assert_true(spec.right_transposed && spec.epilogue.bias && spec.epilogue.clamped);
    assert_false(lt_node_source(spec.right)->literal);
}

static void diamonds_become_one_map(void **state) {
    bench *b = *state;
    optimise_checked(b, layer_gelu(&b->net, layer_silu(&b->net, layer_relu(&b->net, image(b)))));
    assert_int_equal(count_computed(&b->result), 1);
}

static void a_small_map_is_not_computed_for_each_element(void **state) {
    bench *b = *state;
    optimise_checked(b, layer_instance_norm(&b->net, image(b)));
    assert_int_equal(count_ops(&b->result, &lt_op_map), 2);
    assert_true(lt_shape_equal(&nth_op(&b->result, &lt_op_map, 0)->shape, SHAPE(2, 4, 1, 1)));
}

static void long_expressions_and_sums_are_taken_in_parts(void **state) {
    bench *b = *state;
    lt_node *x = image(b), *sum = x, *chain = x;
    for (int i = 0; i < 20; i++) {
        chain = layer_gelu(&b->net, add(b, chain, x));
        sum = add(b, sum, layer_pool(&b->net, x, LT_POOL_MAX, 2 * i + 3, 1, i + 1));
    }
    layer_output(&b->net, chain);
    optimise_checked(b, sum);
    assert_in_range(count_ops(&b->result, &lt_op_map), 2, 20);
    assert_true(peak_live_bytes(&b->result) <= 4 * lt_node_bytes(x));
}

static void identities_go_and_equal_nodes_become_one(void **state) {
    bench *b = *state;
    network *net = &b->net;
    lt_node *x = image(b), *y = layer_with_scalar(net, LT_FN_SUB, layer_with_scalar(net, LT_FN_DIV, x, 1), 0);
    y = add(b, layer_channel_weight(net, y, 0, 0),
            lt_binary(&b->graph, LT_FN_MUL, y, layer_channel_weight(net, y, 1, 1)));
    lt_node *pools[] = {layer_pool(net, x, LT_POOL_MAX, 2, 2, 0), layer_pool(net, y, LT_POOL_MAX, 2, 2, 0)};
    optimise_checked(b, lt_concat(&b->graph, pools, 2, 1));
    assert_int_equal(b->result.node_count, 3);
}

static void maps_read_through_broadcasts(void **state) {
    bench *b = *state;
    lt_node *x = image(b), *wide = lt_broadcast(&b->graph, layer_global_mean(&b->net, x), &x->shape);
    lt_node *same = layer_with_scalar(&b->net, LT_FN_POW, wide, 2);
    optimise_checked(b, add(b, x, same));
    assert_int_equal(count_ops(&b->result, &lt_op_slice), 0);
    assert_true(peak_live_bytes(&b->result) < lt_node_bytes(x));
}

/* Returns `length` rows of `x`, placed at `start` among `total` rows of zeros. */
static lt_node *among_zeros(bench *b, lt_node *x, int64_t start, int64_t length, int64_t total) {
    x = layer_with_scalar(&b->net, LT_FN_ADD, lt_fit(&b->graph, x, SHAPE(length, 3)), (double)start + 1);
    return lt_slice_along(&b->graph, x, 0, (lt_slice_axis){total, -start, 1});
}

static void padded_parts_that_meet_are_concatenated(void **state) {
    bench *b = *state;
    for (int64_t gap = -1; gap <= 1; gap++, bench_clear(b)) {
        lt_node *x = layer_input(&b->net, SHAPE(2, 3));
        lt_node *sum = add(b, among_zeros(b, x, 4 + gap, 2, 8), among_zeros(b, x, 2, 2, 8));
        optimise_checked(b, add(b, sum, among_zeros(b, x, 0, 2, 8)));
        assert_int_equal(count_ops(&b->result, &lt_op_concat), gap == 0);
        assert_int_equal(count_ops(&b->result, &lt_op_slice), gap == 0 ? 1 : 3);
    }
    lt_node *x = layer_input(&b->net, SHAPE(2, 3)), *sum = among_zeros(b, x, 0, 2, 80);
    for (int64_t start = 2; start < 80; start += 2)
        sum = add(b, sum, among_zeros(b, x, start, 2, 80));
    optimise_checked(b, sum);
    assert_int_equal(count_ops(&b->result, &lt_op_slice), 0);
}

/* A mask that is assigned piece by piece is cut apart and joined again each time. */
static void a_crop_of_a_constant_concat_reads_only_its_parts(void **state) {
    bench *b = *state;
    for (int round = 0; round < case_count(20); round++, bench_clear(b)) {
        lt_node *x = layer_input(&b->net, SHAPE(9, 300)), *mask = layer_weight(&b->net, SHAPE(9, 300), 0, 1);
        for (int piece = 0; piece < 4; piece++) {
            int64_t start = random_int(&b->random, 0, 8), end = random_int(&b->random, start + 1, 9);
            lt_node *parts[] = {lt_slice_along(&b->graph, mask, 0, (lt_slice_axis){start, 0, 1}),
                                layer_weight(&b->net, SHAPE(end - start, 300), 0, 1),
                                lt_slice_along(&b->graph, mask, 0, (lt_slice_axis){9 - end, end, 1})};
            mask = lt_concat(&b->graph, parts, LT_COUNT(parts), 0);
        }
        optimise_checked(b, add(b, x, mask));
        for (int id = 0; id < b->result.node_count; id++)
            if (b->result.nodes[id]->op == &lt_op_slice)
                assert_ptr_not_equal(b->result.nodes[id]->inputs[0]->op, &lt_op_concat);
    }
}

static lt_node *random_slice(bench *b, lt_node *x, bool inside) {
    lt_slice_attrs attrs = {.border = (lt_border)random_int(&b->random, LT_BORDER_FILL, LT_BORDER_WRAP)};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t size = x->shape.dims[axis], start = random_int(&b->random, 0, size - 1);
        int64_t step = random_int(&b->random, 1, 2), room = (size - 1 - start) / step + 1;
        attrs.axes[axis] = (lt_slice_axis){random_int(&b->random, (room + 1) / 2, room), start, step};
        if (random_chance(&b->random, 0.3))
            attrs.axes[axis] = (lt_slice_axis){start / step + 1, start, -step};
        if (!inside)
            attrs.axes[axis] = (lt_slice_axis){random_int(&b->random, 1, 20), start - 4, random_int(&b->random, -2, 2)};
    }
    return lt_slice(&b->graph, x, &attrs);
}

static void halves_that_are_joined_again_are_not_cut(void **state) {
    bench *b = *state;
    for (int swapped = 0; swapped <= 1; swapped++, bench_clear(b)) {
        lt_node *x = layer_relu(&b->net, layer_input(&b->net, SHAPE(3, 8))), *parts[3];
        for (int half = 0; half < 2; half++)
            parts[half ^ swapped] = lt_slice_along(&b->graph, x, 1, (lt_slice_axis){4, 4 * half, 1});
        parts[2] = lt_unary(&b->graph, LT_FN_NEG, parts[1]);
        optimise_checked(b, lt_concat(&b->graph, parts, 3, 1));
        assert_int_equal(count_ops(&b->result, &lt_op_slice), 1 + swapped);
    }
}

static void crops_join_the_slice_before_them(void **state) {
    bench *b = *state;
    for (int round = 0; round < case_count(200); round++, bench_clear(b)) {
        bool crops_only = round % 2;
        lt_node *x = random_slice(b, layer_input(&b->net, SHAPE(9, 12)), false);
        optimise_checked(b, random_slice(b, random_slice(b, x, crops_only), true));
        assert_in_range(count_computed(&b->result), 1, crops_only ? 1 : 2);
    }
}

static void literals_stay_few_however_many_norms(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(1, 256, 2));
    for (int i = 0; i < 300; i++)
        x = lt_unary(&b->graph, LT_FN_TANH, layer_batch_norm(&b->net, x));
    optimise_checked(b, x);
    assert_in_range(literal_bytes(&b->result), 1, 80 * LT_KIB);
}

static void trained_weights_are_not_folded(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(3, 4));
    lt_node *gain = lt_graph_input(&b->graph, LT_F32, SHAPE(4), (lt_port){.slot = b->net.slots++, .weight = true});
    optimise_checked(b, lt_binary(&b->graph, LT_FN_MUL, layer_linear(&b->net, x, 4), layer_relu(&b->net, gain)));
    assert_int_equal(count_computed(&b->result), 1);
    assert_true(lt_matmul_spec_of(b->result.outputs[0].node).right->varies);
}

static void the_backward_pass_stays_apart(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(3, 4)), *product = layer_linear(&b->net, x, 4);
    lt_node *forward = lt_unary(&b->graph, LT_FN_TANH, x);
    b->graph.backward = true;
    lt_node *again = lt_transpose(&b->graph, lt_unary(&b->graph, LT_FN_TANH, x), ORDER(1, 0));
    layer_output(&b->net, again);
    optimise_checked(b, add(b, layer_relu(&b->net, product), forward));
    assert_int_equal(count_computed(&b->result), 5);
    assert_true(b->result.outputs[0].node->backward && b->result.outputs[0].node->inputs[0]->backward);
    assert_true(b->result.outputs[1].node->backward);
    assert_false(nth_op(&b->result, &lt_op_matmul, 0)->backward || nth_op(&b->result, &lt_op_map, 0)->backward);
}

static void a_constant_that_cannot_be_computed_is_left_to_the_run(void **state) {
    bench *b = *state;
    lt_node *index = literal_of(&b->graph, LT_I64, SHAPE(1), (double[]){7});
    layer_output(&b->net, lt_gather(&b->graph, layer_weight(&b->net, SHAPE(3), 0, 1), index, 0));
    assert_int_equal(lt_optimise(&b->graph, LT_PRECISION_OF_MODEL, &b->result, NULL), LT_OK);
    assert_string_equal(b->result.outputs[0].node->op->name, "gather");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pass_test(a_residual_block_becomes_its_convolutions),
        pass_test(a_shortcut_is_added_behind_the_gate),
        pass_test(gated_activations_join_the_product_however_spelled),
        pass_test(one_gain_and_then_one_offset_join_a_function),
        pass_test(maps_in_any_order_after_a_product_keep_their_result),
        pass_test(a_product_with_two_readers_keeps_its_activation_apart),
        pass_test(only_zero_padding_joins_the_convolution),
        pass_test(taps_that_meet_only_padding_are_dropped),
        pass_test(a_linear_layer_reads_its_matrix_as_stored),
        pass_test(diamonds_become_one_map),
        pass_test(a_small_map_is_not_computed_for_each_element),
        pass_test(long_expressions_and_sums_are_taken_in_parts),
        pass_test(identities_go_and_equal_nodes_become_one),
        pass_test(maps_read_through_broadcasts),
        pass_test(padded_parts_that_meet_are_concatenated),
        pass_test(a_crop_of_a_constant_concat_reads_only_its_parts),
        pass_test(halves_that_are_joined_again_are_not_cut),
        pass_test(crops_join_the_slice_before_them),
        pass_test(literals_stay_few_however_many_norms),
        pass_test(trained_weights_are_not_folded),
        pass_test(the_backward_pass_stays_apart),
        pass_test(a_constant_that_cannot_be_computed_is_left_to_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
