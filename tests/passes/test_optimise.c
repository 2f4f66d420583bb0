/* Tests the passes together and each alone, on random graphs and on very large ones. */
#include "base/sanitizer.h"
#include "ops/copy/copy.h"
#include "ops/reduce/reduce.h"
#include "passes/fusion/fuse_products.h"
#include "passes/fusion/merge_maps.h"
#include "passes/layout/layout.h"
#include "passes/order.h"
#include "passes/rematerialise/producers.h"
#include "passes/simplify/simplify.h"
#include "support/pass_check.h"
#include "support/random_graph.h"

static void draw(bench *b, int blocks, bool literal_weights) {
    random_graph_options options = {.blocks = blocks, .pixels = 30, .weights = literal_weights ? NULL : &b->weights};
    random_graph(&b->graph, &b->random, options);
}

static void each_pass_alone_keeps_the_results(void **state) {
    void (*const passes[])(lt_rewrite *) = {lt_simplify, lt_choose_layouts, lt_fuse_products, lt_merge_maps, lt_order};
    bench *b = *state;
    for (int round = 0; round < case_count(100); round++, bench_clear(b)) {
        draw(b, 5, round % 2);
        lt_rewrite rewrite;
        assert_true(lt_rewrite_begin(&rewrite, &b->graph, &b->result));
        passes[round % LT_COUNT(passes)](&rewrite);
        assert_int_equal(lt_rewrite_end(&rewrite, NULL), LT_OK);
        assert_same_results(&b->graph, &b->result, &b->random);
    }
}

static void random_graphs_keep_their_results_and_layers(void **state) {
    bench *b = *state;
    for (int round = 0; round < case_count(300); round++, bench_clear(b)) {
        draw(b, 6, round % 2);
        assert_int_equal(lt_optimise(&b->graph, LT_PRECISION_OF_MODEL, &b->result, NULL), LT_OK);
        assert_guarantees(&b->result);
        assert_same_results(&b->graph, &b->result, &b->random);
        assert_true(count_ops(&b->result, &lt_op_conv) <= count_ops(&b->graph, &lt_op_conv));
        for (int id = 0; id < b->result.node_count; id++)
            assert_in_range(b->result.nodes[id]->layer, 0, 5);
    }
}

/* Deals the prime factors of 720 out to the axes. */
static lt_shape shape_of_720(rng *random) {
    static const int64_t factors[] = {2, 2, 2, 2, 3, 3, 5};
    lt_shape shape = {(int)random_int(random, 1, 5), {1, 1, 1, 1, 1}};
    for (int i = 0; i < LT_COUNT(factors); i++)
        shape.dims[random_int(random, 0, shape.rank - 1)] *= factors[i];
    return shape;
}

static void sums_of_reshaped_tensors_keep_their_results(void **state) {
    bench *b = *state;
    for (int round = 0; round < case_count(300); round++, bench_clear(b)) {
        lt_shape before = shape_of_720(&b->random), after = shape_of_720(&b->random);
        lt_node *x = lt_reshape(&b->graph, layer_input(&b->net, &before), &after);
        unsigned axes = (unsigned)random_int(&b->random, 1, (1 << after.rank) - 1);
        optimise_checked(b, lt_reduce(&b->graph, (lt_reduction)(round % (LT_REDUCE_VARIANCE + 1)), x, axes));
    }
}

static void the_statistics_of_groups_copy_nothing(void **state) {
    bench *b = *state;
    for (int64_t groups = 1; groups <= 4; groups *= 4, bench_clear(b)) {
        lt_node *x = layer_conv(&b->net, layer_input(&b->net, SHAPE(2, 3, 9, 7)), 8, 1);
        lt_node *grouped = lt_reshape(&b->graph, x, SHAPE(2, groups, 8 / groups * 9 * 7));
        optimise_checked(b, lt_reduce(&b->graph, LT_REDUCE_VARIANCE, grouped, 1 << 2));
        for (int i = 0; i < count_ops(&b->result, &lt_op_reshape); i++)
            assert_true(lt_shape_elements(&nth_op(&b->result, &lt_op_reshape, i)->shape) <= 2 * 8);
    }
}

static void a_very_deep_graph_takes_little_memory(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(1, 64, 8, 8));
    while (b->graph.node_count < 10000)
        x = layer_relu(&b->net,
                       lt_binary(&b->graph, LT_FN_ADD, x, layer_batch_norm(&b->net, layer_conv(&b->net, x, 64, 1))));
    layer_output(&b->net, x);
    int64_t before = b->heap.peak = b->heap.live;
    assert_int_equal(lt_optimise(&b->graph, LT_PRECISION_OF_MODEL, &b->result, NULL), LT_OK);
    assert_int_equal(count_computed(&b->result), count_ops(&b->graph, &lt_op_conv) + 2);
    /* Two graphs are live at once, and each node takes three allocations. */
    int64_t red_zones = 2 * 3 * LT_RED_ZONE * b->graph.node_count;
    assert_in_range(b->heap.peak - before, 1, 6 * LT_MIB + red_zones);
}

static void any_allocation_may_fail(void **state) {
    bench *b = *state;
    lt_graph again;
    lt_graph_init(&again, &b->heap);
    draw(b, 25, false);
    int64_t live = b->heap.live;
    for (int64_t attempt = 1; b->heap.fail_at <= b->heap.allocations; attempt++) {
        lt_error error = {0};
        b->heap.fail_at = b->heap.allocations + attempt;
        lt_status status = lt_optimise(&b->graph, LT_PRECISION_OF_MODEL, &b->result, &error);
        if (status == LT_OK)
            status = lt_duplicate_producers(&b->result, 100, 1000, &again, &error);
        assert_int_equal(status, b->heap.fail_at <= b->heap.allocations ? LT_ERROR_SYSTEM : LT_OK);
        assert_int_equal(error.status, status);
        lt_graph_release(&b->result);
        lt_graph_release(&again);
        assert_int_equal(b->heap.live, live);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pass_test(each_pass_alone_keeps_the_results),           pass_test(random_graphs_keep_their_results_and_layers),
        pass_test(sums_of_reshaped_tensors_keep_their_results), pass_test(the_statistics_of_groups_copy_nothing),
        pass_test(a_very_deep_graph_takes_little_memory),       pass_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
