/* Every limit from the floor up is accepted, and neither more memory nor a spill directory gives a slower plan or a
 * higher floor. The graphs are too large to evaluate, so they are only planned. */
#include <math.h>

#include "passes/optimise.h"
#include "plan/planner.h"
#include "plan/workbench.h"
#include "support/layers.h"
#include "support/plan_trial.h"

/* The planner takes the smaller of two plans whose times are close, and skips a search that can gain only a little. */
#define TOLERANCE 1.05

#define LIMITS 7

/* Planning with a spill directory takes a little more memory, and planning can be what sets the floor. */
#define PLANNING_SLACK (64 * LT_KIB)

static double seconds_within(plan_trial *trial, lt_plan_request request, int64_t limit, lt_floor *floor) {
    lt_error error;
    lt_plan *plan;
    request.limit_bytes = limit;
    if (lt_plan_make(&trial->optimised, &request, &trial->heap, &plan, floor, &error) != LT_OK)
        fail_msg("%lld bytes: %s", (long long)limit, error.message);
    assert_true(plan->resident_bytes <= limit && plan->planning_bytes <= limit);
    double seconds = plan->seconds;
    lt_plan_free(plan);
    return seconds;
}

static void assert_no_slower(int seed, int64_t limit, double seconds, double before) {
    if (seconds > TOLERANCE * before)
        fail_msg("seed %d: %lld bytes take %g s, and less takes %g s", seed, (long long)limit, seconds, before);
}

static void climb_the_limits(plan_trial *trial, int seed, rng *random) {
    lt_plan_request resident = {.machine = trial->machine, .pauses = trial->pauses, .find_floor = true};
    lt_plan_request spilling = resident;
    spilling.may_spill = true;
    lt_floor floor, spilling_floor, unused;
    double roomy_seconds = seconds_within(trial, resident, LT_NO_LIMIT, &floor), best = INFINITY, best_spilling = best;
    seconds_within(trial, spilling, LT_NO_LIMIT, &spilling_floor);
    if (spilling_floor.bytes > floor.bytes + PLANNING_SLACK)
        fail_msg("seed %d: spilling raises the floor from %lld to %lld bytes, and its arena from %lld to %lld", seed,
                 (long long)floor.bytes, (long long)spilling_floor.bytes, (long long)floor.arena_bytes,
                 (long long)spilling_floor.arena_bytes);

    resident.find_floor = spilling.find_floor = false;
    int64_t limit = lt_max(floor.bytes, spilling_floor.bytes);
    for (int i = 0; i < LIMITS; limit = (int64_t)((double)limit * random_real(random, 1.01, 1.1 + 0.2 * i)), i++) {
        double seconds = seconds_within(trial, resident, limit, &unused);
        assert_no_slower(seed, limit, seconds, best);
        best = fmin(best, seconds);
        seconds = seconds_within(trial, spilling, limit, &unused);
        assert_no_slower(seed, limit, seconds, fmin(best, best_spilling));
        best_spilling = fmin(best_spilling, seconds);
    }
    assert_no_slower(seed, LT_NO_LIMIT, roomy_seconds, fmin(best, best_spilling));
}

static void try_graphs(int count, bool backward) {
    for (int seed = 0; seed < case_count(count); seed++) {
        rng random = {(uint64_t)seed};
        plan_trial trial;
        plan_trial_begin(&trial, (int)random_int(&random, 1, 3));
        random_graph_options options = {.blocks = 3, .pixels = random_int(&random, 50000, 400000)};
        options.weights = &trial.zone;
        trial.inputs = random_graph(&trial.lowered, &random, options);
        plan_trial_optimise(&trial, &random, backward);
        trial.pauses = backward && seed % 2;
        climb_the_limits(&trial, seed, &random);
        plan_trial_end(&trial);
    }
}

static void for_inference(void **state) {
    (void)state;
    try_graphs(8, false);
}

static void for_training(void **state) {
    (void)state;
    skip_if_quick();
    try_graphs(2, true);
}

/* Each block has wide tensors inside, which fit no level, and a narrow one at its end. So the only plans have stages
 * that span whole blocks, which is further than a search without effort would look. */
static void a_large_graph_has_a_plan_at_every_level_however_little_effort_there_is(void **state) {
    (void)state;
    rng random = {1};
    plan_trial trial;
    plan_trial_begin(&trial, 2);
    network net = {.graph = &trial.lowered, .random = &random, .weights = &trial.zone};
    lt_node *x = layer_input(&net, SHAPE(1, 2, 1024, 128));
    for (int layer = 1; layer <= 1200; layer++)
        x = layer_relu(&net, layer_conv(&net, x, layer % 20 ? 64 : 2, 1));
    layer_output(&net, x);
    assert_int_equal(lt_optimise(&trial.lowered, LT_PRECISION_OF_MODEL, &trial.optimised, NULL), LT_OK);

    lt_workbench bench;
    lt_workbench_init(&bench, &trial.optimised, &trial.machine, &trial.heap);
    assert_int_equal(lt_turn_to(&bench, &(lt_variant){&lt_plain_rung, INT64_MAX, false}, NULL), LT_OK);
    lt_search_options options = {.levels = {10e6, 20e6, 30e6}, .level_count = 3, .last_price = LT_PRICES - 1};
    lt_search search;
    assert_int_equal(lt_search_run(&bench.draft, &options, &trial.heap, &search, NULL), LT_OK);
    for (int level = 0; level < options.level_count; level++)
        assert_true(isfinite(lt_search_seconds(&search, level)));
    lt_zone_release(&search.zone);
    lt_workbench_release(&bench);
    plan_trial_end(&trial);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(for_inference), cmocka_unit_test(for_training),
        cmocka_unit_test(a_large_graph_has_a_plan_at_every_level_however_little_effort_there_is)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
