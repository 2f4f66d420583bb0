/* Tests the passes together and each alone, on random graphs and on very large ones. */
#include "base/sanitizer.h"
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
        pass_test(each_pass_alone_keeps_the_results),
        pass_test(random_graphs_keep_their_results_and_layers),
        pass_test(a_very_deep_graph_takes_little_memory),
        pass_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
