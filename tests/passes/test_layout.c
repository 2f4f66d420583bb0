/* Tests that the layout pass leaves few transposes, and leaves graphs that can stream. */
#include "ops/copy/arrange.h"
#include "ops/index/index.h"
#include "support/pass_check.h"

#define ROWS 48

static lt_node *stem(bench *b, int64_t samples, int64_t channels) {
    return layer_conv(&b->net, layer_input(&b->net, SHAPE(samples, 3, ROWS, 5)), channels, 3);
}

/* Appends a convolution, optimises, and checks the number of transposes. The input and the output add one each. */
static void finish_with_conv(bench *b, lt_node *x, int inner_transposes) {
    optimise_checked(b, layer_conv(&b->net, x, 2, 3));
    assert_int_equal(count_ops(&b->result, &lt_op_transpose), 2 + inner_transposes);
}

/* One row of the output must need only a few rows' worth of every large tensor, reductions aside. */
static void assert_streams(const lt_graph *graph) {
    lt_region needs[128] = {0};
    const lt_node *output = graph->outputs[0].node;
    assert_in_range(graph->node_count, 1, LT_COUNT(needs));
    needs[output->id] = lt_region_whole(&output->shape);
    needs[output->id].lo[2] = output->shape.dims[2] / 2;
    needs[output->id].hi[2] = output->shape.dims[2] / 2 + 1;
    for (int id = output->id; id >= 0; id--) {
        const lt_node *node = graph->nodes[id];
        if (needs[id].rank == 0 || node->constant || lt_shape_elements(&node->shape) < ROWS)
            continue;
        lt_shape extent = lt_region_extent(&needs[id]);
        assert_true(4 * lt_shape_elements(&extent) <= lt_shape_elements(&node->shape));
        for (int i = 0; i < node->input_count; i++) {
            lt_region need, *all = &needs[node->inputs[i]->id];
            node->op->needs(node, &needs[id], i, &need);
            if (all->rank == 0)
                *all = need;
            lt_region_include(all, &need);
        }
    }
}

static void a_u_net_stays_channels_last(void **state) {
    bench *b = *state;
    for (int64_t samples = 1; samples <= 2; samples++, bench_clear(b)) {
        lt_node *fine = stem(b, samples, 4);
        lt_node *coarse = layer_pad(&b->net, layer_pool(&b->net, fine, LT_POOL_MAX, 2, 2, 0), LT_BORDER_REFLECT, 1, 1);
        coarse = layer_resize(&b->net, layer_conv(&b->net, coarse, 6, 3), LT_LINEAR, &fine->shape);
        lt_node *context = layer_resize(&b->net, layer_global_mean(&b->net, fine), LT_LINEAR, &fine->shape);
        lt_node *x = lt_concat(&b->graph, (lt_node *[]){context, coarse, fine}, 3, 1);
        finish_with_conv(b, layer_squeeze_excite(&b->net, layer_instance_norm(&b->net, x)), 0);
        assert_int_equal(count_ops(&b->result, &lt_op_reshape), 0);
    }
}

static void linear_layers_run_on_pixels_as_they_lie(void **state) {
    bench *b = *state;
    lt_node *x = layer_convnext(&b->net, layer_convnext(&b->net, stem(b, 2, 4)));
    finish_with_conv(b, x, 0);
    assert_int_equal(count_ops(&b->result, &lt_op_reshape), 0);
}

static void attention_reads_its_keys_transposed(void **state) {
    bench *b = *state;
    finish_with_conv(b, layer_attention(&b->net, stem(b, 2, 4)), 0);
}

static void group_norm_keeps_its_channels_together(void **state) {
    bench *b = *state;
    for (int64_t samples = 1; samples <= 2; samples++, bench_clear(b)) {
        finish_with_conv(b, layer_silu(&b->net, layer_group_norm(&b->net, stem(b, samples, 6), 3)), 0);
        assert_streams(&b->result);
        const lt_node *mean = nth_op(&b->result, &lt_op_reduce, 0);
        assert_true(lt_shape_equal(&mean->domain, SHAPE(samples, ROWS, 5, 6)));
        const lt_node *normalised = nth_op(&b->result, &lt_op_conv, 1)->inputs[0];
        assert_ptr_equal(normalised->op, &lt_op_map);
        assert_ptr_equal(normalised->inputs[0], nth_op(&b->result, &lt_op_conv, 0));
    }
}

