/* Tests the choice among storing, spilling and computing again: its rounds, its model and its ladder. */
#include "plan/residency/ladder.h"
#include "support/pass_check.h"
#include "support/plan_trial.h"
#include "support/random_moves.h"

#define SIDE 600

typedef lt_node *(*architecture)(network *net, lt_node *x);

/* A network that is planned, but is too large to evaluate. */
typedef struct study {
    plan_trial trial;
    lt_analysis analysis;
    lt_rounds rounds;
    lt_ladder ladder;
} study;

static void begin_study(study *s, architecture build, const lt_shape *input, bool may_spill) {
    rng random = {1};
    plan_trial *trial = &s->trial;
    plan_trial_begin(trial, 2);
    network net = {.graph = &trial->lowered, .random = &random, .weights = &trial->zone};
    layer_output(&net, build(&net, layer_input(&net, input)));
    assert_int_equal(lt_optimise(&trial->lowered, LT_PRECISION_OF_MODEL, &trial->optimised, NULL), LT_OK);
    assert_int_equal(lt_analyse(&trial->optimised, &trial->machine, &trial->zone, &s->analysis, NULL), LT_OK);
    assert_int_equal(lt_find_rounds(&s->analysis, (lt_round_options){0}, &trial->zone, &s->rounds, NULL), LT_OK);
    lt_ladder_options options = {.may_spill = may_spill};
    assert_int_equal(lt_ladder_make(&s->analysis, &options, &trial->zone, &s->ladder, NULL), LT_OK);
}

static int count_waits(const lt_rounds *rounds, lt_wait wait) {
    int count = 0;
    for (int r = 0; r < rounds->count; r++)
        count += rounds->items[r].wait == wait;
    return count;
}

static lt_node *gated_blocks(network *net, lt_node *x) {
    lt_node *first = x = layer_conv(net, x, 16, 3);
    for (int block = 0; block < 3; block++)
        x = lt_binary(net->graph, LT_FN_ADD, x, layer_squeeze_excite(net, layer_conv(net, x, 16, 3)));
    return lt_binary(net->graph, LT_FN_ADD, first, x);
}

static lt_node *norms_over_channels(network *net, lt_node *x) {
    return layer_softmax(net, layer_convnext(net, layer_conv(net, x, 16, 3)), 1);
}

static lt_node *both_norms(network *net, lt_node *x) {
    x = layer_instance_norm(net, layer_conv(net, x, 16, 3));
    return layer_conv(net, layer_normalise(net, layer_conv(net, x, 16, 3), 1U | 4U | 8U), 3, 3);
}

static void norms_over_channels_are_no_barriers(void **state) {
    (void)state;
    study s;
    begin_study(&s, norms_over_channels, SHAPE(1, 3, SIDE, SIDE), false);
    for (int id = 0; id < s.trial.optimised.node_count; id++)
        assert_true(s.rounds.tensors[id].round <= 0);
    assert_int_equal(s.ladder.count, 1);
    plan_trial_end(&s.trial);
}

static void a_barrier_waits_for_the_samples_that_it_sums(void **state) {
    (void)state;
    study s;
    begin_study(&s, both_norms, SHAPE(4, 3, SIDE, SIDE), false);
    assert_int_equal(s.rounds.samples, 4);
    assert_int_equal(count_waits(&s.rounds, LT_WAITS_FOR_SAMPLE), 1);
    assert_int_equal(count_waits(&s.rounds, LT_WAITS_FOR_BATCH), 1);
    plan_trial_end(&s.trial);
}

static void the_leanest_rung_holds_nothing_large_across_a_barrier(void **state) {
    (void)state;
    study s;
    begin_study(&s, gated_blocks, SHAPE(1, 3, SIDE, SIDE), false);
    assert_in_range(s.ladder.count, 3, LT_MAX_RUNGS);
    lt_unrolled unrolled = {0};
    lt_graph_init(&unrolled.graph, &s.trial.heap);
    assert_int_equal(lt_unroll_rung(&s.trial.optimised, &s.ladder.rungs[s.ladder.count - 1], &unrolled, NULL), LT_OK);
    assert_guarantees(&unrolled.graph);
    assert_int_equal(count_ops(&unrolled.graph, &lt_op_reduce), 3);
    /* Each of the four rounds starts from the input. The gates have two small convolutions each. */
    assert_int_equal(count_ops(&unrolled.graph, &lt_op_conv), 2 + 3 + 4 + 4 + 3 * 2);
    for (int i = 0; i < 3; i++)
        assert_true(live_bytes_before(&unrolled.graph, nth_op(&unrolled.graph, &lt_op_reduce, i)->id + 1) < LT_KIB);
    lt_graph_release(&unrolled.graph);
    plan_trial_end(&s.trial);
}

static lt_node *gated_pyramid(network *net, lt_node *x) {
    lt_node *first = x = layer_conv(net, x, 16, 3);
    x = layer_conv_with(net, layer_squeeze_excite(net, x), (conv_options[]){same_conv(16, 3, 2)});
    for (int block = 0; block < 4; block++)
        x = lt_binary(net->graph, LT_FN_ADD, x, layer_squeeze_excite(net, layer_conv(net, x, 16, 3)));
    x = lt_binary(net->graph, LT_FN_ADD, first, layer_resize(net, x, LT_LINEAR, &first->shape));
    for (int block = 0; block < 2; block++)
        x = lt_binary(net->graph, LT_FN_ADD, x, layer_squeeze_excite(net, layer_conv(net, x, 16, 3)));
    return x;
}

