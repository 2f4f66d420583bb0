/* Tests which nodes differentiation makes and in what order, what the passes make of those nodes, and the gradients of
 * whole random networks. */
#include <string.h>

#include "passes/autodiff.h"
#include "support/gradient_check.h"
#include "support/pass_check.h"
#include "support/random_cases.h"
#include "support/random_graph.h"

#define MOST_LEAVES 256
#define IMAGES SHAPE(2, 4, 10, 12)

static lt_node *trained(bench *b, const lt_shape *shape) {
    return lt_graph_input(&b->graph, LT_F32, shape, (lt_port){.slot = b->net.slots++, .weight = true});
}

static void differentiate(bench *b, lt_node *y, lt_node *const *wanted, int count, lt_node **gradients) {
    lt_error error;
    lt_seed seed = {y, layer_input(&b->net, &y->shape)};
    if (lt_differentiate(&b->graph, &seed, 1, NULL, wanted, count, gradients, &error) != LT_OK)
        fail_msg("%s", error.message);
}

/* Differentiates `y`, makes `y` and the gradients the outputs, and optimises the graph. */
static void optimise_step(bench *b, lt_node *y, lt_node *const *wanted, int count) {
    lt_node *gradients[4];
    differentiate(b, y, wanted, count, gradients);
    layer_output(&b->net, y);
    for (int i = 0; i < count - 1; i++)
        layer_output(&b->net, gradients[i]);
    optimise_checked(b, gradients[count - 1]);
}

static bool is_large(const lt_shape *shape) {
    return lt_shape_elements(shape) >= lt_shape_elements(IMAGES);
}

static int count_large(const lt_graph *graph, const lt_op *op, bool backward) {
    int count = 0;
    for (int id = 0; id < graph->node_count; id++)
        count +=
            graph->nodes[id]->op == op && graph->nodes[id]->backward == backward && is_large(&graph->nodes[id]->domain);
    return count;
}

/* Returns the length of the longest chain of large reductions within the forward or the backward pass. */
static int barriers(const lt_graph *graph, bool backward) {
    int *depths = test_calloc((size_t)graph->node_count, sizeof *depths), most = 0;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        for (int i = 0; i < node->input_count; i++)
            depths[id] = (int)lt_max(depths[id], depths[node->inputs[i]->id]);
        depths[id] += node->op == &lt_op_reduce && node->backward == backward && is_large(&node->domain);
        most = (int)lt_max(most, depths[id]);
    }
    test_free(depths);
    return most;
}

static void batch_norm_takes_two_sums_at_one_barrier(void **state) {
    bench *b = *state;
    lt_graph *g = &b->graph;
    const unsigned all_but_channels = 13;
    lt_node *x = layer_input(&b->net, IMAGES), *scale = trained(b, SHAPE(4, 1, 1)), *shift = trained(b, SHAPE(4, 1, 1));
    lt_node *centred = lt_binary(g, LT_FN_SUB, x, lt_reduce(g, LT_REDUCE_MEAN, x, all_but_channels));
    lt_node *variance = lt_by_number(g, LT_FN_ADD, lt_reduce(g, LT_REDUCE_VARIANCE, x, all_but_channels), 1e-5);
    lt_node *y = lt_binary(g, LT_FN_MUL, centred, lt_binary(g, LT_FN_DIV, scale, lt_unary(g, LT_FN_SQRT, variance)));
    optimise_step(b, layer_relu(&b->net, lt_binary(g, LT_FN_ADD, y, shift)), (lt_node *[]){x, scale, shift}, 3);
    assert_int_equal(barriers(&b->result, false), 1);
    assert_int_equal(barriers(&b->result, true), 1);
    assert_int_equal(count_large(&b->result, &lt_op_reduce, true), 2);
    assert_int_equal(count_large(&b->result, &lt_op_map, false), 1);
    /* The backward pass has up to three large maps: ReLU's mask, a product to sum, and the result. */
    assert_in_range(count_large(&b->result, &lt_op_map, true), 1, 3);
}

static void other_normalisations_take_one_barrier_each_way(void **state) {
    bench *b = *state;
    for (int kind = 0; kind < 3; kind++, bench_clear(b)) {
        lt_node *x = layer_input(&b->net, IMAGES);
        lt_node *y = kind == 0   ? layer_instance_norm(&b->net, x)
                     : kind == 1 ? layer_group_norm(&b->net, x, 2)
                                 : layer_normalise(&b->net, x, 1U << 3);
        optimise_step(b, y, &x, 1);
        assert_int_equal(barriers(&b->result, false), 1);
        assert_int_equal(barriers(&b->result, true), 1);
        assert_int_equal(count_large(&b->result, &lt_op_reduce, true), 2);
    }
}

static void softmax_takes_one_sum(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, IMAGES);
    optimise_step(b, layer_softmax(&b->net, x, 3), &x, 1);
    assert_int_equal(count_large(&b->result, &lt_op_reduce, true), 1);
}

