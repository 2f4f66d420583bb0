/* The card's loop fusion: the fused graph gives what the plain one does, and any region of a fused node is right. */
#include <math.h>

#include "backends/cuda/fusion/ops.h"
#include "backends/cuda/fusion/passes.h"
#include "base/elements.h"
#include "ops/copy/arrange.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/reduce/reduce.h"
#include "passes/rewrite.h"
#include "support/checked_device.h"
#include "support/pass_check.h"
#include "support/region_check.h"

#define MOST_SLOTS 64

static void run_passes(const lt_graph *graph, lt_graph *result) {
    assert_int_equal(lt_graph_copy(graph, result, NULL), LT_OK);
    for (const lt_graph_pass *pass = lt_cuda_passes; *pass; pass++) {
        lt_graph previous = *result;
        lt_graph_init(result, previous.zone.heap);
        lt_rewrite rewrite;
        assert_true(lt_rewrite_begin(&rewrite, &previous, result));
        (*pass)(&rewrite);
        assert_int_equal(lt_rewrite_end(&rewrite, NULL), LT_OK);
        lt_graph_release(&previous);
    }
}

static double *values_on_card(lt_graph *graph, const lt_node *node) {
    void *elements;
    lt_error error = {0};
    if (device_under_test->evaluate(node, &graph->zone, &elements, &error) != LT_OK)
        fail_msg("%s", error.message);
    double *values = LT_NEW(&graph->zone, double, lt_shape_elements(&node->shape));
    for (int64_t i = 0; i < lt_shape_elements(&node->shape); i++)
        values[i] = naive_load(node->dtype, elements, i);
    return values;
}

/* Returns a literal with the node's values. A fused node's regions must agree with what the card gives for all of it.
 */
static lt_node *computed(bench *b, lt_graph *scratch, const lt_node *node, lt_node *const *known) {
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = known[node->inputs[i]->id];
    lt_node *copy = lt_graph_clone(scratch, node, inputs);
    if (node->op->kind < LT_OP_COMMON_KINDS)
        return literal_of(scratch, copy->dtype, &copy->shape, naive_evaluate(scratch, copy, NULL, &scratch->zone));
    check_options options = {.relative = node->op == &lt_op_fused_sums ? 1e-6 : 0,
                             .expected = values_on_card(scratch, copy)};
    options.absolute = options.relative;
    check_regions(scratch, copy, &b->random, options);
    return literal_of(scratch, copy->dtype, &copy->shape, options.expected);
}

static void compare(const lt_node *literal, const double *expected, double tolerance) {
    for (int64_t i = 0; i < lt_shape_elements(&literal->shape); i++) {
        double got = naive_load(literal->dtype, lt_node_source(literal)->storage.memory, i);
        if (!(fabs(got - naive_round(literal->dtype, expected[i])) <= tolerance * (1 + fabs(expected[i]))))
            fail_msg("element %lld is %g, not %g", (long long)i, got, expected[i]);
    }
}

/* Fuses the bench's graph into its result, and compares the two. Counts the live nodes of each kind. */
static void check_fusion(bench *b, double tolerance, int *counts) {
    run_passes(&b->graph, &b->result);
    lt_graph scratch;
    lt_graph_init(&scratch, &b->heap);
    lt_rewrite live;
    assert_true(lt_rewrite_begin(&live, &b->result, &scratch));
    const double *slots[MOST_SLOTS] = {0};
    for (const lt_node *node = NULL; (node = lt_rewrite_next(&live, node));) {
        const lt_source *source = lt_node_source(node);
        lt_node **known = &live.replacement[node->id];
        *known = source ? random_literal(&scratch, &b->random, node->dtype, &node->shape, -2, 2)
                        : computed(b, &scratch, node, live.replacement);
        if (source)
            slots[source->port.slot] = naive_evaluate(&scratch, *known, NULL, &scratch.zone);
        counts[node->op->kind]++;
    }
    for (int i = 0; i < b->graph.output_count; i++)
        compare(live.replacement[b->result.outputs[i].node->id],
                naive_evaluate(&b->graph, b->graph.outputs[i].node, slots, &scratch.zone), tolerance);
    assert_int_equal(lt_rewrite_end(&live, NULL), LT_OK);
    lt_graph_release(&scratch);
    bench_clear(b);
}