static void shuffles_take_one_transpose_and_stream(void **state) {
    bench *b = *state;
    for (int kind = 0; kind < 3; kind++, bench_clear(b)) {
        lt_node *x = stem(b, 1, 12);
        x = kind == 0   ? layer_channel_shuffle(&b->net, x, 3)
            : kind == 1 ? layer_pixel_shuffle(&b->net, x)
                        : layer_transposed_conv(&b->net, x, 3, 1);
        finish_with_conv(b, layer_relu(&b->net, x), 1);
        assert_streams(&b->result);
    }
}

static void super_resolution_is_transposed_once_at_full_size(void **state) {
    bench *b = *state;
    lt_node *image = layer_input(&b->net, SHAPE(1, 3, ROWS, 5));
    lt_node *detail = layer_pixel_shuffle(&b->net, layer_conv(&b->net, image, 12, 3));
    lt_node *base = layer_resize(&b->net, image, LT_NEAREST_FLOOR, &detail->shape);
    optimise_checked(b, lt_binary(&b->graph, LT_FN_ADD, detail, base));
    assert_int_equal(count_ops(&b->result, &lt_op_transpose), 2);
    assert_streams(&b->result);
}

static void the_input_does_not_drag_the_network_to_channels_first(void **state) {
    bench *b = *state;
    lt_node *x = layer_instance_norm(&b->net, layer_input(&b->net, SHAPE(1, 6, ROWS, 5)));
    for (int i = 0; i < 3; i++)
        x = lt_binary(&b->graph, LT_FN_ADD, x, layer_relu(&b->net, layer_conv(&b->net, x, 6, 3)));
    finish_with_conv(b, x, 0);
}

static void nor_does_a_wide_input_in_a_concat(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(1, 8, ROWS, 5));
    for (int i = 0; i < 3; i++)
        x = lt_concat(&b->graph, (lt_node *[]){x, layer_conv(&b->net, x, 2, 3)}, 2, 1);
    finish_with_conv(b, x, 0);
}

static void heads_are_merged_with_the_samples_outermost(void **state) {
    bench *b = *state;
    lt_graph *graph = &b->graph;
    lt_node *heads = layer_input(&b->net, SHAPE(2, 3, 7, 4)), *skipped = layer_input(&b->net, SHAPE(2, 7, 12));
    lt_node *rows = lt_reshape(graph, lt_transpose(graph, heads, ORDER(2, 0, 1, 3)), SHAPE(14, 12));
    lt_node *projected = lt_reshape(graph, layer_linear(&b->net, rows, 12), SHAPE(7, 2, 12));
    optimise_checked(b, lt_binary(graph, LT_FN_ADD, skipped, lt_transpose(graph, projected, ORDER(1, 0, 2))));
    assert_int_equal(count_computed(&b->result), 3);
    assert_non_null(lt_matmul_spec_of(b->result.outputs[0].node).epilogue.residual);
}

/* Returns x[index] as an exporter writes it: a slice and a reshape. */
static lt_node *selected(bench *b, lt_node *x, int64_t index) {
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    attrs.axes[0] = (lt_slice_axis){1, index, 1};
    lt_shape rest = {.rank = x->shape.rank - 1};
    for (int axis = 0; axis < rest.rank; axis++)
        rest.dims[axis] = x->shape.dims[axis + 1];
    return lt_reshape(&b->graph, lt_slice(&b->graph, x, &attrs), &rest);
}

static void nested_loops_read_their_parts_straight_from_the_input(void **state) {
    bench *b = *state;
    lt_node *sample = selected(b, layer_input(&b->net, SHAPE(2, 2, 3, 4, 5)), 1);
    layer_output(&b->net, layer_conv(&b->net, selected(b, sample, 0), 2, 3));
    optimise_checked(b, layer_conv(&b->net, selected(b, sample, 1), 2, 3));
    assert_int_equal(count_ops(&b->result, &lt_op_slice), 2);
    for (int i = 0; i < 2; i++)
        assert_non_null(lt_node_source(nth_op(&b->result, &lt_op_slice, i)->inputs[0]));
}