static void activations_still_join_their_convolution(void **state) {
    bench *b = *state;
    for (int kind = 0; kind < 4; kind++, bench_clear(b)) {
        lt_node *x = layer_input(&b->net, IMAGES), *y = layer_conv(&b->net, x, 4, 3);
        if (kind == 0)
            y = layer_with_scalar(&b->net, LT_FN_LEAKY, y, 0.2);
        if (kind == 3)
            y = layer_with_scalar(&b->net, LT_FN_MIN, y, 0.5);
        if (kind >= 1)
            y = layer_relu(&b->net, y);
        if (kind == 2)
            y = layer_with_scalar(&b->net, LT_FN_MIN, y, 0.5);
        optimise_step(b, y, &x, 1);
        assert_int_equal(count_large(&b->result, &lt_op_map, false), 0);
    }
}

static void windows_and_borders_stay_channels_last(void **state) {
    bench *b = *state;
    lt_node *x = layer_input(&b->net, SHAPE(2, 10, 12, 4));
    lt_node *y = layer_conv(&b->net, layer_channels_first(&b->net, x), 4, 3);
    y = layer_pool(&b->net, layer_pad(&b->net, y, LT_BORDER_REFLECT, 2, 2), LT_POOL_MAX, 3, 2, 1);
    y = layer_resize(&b->net, layer_pool(&b->net, y, LT_POOL_MEAN, 2, 2, 0), LT_LINEAR, IMAGES);
    optimise_step(b, layer_channels_last(&b->net, layer_conv(&b->net, y, 4, 3)), &x, 1);
    assert_int_equal(count_ops(&b->result, &lt_op_transpose), 0);
}

static void a_weight_is_served_before_the_data_and_summed_as_it_comes(void **state) {
    bench *b = *state;
    lt_graph *g = &b->graph;
    lt_node *weight = trained(b, SHAPE(4)), *x = layer_input(&b->net, SHAPE(3, 4)), *y = x, *gradients[2];
    lt_node *operand = lt_unary(g, LT_FN_NEG, lt_reshape(g, weight, SHAPE(1, 4)));
    for (g->layer = 0; g->layer < 5; g->layer++)
        y = lt_binary(g, LT_FN_MUL, y, operand);
    int first = g->node_count + 1; /* The seed is the first new node. */
    differentiate(b, y, (lt_node *[]){weight, x}, 2, gradients);
    assert_int_equal(gradients[1]->id, g->node_count - 1);
    assert_int_equal(gradients[0]->id, g->node_count - 2);
    for (int id = first, layer = 4, sums = 0; id < g->node_count; id++) {
        const lt_node *node = g->nodes[id];
        assert_true(node->backward && node->layer <= layer);
        layer = node->layer == LT_NO_LAYER ? layer : node->layer;
        if (lt_map_function(node) == LT_FN_ADD)
            assert_int_equal(node->layer, 3 - sums++);
    }
    assert_false(g->backward);
    assert_int_equal(g->layer, 5);
}

static void only_what_lies_between_gets_a_gradient(void **state) {
    bench *b = *state;
    lt_graph *g = &b->graph;
    lt_node *x = layer_input(&b->net, SHAPE(4)), *unused = trained(b, SHAPE(4)), *gradients[2];
    lt_node *middle = lt_unary(g, LT_FN_SIN, x), *y = lt_binary(g, LT_FN_MUL, middle, lt_unary(g, LT_FN_EXP, x));
    lt_binary(g, LT_FN_ADD, middle, unused);
    int before = g->node_count + 1;
    differentiate(b, y, (lt_node *[]){middle, unused}, 2, gradients);
    assert_int_equal(g->node_count, before + 1);
    assert_non_null(gradients[0]);
    assert_null(gradients[1]);
}

static void a_very_deep_graph_needs_no_stack(void **state) {
    bench *b = *state;
    lt_node *weight = trained(b, SHAPE(4)), *y = weight, *gradient;
    for (int i = 0; i < 100000; i++)
        y = lt_unary(&b->graph, LT_FN_NEG, y);
    differentiate(b, y, &weight, 1, &gradient);
    assert_int_equal(gradient->id, 200001);
}

static void assert_refused(bench *b, lt_seed seed, lt_node *x, const char *words) {
    lt_node *gradient;
    lt_error error;
    int layer = b->graph.layer++;
    assert_int_not_equal(lt_differentiate(&b->graph, &seed, 1, NULL, &x, 1, &gradient, &error), LT_OK);
    assert_non_null(strstr(error.message, words));
    assert_int_equal(b->graph.layer, layer);
    bench_clear(b);
}