static void rounds_below_the_peak_hold_their_tensors(void **state) {
    (void)state;
    study s;
    begin_study(&s, gated_pyramid, SHAPE(1, 3, SIDE, SIDE), false);
    lt_descent_options options = {.most_slowdown = 24, .most_nodes = 2000, .least_bytes = 1, .relaxes = true};
    lt_descent descent;
    assert_int_equal(lt_descend(&s.trial.optimised, &s.rounds, &options, &s.trial.zone, &descent, NULL), LT_OK);
    int found = 0;
    for (int i = 0; i < descent.stop_count; i++) {
        const lt_stop *relaxed = &descent.relaxed[i];
        if (relaxed->move_count == 0)
            continue;
        found++;
        assert_true(relaxed->bytes <= descent.stops[i].bytes && relaxed->slowdown < descent.stops[i].slowdown);
        lt_lifetimes replayed;
        assert_int_equal(
            lt_lifetimes_make(&s.trial.optimised, &s.rounds, LT_SHORT_STAGES, &s.trial.zone, &replayed, NULL), LT_OK);
        double first_ticks = (double)replayed.ticks;
        for (int m = 0; m < relaxed->move_count; m++)
            lt_make_move(&replayed, descent.moves[m]);
        assert_true((double)replayed.ticks / first_ticks == relaxed->slowdown);
    }
    assert_true(found > 0);
    plan_trial_end(&s.trial);
}

static void a_spill_directory_only_adds_rungs(void **state) {
    (void)state;
    study without, with;
    begin_study(&without, gated_blocks, SHAPE(1, 3, SIDE, SIDE), false);
    begin_study(&with, gated_blocks, SHAPE(1, 3, SIDE, SIDE), true);
    const lt_rung *expected = without.ladder.rungs;
    for (const lt_rung *rung = with.ladder.rungs; rung < with.ladder.rungs + with.ladder.count; rung++) {
        if (rung->spills)
            continue;
        assert_true(rung->slowdown == expected->slowdown && rung->least_bytes == expected->least_bytes);
        expected++;
    }
    assert_int_equal(expected - without.ladder.rungs, without.ladder.count);
    assert_true(with.ladder.count > without.ladder.count);
    plan_trial_end(&without.trial);
    plan_trial_end(&with.trial);
}

static void begin_random(plan_trial *trial, rng *random, bool backward) {
    plan_trial_random(trial, random, (random_graph_options){.blocks = 5, .pixels = 60}, backward);
}

static void any_choice_keeps_the_results(void **state) {
    (void)state;
    int grown = 0;
    for (int seed = 0; seed < case_count(100); seed++) {
        rng random = {(uint64_t)seed};
        plan_trial trial;
        begin_random(&trial, &random, seed % 2);
        lt_unrolled unrolled = {0};
        lt_graph_init(&unrolled.graph, &trial.heap);
        unroll_at_random(&trial.optimised, &trial.machine, &random, &unrolled);
        assert_guarantees(&unrolled.graph);
        assert_same_results(&trial.optimised, &unrolled.graph, &random);
        grown += unrolled.graph.node_count > trial.optimised.node_count;
        lt_graph_release(&unrolled.graph);
        plan_trial_end(&trial);
    }
    assert_true(grown >= case_count(100) / 2);
}

static void assert_same_totals(const lt_lifetimes *a, const lt_lifetimes *b, lt_zone *zone) {
    double *first = LT_NEW(zone, double, a->rounds->count), *second = LT_NEW(zone, double, a->rounds->count);
    lt_round_bytes(a, 1, first);
    lt_round_bytes(b, 1, second);
    assert_int_equal(a->ticks, b->ticks);
    assert_int_equal(a->nodes, b->nodes);
    assert_memory_equal(first, second, (size_t)a->rounds->count * sizeof *first);
}

static void the_model_does_not_depend_on_the_order_of_moves(void **state) {
    (void)state;
    for (int seed = 0; seed < case_count(100); seed++) {
        rng random = {(uint64_t)seed + 1000};
        plan_trial trial;
        begin_random(&trial, &random, seed % 2);
        lt_residency choice = random_choice(&trial.optimised, &trial.machine, &random, &trial.zone);
        lt_lifetimes forward, backward, untouched, *all[] = {&forward, &backward, &untouched};
        lt_staging staging = seed % 3 ? LT_SHORT_STAGES : LT_LONG_STAGES;
        for (int i = 0; i < LT_COUNT(all); i++)
            assert_int_equal(lt_lifetimes_make(&trial.optimised, choice.rounds, staging, &trial.zone, all[i], NULL),
                             LT_OK);
        double *bytes = LT_NEW(&trial.zone, double, choice.rounds->count);
        for (int m = 0; m < choice.move_count; m++) {
            lt_make_move(&forward, choice.moves[m]);
            lt_round_bytes(&forward, 1, bytes); /* The rings that this remembers must not go stale. */
            lt_make_move(&backward, choice.moves[choice.move_count - 1 - m]);
        }
        assert_same_totals(&forward, &backward, &trial.zone);
        for (int m = 0; m < choice.move_count; m++)
            lt_make_move(&forward, choice.moves[m]);
        assert_same_totals(&forward, &untouched, &trial.zone);
        plan_trial_end(&trial);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_over_channels_are_no_barriers),
        cmocka_unit_test(a_barrier_waits_for_the_samples_that_it_sums),
        cmocka_unit_test(the_leanest_rung_holds_nothing_large_across_a_barrier),
        cmocka_unit_test(rounds_below_the_peak_hold_their_tensors),
        cmocka_unit_test(a_spill_directory_only_adds_rungs),
        cmocka_unit_test(any_choice_keeps_the_results),
        cmocka_unit_test(the_model_does_not_depend_on_the_order_of_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
