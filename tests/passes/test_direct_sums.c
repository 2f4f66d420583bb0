/* Tests which convolutions may not use Winograd's method, because of what the graph does with their results. */
#include <math.h>

#include "ops/compose.h"
#include "ops/conv/conv.h"
#include "ops/reduce/reduce.h"
#include "support/literals.h"
#include "support/pass_check.h"

typedef lt_node *(*use)(lt_graph *graph, lt_node *x);

static lt_node *counted(lt_graph *graph, lt_node *x) {
    return lt_cast(graph, lt_by_number(graph, LT_FN_EQUAL, lt_move_axis(graph, x, 1, 2), 9), LT_F32);
}

static lt_node *counted_at_best(lt_graph *graph, lt_node *x) {
    return counted(graph, lt_reduce(graph, LT_REDUCE_MAX, x, 2));
}

static lt_node *labelled(lt_graph *graph, lt_node *x) {
    return lt_cast(graph, lt_reduce(graph, LT_REDUCE_ARGMAX, x, 8), LT_U8);
}

static lt_node *thresholded(lt_graph *graph, lt_node *x) {
    return lt_by_number(graph, LT_FN_LESS, lt_unary(graph, LT_FN_SIGMOID, x), 0.5);
}

static lt_node *masking(lt_graph *graph, lt_node *x) {
    return lt_masked(graph, lt_number_by(graph, LT_FN_LESS, 0, x), lt_scalar(graph, LT_F32, 2), 0);
}

static lt_node *rounded(lt_graph *graph, lt_node *x) {
    return lt_unary(graph, LT_FN_FLOOR, lt_affine(graph, x, 3, 1));
}

static lt_node *to_integers(lt_graph *graph, lt_node *x) {
    return lt_cast(graph, x, LT_I32);
}

static lt_node *rooted(lt_graph *graph, lt_node *x) {
    return lt_unary(graph, LT_FN_SQRT, lt_affine(graph, lt_power(graph, x, 2), 1, 1e-8));
}

static lt_node *dividing(lt_graph *graph, lt_node *x) {
    return lt_number_by(graph, LT_FN_DIV, 9, x);
}

static lt_node *divided(lt_graph *graph, lt_node *x) {
    return lt_by_number(graph, LT_FN_DIV, lt_limited(graph, x, 0, 6), 6);
}

static lt_node *written_elu(lt_graph *graph, lt_node *x) {
    lt_node *negative = lt_affine(graph, lt_unary(graph, LT_FN_EXP, x), 1, -1);
    return lt_select(graph, lt_by_number(graph, LT_FN_LESS, x, 0), negative, x);
}

static lt_node *written_softplus(lt_graph *graph, lt_node *x) {
    return lt_unary(graph, LT_FN_LOG, lt_affine(graph, lt_unary(graph, LT_FN_EXP, x), 1, 1));
}

static lt_node *cleaned(lt_graph *graph, lt_node *x) {
    x = lt_masked(graph, lt_binary(graph, LT_FN_EQUAL, x, x), x, 0);
    return lt_cast(graph, lt_by_number(graph, LT_FN_EQUAL, x, INFINITY), LT_F32);
}

static lt_node *normalised(lt_graph *graph, lt_node *x) {
    return lt_binary(graph, LT_FN_DIV, x, lt_norm(graph, x, 2, 2));
}

static bool takes_direct_sums(bench *b, use later) {
    lt_graph *graph = &b->graph;
    lt_conv_spec spec = {.attrs = {.groups = 1, .stride = {1, 1}, .dilation = {1, 1}}};
    spec.input = lt_graph_input(graph, LT_F32, SHAPE(1, 9, 9, 2), (lt_port){.slot = 0});
    spec.weights = random_literal(graph, &b->random, LT_F32, SHAPE(2, 2, 3, 3), -1, 1);
    spec.input = lt_conv(graph, &spec);
    lt_graph_output(graph, later(graph, lt_conv(graph, &spec)), (lt_port){.slot = 1});
    assert_int_equal(lt_optimise(graph, LT_PRECISION_OF_MODEL, &b->result, NULL), LT_OK);
    assert_false(lt_conv_spec_of(nth_op(&b->result, &lt_op_conv, 0)).attrs.direct_sums);
    bool direct = lt_conv_spec_of(nth_op(&b->result, &lt_op_conv, 1)).attrs.direct_sums;
    bench_clear(b);
    return direct;
}

static void jumps_and_poles_get_direct_sums(void **state) {
    static const use uses[] = {counted, counted_at_best, thresholded, masking, rounded, to_integers, rooted, dividing};
    for (int i = 0; i < LT_COUNT(uses); i++)
        if (!takes_direct_sums(*state, uses[i]))
            fail_msg("use %d keeps Winograd's method", i);
}

static void activations_and_norms_keep_winograd(void **state) {
    static const use uses[] = {divided, written_elu, written_softplus, cleaned, normalised, labelled};
    for (int i = 0; i < LT_COUNT(uses); i++)
        if (takes_direct_sums(*state, uses[i]))
            fail_msg("use %d takes direct sums", i);
}

int main(void) {
    const struct CMUnitTest tests[] = {pass_test(jumps_and_poles_get_direct_sums),
                                       pass_test(activations_and_norms_keep_winograd)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