static lt_shape random_factors(rng *random, int64_t elements) {
    lt_shape shape = random_shape(random, (int)random_int(random, 1, LT_MAX_RANK), 1, 1);
    for (int64_t factor = 2; elements > 1; factor++)
        for (; elements % factor == 0; elements /= factor)
            shape.dims[random_int(random, 0, shape.rank - 1)] *= factor;
    return shape;
}

static lt_node *scrambled(bench *b, lt_node *x) {
    int order[LT_MAX_RANK];
    lt_shape shape = random_factors(&b->random, lt_shape_elements(&x->shape));
    random_order(&b->random, shape.rank, order);
    return lt_transpose(&b->graph, lt_reshape(&b->graph, x, &shape), order);
}

static lt_node *product(bench *b, lt_node *left, lt_node *right, bool right_transposed) {
    return lt_matmul(&b->graph, &(lt_matmul_spec){.left = left, .right = right, .right_transposed = right_transposed});
}

/* Two batched products, whose operands lie in different orders. */
static lt_node *mixed_with_itself(bench *b, lt_node *x) {
    lt_node *other = lt_reshape(&b->graph, scrambled(b, x), &x->shape);
    if (x->shape.dims[x->shape.rank - 2] > 64)
        return x;
    lt_node *scores = lt_unary(&b->graph, LT_FN_TANH, product(b, x, other, true));
    return lt_unary(&b->graph, LT_FN_TANH, product(b, scores, x, false));
}

static lt_node *scaled_by_a_sum_over_rows(bench *b, lt_node *x) {
    lt_node *other = lt_reshape(&b->graph, scrambled(b, x), &x->shape);
    lt_node *sums = lt_over_all_rows(&b->graph, lt_pick(&b->graph, other, x->shape.rank - 1, 0), x);
    sums = lt_laid_along(&b->graph, lt_unary(&b->graph, LT_FN_TANH, sums), x->shape.rank - 1, x->shape.rank);
    return lt_binary(&b->graph, LT_FN_MUL, x, sums);
}

static lt_node *random_step(bench *b, lt_node *x) {
    int axis = (int)random_int(&b->random, 0, x->shape.rank - 1);
    lt_shape thin = x->shape;
    lt_slice_attrs roll = lt_slice_whole(&x->shape);
    switch (random_int(&b->random, 0, 11)) {
    case 0:
        return lt_binary(&b->graph, LT_FN_SUB, x, lt_reshape(&b->graph, scrambled(b, x), &x->shape));
    case 1:
        return lt_binary(&b->graph, LT_FN_SUB, x, lt_reduce(&b->graph, LT_REDUCE_MAX, x, 1U << axis));
    case 2:
        for (int i = 0; i < thin.rank; i++)
            thin.dims[i] = i == axis || random_chance(&b->random, 0.2) ? thin.dims[i] : 1;
        return lt_binary(&b->graph, LT_FN_MUL, layer_weight(&b->net, &thin, 0.5, 1.5), x);
    case 3:
        roll.border = LT_BORDER_WRAP;
        roll.axes[axis].start = 1;
        return lt_slice(&b->graph, x, &roll);
    case 4:
        if (lt_shape_elements(&x->shape) < 300)
            return lt_concat(&b->graph, (lt_node *[]){lt_unary(&b->graph, LT_FN_NEG, x), x}, 2, axis);
        return x;
    case 5:
        return x->shape.rank < 2 ? x : layer_linear(&b->net, x, x->shape.dims[x->shape.rank - 1] % 5 + 1);
    case 6:
        return x->shape.rank < 2 ? x : mixed_with_itself(b, x);
    case 7:
        return x->shape.rank < 2 ? x : scaled_by_a_sum_over_rows(b, x);
    case 8:
        if (lt_shape_elements(&x->shape) >= 300 || x->shape.rank == LT_MAX_RANK)
            return x;
        x = lt_insert_axis(&b->graph, x, 0);
        return lt_concat(&b->graph, (lt_node *[]){x, lt_unary(&b->graph, LT_FN_TANH, x)}, 2, 0);
    default:
        return scrambled(b, x);
    }
}