static lt_node *input_of(bench *b, lt_dtype dtype, const lt_shape *shape) {
    return lt_graph_input(&b->graph, dtype, shape, (lt_port){.slot = b->net.slots++});
}

/* ---- Copies ---- */

static lt_node *regrouped(bench *b, lt_node *x) {
    int axis = (int)random_int(&b->random, 0, x->shape.rank - 1);
    int64_t size = x->shape.dims[axis], factor = random_int(&b->random, 2, 4);
    if (size % factor == 0 && x->shape.rank < 6)
        return lt_regroup(&b->graph, x, axis, axis + 1, 2, (int64_t[]){size / factor, factor});
    return axis > 0 ? lt_merge_axes(&b->graph, x, axis - 1, axis + 1) : x;
}

static lt_node *sliced(bench *b, lt_node *x) {
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    lt_store_real(x->dtype, 1, attrs.fill);
    lt_slice_axis *along = &attrs.axes[random_int(&b->random, 0, x->shape.rank - 1)];
    int64_t unit = random_chance(&b->random, 0.5) ? 4 : 1,
            step = random_chance(&b->random, 0.7) ? 1 : random_int(&b->random, -2, 2);
    along->start = step < 0 ? along->size - 1 : unit * random_int(&b->random, -1, 1);
    along->size = lt_max(along->size + unit * random_int(&b->random, -1, 1), 1);
    along->step = step;
    return lt_slice(&b->graph, x, &attrs);
}

static lt_node *random_copy(bench *b, lt_node *x) {
    int order[LT_MAX_RANK], axis = (int)random_int(&b->random, 0, x->shape.rank - 1);
    switch (random_int(&b->random, 0, 4)) {
    case 0:
        return regrouped(b, x);
    case 1:
        random_order(&b->random, x->shape.rank, order);
        return lt_transpose(&b->graph, x, order);
    case 2:
        return sliced(b, x);
    case 3:
        return x->dtype == LT_F32 ? lt_cast(&b->graph, x, LT_BF16) : regrouped(b, x);
    default: {
        lt_shape shape = x->shape;
        shape.dims[axis] = random_chance(&b->random, 0.5) ? shape.dims[axis] : random_int(&b->random, 1, 4);
        lt_node *other = lt_reshape(&b->graph, input_of(b, x->dtype, SHAPE(lt_shape_elements(&shape))), &shape);
        return lt_concat(&b->graph, (lt_node *[]){other, x}, 2, axis);
    }
    }
}

static void trees_of_copies(void **state) {
    bench *b = *state;
    int counts[LT_OP_KINDS] = {0};
    for (int i = 0; i < case_count(400); i++) {
        lt_dtype dtype = (lt_dtype[]){LT_F32, LT_F32, LT_BF16, LT_U8, LT_I64}[i % 5];
        lt_node *x = input_of(b, dtype, SHAPE(random_int(&b->random, 1, 4), 6, i % 3 ? 16 : 5));
        for (int64_t left = random_int(&b->random, 2, 6); left > 0; left--)
            x = random_copy(b, x);
        layer_output(&b->net, x);
        check_fusion(b, 0, counts);
    }
    assert_true(counts[LT_OP_FUSED_COPY] >= case_count(400) / 2);
}

/* ---- Maps and sums ---- */