static void refusals_name_the_layer(void **state) {
    bench *b = *state;
    lt_graph *g = &b->graph;
    lt_node *x = layer_input(&b->net, IMAGES), *y = random_roi_align(g, &b->random, x, true);
    assert_refused(b, (lt_seed){y, y}, x, "'avg' only");
    x = layer_input(&b->net, IMAGES);
    assert_refused(b, (lt_seed){x, layer_input(&b->net, SHAPE(3))}, x, "a gradient of shape 3");
    x = layer_input(&b->net, SHAPE(3000));
    y = lt_resample(g, x, &(lt_resample_attrs){LT_LINEAR, .axes = {{3, 1000, 500, 1, 1000}}});
    assert_refused(b, (lt_seed){y, y}, x, "more than 512 taps");

    lt_op opaque = lt_op_map;
    opaque.grad = NULL;
    x = layer_input(&b->net, IMAGES);
    y = lt_graph_add(g, &opaque, lt_unary(g, LT_FN_NEG, x)->attrs, &x, 1);
    assert_refused(b, (lt_seed){y, y}, x, "map has no gradient");
}

/* Differentiates the first output by every input and weight, and adds their gradients to the outputs. */
static lt_status add_gradients(bench *b) {
    lt_node *leaves[MOST_LEAVES] = {0}, *gradients[MOST_LEAVES], *y = b->graph.outputs[0].node;
    int count = 0;
    for (int id = 0; id < b->graph.node_count && count < MOST_LEAVES; id++)
        if (lt_node_source(b->graph.nodes[id]) && !lt_node_source(b->graph.nodes[id])->literal)
            leaves[count++] = b->graph.nodes[id];
    lt_status status = lt_differentiate(&b->graph, &(lt_seed){y, y}, 1, NULL, leaves, count, gradients, NULL);
    for (int i = 0; i < count && status == LT_OK; i++)
        if (gradients[i])
            lt_graph_output(&b->graph, gradients[i], (lt_port){.slot = 100 + i});
    return lt_graph_status(&b->graph, NULL);
}

static void draw(bench *b, int blocks) {
    random_graph(&b->graph, &b->random, (random_graph_options){.blocks = blocks, .pixels = 16, .weights = &b->weights});
}

/* Copies the graph into `result`, with a small variable added to each weight. */
static lt_node *with_variable_weights(bench *b) {
    lt_node **images = LT_NEW(&b->weights, lt_node *, b->graph.node_count), *inputs[LT_MAX_INPUTS];
    for (int id = 0, slot = RANDOM_GRAPH_MAX_INPUTS; id < b->graph.node_count; id++) {
        const lt_node *node = b->graph.nodes[id];
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = images[node->inputs[i]->id];
        images[id] = lt_graph_clone(&b->result, node, inputs);
        if (node->constant && lt_node_source(node) && !lt_node_source(node)->literal) {
            lt_node *change = lt_by_number(&b->result, LT_FN_MUL, variable(&b->result, slot++, &node->shape), 0.0625);
            images[id] = lt_binary(&b->result, LT_FN_ADD, images[id], change);
        }
    }
    return images[b->graph.outputs[0].node->id];
}

static void random_networks_agree_with_finite_differences(void **state) {
    bench *b = *state;
    for (int round = 0; round < case_count(40); round++, bench_clear(b)) {
        draw(b, 3);
        check_gradients(&b->result, with_variable_weights(b), &b->random, (gradient_options){.directions = 1});
    }
}

static void random_networks_keep_their_gradients_through_the_passes(void **state) {
    bench *b = *state;
    for (int round = 0; round < case_count(50); round++, bench_clear(b)) {
        draw(b, 3);
        assert_int_equal(add_gradients(b), LT_OK);
        assert_int_equal(lt_optimise(&b->graph, LT_PRECISION_OF_MODEL, &b->result, NULL), LT_OK);
        assert_same_results(&b->graph, &b->result, &b->random);
    }
}

static void any_allocation_may_fail(void **state) {
    bench *b = *state;
    lt_status status = LT_ERROR_SYSTEM;
    for (int attempt = 1; status != LT_OK; attempt++, bench_clear(b)) {
        b->random = (rng){7};
        draw(b, 20);
        b->heap.fail_at = b->heap.allocations + attempt;
        status = add_gradients(b);
        assert_int_equal(status, b->heap.allocations < b->heap.fail_at ? LT_OK : LT_ERROR_SYSTEM);
        b->heap.fail_at = 0;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pass_test(batch_norm_takes_two_sums_at_one_barrier),
        pass_test(other_normalisations_take_one_barrier_each_way),
        pass_test(softmax_takes_one_sum),
        pass_test(activations_still_join_their_convolution),
        pass_test(windows_and_borders_stay_channels_last),
        pass_test(a_weight_is_served_before_the_data_and_summed_as_it_comes),
        pass_test(only_what_lies_between_gets_a_gradient),
        pass_test(a_very_deep_graph_needs_no_stack),
        pass_test(refusals_name_the_layer),
        pass_test(random_networks_agree_with_finite_differences),
        pass_test(random_networks_keep_their_gradients_through_the_passes),
        pass_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