static void any_chain_of_reshapes_and_transposes_keeps_its_result(void **state) {
    static const int64_t sizes[] = {1, 7, 12, 36, 210, 360, 512, 1024};
    bench *b = *state;
    for (int round = 0; round < case_count(600); round++, bench_clear(b)) {
        lt_shape shape = random_factors(&b->random, sizes[round % LT_COUNT(sizes)]);
        lt_node *x = layer_input(&b->net, &shape);
        for (int step = 0; step < 8; step++)
            x = random_step(b, x);
        optimise_checked(b, x);
    }
}

/* ---- Products over pixels and windows ---- */

static int64_t longest_axis(const lt_graph *graph, const lt_op *op) {
    int64_t longest = 0;
    for (int i = 0; i < count_ops(graph, op); i++)
        for (int axis = 0; axis < nth_op(graph, op, i)->inputs[0]->shape.rank; axis++)
            longest = lt_max(longest, nth_op(graph, op, i)->inputs[0]->shape.dims[axis]);
    return longest;
}

/* Returns [samples, heads, 2, pixels], or that transposed, from a tensor that has its channels first or last. */
static lt_node *flattened(bench *b, lt_node *x, int64_t heads, bool transposed) {
    if (random_chance(&b->random, 0.7))
        x = layer_conv(&b->net, x, 2 * heads, 1);
    lt_shape shape = {4, {x->shape.dims[0], heads, 2, lt_elements_between(&x->shape, 2, x->shape.rank)}};
    return lt_move_axis(&b->graph, lt_reshape(&b->graph, x, &shape), 3, 3 - transposed);
}

static void a_product_over_all_pixels_runs_in_slabs(void **state) {
    static const lt_shape images[] = {{4, {0, 0, 130, 127}}, {3, {0, 0, 16411}},   {3, {0, 0, 18000}},
                                      {4, {0, 0, 3, 5477}},  {4, {0, 0, 3300, 5}}, {5, {0, 0, 20, 23, 37}},
                                      {5, {0, 0, 3, 71, 83}}};
    bench *b = *state;
    for (int round = 0; round < case_count(28); round++, bench_clear(b)) {
        lt_shape shape = images[round % LT_COUNT(images)];
        int64_t heads = random_int(&b->random, 1, 2);
        shape.dims[0] = random_int(&b->random, 1, 2);
        shape.dims[1] = 2 * heads;
        lt_node *x = layer_input(&b->net, &shape);
        bool transposed = random_chance(&b->random, 0.5);
        lt_node *sums = product(b, flattened(b, x, heads, false), flattened(b, x, heads, !transposed), transposed);
        layer_output(&b->net, sums);
        optimise_checked(b, product(b, sums, flattened(b, x, heads, transposed), transposed));
        assert_int_equal(count_ops(&b->result, &lt_op_reduce), 1);
        const lt_shape *slabs = &nth_op(&b->result, &lt_op_reduce, 0)->inputs[0]->inputs[0]->shape;
        assert_in_range(slabs->dims[slabs->rank - 1], 64, 4096);
    }
}

static void a_long_sum_keeps_its_bias(void **state) {
    bench *b = *state;
    lt_matmul_spec spec = {.left = layer_input(&b->net, SHAPE(2, 16411)),
                           .right = layer_input(&b->net, SHAPE(16411, 3))};
    spec.epilogue.bias = layer_weight(&b->net, SHAPE(3), 50, 100);
    optimise_checked(b, lt_matmul(&b->graph, &spec));
    assert_in_range(longest_axis(&b->result, &lt_op_matmul), 64, 4096);
}