/* A norm over `axes` with its activation, and the sums and the gradient of their backward pass. */
static void add_norm(bench *b, const lt_shape *shape, unsigned axes) {
    lt_graph *g = &b->graph;
    lt_shape both = *shape;
    both.dims[2] *= 2;
    lt_node *x = input_of(b, LT_F32, shape), *given = input_of(b, LT_F32, &both);
    lt_node *mean = lt_reduce(g, LT_REDUCE_MEAN, x, axes), *variance = lt_reduce(g, LT_REDUCE_VARIANCE, x, axes);
    lt_node *y = lt_unary(g, LT_FN_TANH, lt_binary(g, LT_FN_MUL, lt_binary(g, LT_FN_SUB, x, mean), variance));
    layer_output(&b->net, y);
    g->backward = true;
    lt_node *half = lt_slice_along(g, given, 2, (lt_slice_axis){shape->dims[2], shape->dims[2], 1});
    lt_node *gradient = lt_binary(g, LT_FN_MUL, half, y);
    layer_output(&b->net, lt_reduce(g, LT_REDUCE_SUM, gradient, axes | 1));
    lt_node *weighted =
        lt_reduce(g, LT_REDUCE_SUM, lt_binary(g, LT_FN_MUL, gradient, lt_binary(g, LT_FN_SUB, x, mean)), axes);
    lt_node *plain = lt_reduce(g, LT_REDUCE_SUM, gradient, axes);
    layer_output(&b->net, lt_binary(g, LT_FN_SUB, lt_binary(g, LT_FN_ADD, gradient, plain),
                                    lt_binary(g, LT_FN_MUL, x, weighted)));
}

static void a_norm_takes_two_passes_each_way(void **state) {
    bench *b = *state;
    const lt_shape shapes[] = {{3, {2, 40, 8}}, {3, {3, 33, 5}}, {3, {2, 4200, 4}}, {3, {2, 3, 70}}};
    for (int i = 0; i < LT_COUNT(shapes); i++) {
        int counts[LT_OP_KINDS] = {0};
        add_norm(b, &shapes[i], shapes[i].dims[1] > shapes[i].dims[2] ? 2 : 4);
        check_fusion(b, 1e-4, counts);
        assert_int_equal(counts[LT_OP_FUSED_SUMS], 3); /* The third finishes the sum over the samples. */
        assert_int_equal(counts[LT_OP_FUSED_MAP], 2);
        assert_int_equal(counts[LT_OP_MAP] + counts[LT_OP_REDUCE] + counts[LT_OP_SLICE], 0);
    }
}

static void a_sum_that_needs_its_sibling_stays_apart(void **state) {
    bench *b = *state;
    int counts[LT_OP_KINDS] = {0};
    lt_node *x = input_of(b, LT_F32, SHAPE(50, 6)), *mean = lt_reduce(&b->graph, LT_REDUCE_MEAN, x, 1);
    lt_node *distance = lt_unary(&b->graph, LT_FN_ABS, lt_binary(&b->graph, LT_FN_SUB, x, mean));
    layer_output(&b->net, lt_reduce(&b->graph, LT_REDUCE_SUM, distance, 1));
    check_fusion(b, 1e-5, counts);
    assert_true(counts[LT_OP_REDUCE] == 1 && counts[LT_OP_FUSED_SUMS] == 1);
}

/* The sums are those of each phase's channels, as for the bias of a transposed convolution. */
static void a_sum_does_not_part_the_copies_around_it(void **state) {
    bench *b = *state;
    lt_graph *g = &b->graph;
    for (int mixes = 0; mixes < 2; mixes++) {
        int counts[LT_OP_KINDS] = {0};
        lt_node *x = lt_slice_along(g, input_of(b, LT_F32, SHAPE(20, 12, 18)), 2, (lt_slice_axis){9, 9, 1});
        x = lt_reshape(g, x, SHAPE(10, 2, 6, 2, 9));
        layer_output(&b->net, lt_reduce(g, LT_REDUCE_SUM, x, 1 | 4));
        x = lt_transpose(g, x, (int[]){0, 2, 4, 1, 3});
        layer_output(&b->net, lt_reshape(g, x, mixes ? SHAPE(10, 54, 4) : SHAPE(60, 36)));
        check_fusion(b, 1e-5, counts);
        assert_int_equal(counts[LT_OP_FUSED_COPY], mixes ? 1 : 2); /* The second turns the sums back. */
        assert_int_equal(counts[LT_OP_RESHAPE], mixes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pass_test(trees_of_copies),
        pass_test(a_norm_takes_two_passes_each_way),
        pass_test(a_sum_that_needs_its_sibling_stays_apart),
        pass_test(a_sum_does_not_part_the_copies_around_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