/* Attention within windows of 2x2 pixels, with two heads. */
static lt_node *window_attention(bench *b, lt_node *image) {
    lt_graph *graph = &b->graph;
    int64_t samples = image->shape.dims[0], down = image->shape.dims[2] / 2, across = image->shape.dims[3] / 2;
    lt_node *x = lt_reshape(graph, layer_channels_last(&b->net, image), SHAPE(samples, down, 2, across, 2, 6));
    x = lt_reshape(graph, lt_move_axis(graph, x, 2, 3), SHAPE(samples * down * across, 4, 6));
    x = lt_regroup(graph, layer_linear(&b->net, x, 18), 2, 3, 3, (int64_t[]){3, 2, 3});
    x = lt_transpose(graph, x, ORDER(2, 0, 3, 1, 4));
    lt_node *scores = lt_unary(graph, LT_FN_TANH, product(b, selected(b, x, 0), selected(b, x, 1), true));
    x = lt_merge_axes(graph, lt_move_axis(graph, product(b, scores, selected(b, x, 2), false), 1, 2), 2, 4);
    x = lt_reshape(graph, layer_linear(&b->net, x, 6), SHAPE(samples, down, across, 2, 2, 6));
    x = lt_reshape(graph, lt_move_axis(graph, x, 2, 3), SHAPE(samples, 2 * down, 2 * across, 6));
    return lt_binary(graph, LT_FN_ADD, image, layer_channels_first(&b->net, x));
}

static void windows_stream_along_the_rows(void **state) {
    bench *b = *state;
    for (int64_t samples = 1; samples <= 2; samples++, bench_clear(b)) {
        lt_node *image = layer_conv(&b->net, layer_input(&b->net, SHAPE(samples, 3, ROWS, 10)), 6, 3);
        optimise_checked(b, layer_conv(&b->net, window_attention(b, image), 2, 3));
        assert_streams(&b->result);
        assert_true(lt_shape_equal(&nth_op(&b->result, &lt_op_matmul, 1)->shape, SHAPE(samples, ROWS / 2, 5, 2, 4, 4)));
    }
}

static void empty_tensors_pass_through(void **state) {
    bench *b = *state;
    lt_node *none = lt_transpose(&b->graph, layer_input(&b->net, SHAPE(3, 0, 4)), ORDER(2, 1, 0));
    lt_node *some = lt_transpose(&b->graph, layer_input(&b->net, SHAPE(3, 2, 4)), ORDER(2, 1, 0));
    lt_slice_attrs nothing = lt_slice_whole(&some->shape);
    nothing.axes[0].size = 0;
    layer_output(&b->net, layer_relu(&b->net, none));
    layer_output(&b->net, lt_slice(&b->graph, some, &nothing));
    layer_output(&b->net, lt_reduce(&b->graph, LT_REDUCE_SUM, none, 1U << 1));
    optimise_checked(b, lt_concat(&b->graph, (lt_node *[]){none, some}, 2, 1));
}

static void an_embedding_table_is_not_transposed(void **state) {
    bench *b = *state;
    lt_graph *graph = &b->graph;
    lt_node *tokens =
        lt_cast(graph, layer_with_scalar(&b->net, LT_FN_MUL, layer_input(&b->net, SHAPE(1, 7)), 9), LT_I64);
    lt_node *table = random_literal(graph, &b->random, LT_F32, SHAPE(300, 12), -1, 1);
    optimise_checked(
        b, lt_reshape(graph, lt_gather(graph, table, lt_reshape(graph, tokens, SHAPE(7, 1)), 0), SHAPE(1, 7, 12)));
    assert_int_equal(count_ops(&b->result, &lt_op_transpose), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pass_test(a_u_net_stays_channels_last),
        pass_test(linear_layers_run_on_pixels_as_they_lie),
        pass_test(attention_reads_its_keys_transposed),
        pass_test(group_norm_keeps_its_channels_together),
        pass_test(shuffles_take_one_transpose_and_stream),
        pass_test(super_resolution_is_transposed_once_at_full_size),
        pass_test(the_input_does_not_drag_the_network_to_channels_first),
        pass_test(nor_does_a_wide_input_in_a_concat),
        pass_test(heads_are_merged_with_the_samples_outermost),
        pass_test(nested_loops_read_their_parts_straight_from_the_input),
        pass_test(any_chain_of_reshapes_and_transposes_keeps_its_result),
        pass_test(a_product_over_all_pixels_runs_in_slabs),
        pass_test(a_long_sum_keeps_its_bias),
        pass_test(windows_stream_along_the_rows),
        pass_test(empty_tensors_pass_through),
        pass_test(an_embedding_table_is_not_transposed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
