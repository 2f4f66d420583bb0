/* Tiles on teams of threads. `make races` also runs this under ThreadSanitizer. */
#include <math.h>
#include <string.h>

#include "exec/execute.h"
#include "ops/index/index.h"
#include "plan/build.h"
#include "plan/check.h"
#include "plan/planner.h"
#include "plan/teams.h"
#include "support/layers.h"
#include "support/random_plan.h"

enum { THREADS = 16 };

/* The kinds of task that teams have run, so that a test can tell that it has tried them. */
typedef struct coverage {
    int large_teams, prologues, partial_sums, spills;
} coverage;

static void count_kinds(const lt_plan *plan, coverage *seen) {
    for (const lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++) {
        seen->large_teams += stage->teams > 1 && stage->teams < THREADS;
        seen->prologues += stage->teams > 1 && stage->prologue_sweeps > 0;
        for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
            seen->partial_sums += lt_has_partial_sums(stage, task);
            seen->spills += lt_teams_run(stage, task) && task->home == LT_HOME_SPILL;
        }
    }
}

static bool covers_the_common_kinds(const coverage *seen) {
    return seen->large_teams > 0 && seen->prologues > 0 && seen->spills > 0;
}

static bool has_teams(const lt_plan *plan) {
    for (int s = 0; s < plan->stage_count; s++)
        if (plan->stages[s].teams > 1)
            return true;
    return false;
}

static void begin_random(plan_trial *trial, rng *random, int64_t pixels, bool backward) {
    plan_trial_begin(trial, THREADS);
    random_graph_options options = {(int)random_int(random, 1, 4), pixels, true, &trial->zone};
    trial->inputs = random_graph(&trial->lowered, random, options);
    plan_trial_prepare(trial, random, backward);
}

static void assert_alike_on_one_thread(plan_trial *trial, const lt_plan *plan, bool backward) {
    plan_trial_verify(trial, plan);
    uint64_t digest = trial->digest;
    lt_threads *threads = trial->threads;
    trial->threads = backward ? threads : NULL; /* A filter's gradient may round differently on fewer threads. */
    plan_trial_verify(trial, plan);
    trial->threads = threads;
    assert_true(backward || trial->digest == digest);
}

static void sixteen_threads_give_the_bits_of_one(void **state) {
    (void)state;
    coverage seen = {0};
    /* A small sample goes on until it has met each kind. */
    for (int seed = 0; seed < case_count(15) || (seed < 15 && !covers_the_common_kinds(&seen)); seed++) {
        rng random = {(uint64_t)seed};
        plan_trial trial;
        begin_random(&trial, &random, random_int(&random, 100, 500), seed % 5 == 4);
        for (int attempt = 0; attempt < 6; attempt++) {
            lt_plan *plan = random_plan_of_variant(&trial, &random);
            count_kinds(plan, &seen);
            if (has_teams(plan))
                assert_alike_on_one_thread(&trial, plan, seed % 5 == 4);
            lt_plan_free(plan);
        }
        plan_trial_end(&trial);
    }
    assert_true(covers_the_common_kinds(&seen));
    assert_true(seen.partial_sums > 0 || case_count(100) < 100);
}

/* ---- One stage of 16 teams ---- */

enum { ROWS = 256, COLUMNS = 64 };

static lt_plan *plan_one_stage(plan_trial *trial) {
    lt_analysis analysis;
    lt_pacer pacer;
    lt_draft draft;
    lt_plan *plan;
    assert_int_equal(lt_analyse(&trial->optimised, &trial->machine, &trial->zone, &analysis, NULL), LT_OK);
    analysis.typical_seconds = 0.1; /* makes memory dear enough for these small tensors to stream */
    assert_int_equal(lt_pacer_make(&analysis, &trial->zone, &pacer, NULL), LT_OK);
    assert_int_equal(lt_draft_make(&pacer, &trial->zone, &draft, NULL), LT_OK);
    draft.policy.spill_above = INT64_MAX;
    lt_fusion_group all = {trial->optimised.node_count, {.lane = 1, .price = 5, .team_size = 1, .bands = true}};
    assert_int_equal(lt_plan_build(&draft, &(lt_partition){&all, 1, 0}, &trial->heap, &plan, NULL), LT_OK);
    return plan;
}

static network begin_network(plan_trial *trial, rng *random) {
    plan_trial_begin(trial, THREADS);
    trial->inputs = (random_inputs){1, {{4, {1, 4, ROWS / 4, COLUMNS}}}};
    return (network){.graph = &trial->lowered, .random = random, .weights = &trial->zone, .in_memory = true};
}

static void teams_divide_every_kind_of_sum(void **state) {
    (void)state;
    static const lt_reduction reductions[] = {LT_REDUCE_SUM, LT_REDUCE_MEAN, LT_REDUCE_VARIANCE, LT_REDUCE_MAX};
    for (int i = 0; i < LT_COUNT(reductions); i++) {
        rng random = {1};
        plan_trial trial;
        network net = begin_network(&trial, &random);
        lt_node *x = layer_silu(&net, layer_input(&net, &trial.inputs.shapes[0]));
        layer_output(&net, lt_reduce(net.graph, reductions[i], x, 1U << 2));
        plan_trial_prepare(&trial, &random, false);
        lt_plan *plan = plan_one_stage(&trial);
        coverage seen = {0};
        count_kinds(plan, &seen);
        assert_int_equal(seen.partial_sums, 1);
        assert_alike_on_one_thread(&trial, plan, false);
        lt_plan_free(plan);
        plan_trial_end(&trial);
    }
}

static void the_checker_notices_teams_in_each_others_way(void **state) {
    (void)state;
    rng random = {1};
    plan_trial trial;
    network net = begin_network(&trial, &random);
    layer_output(&net, layer_conv(&net, layer_conv(&net, layer_input(&net, &trial.inputs.shapes[0]), 8, 3), 8, 3));
    plan_trial_prepare(&trial, &random, false);
    lt_plan *plan = plan_one_stage(&trial);
    lt_stage *stage = plan->stages, sound = *stage;
    assert_int_equal(stage->teams, THREADS);
    assert_int_equal(lt_plan_check(plan, &trial.heap, NULL), LT_OK);
    stage->team_bytes -= LT_ALIGNMENT;
    assert_int_not_equal(lt_plan_check(plan, &trial.heap, NULL), LT_OK);
    *stage = sound;
    for (lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        int64_t offset = task->offset;
        task->offset = stage->team_offset + stage->team_bytes;
        if (task->bytes > 0 && (task->hoisted || lt_teams_own_buffer(stage, task)))
            assert_int_not_equal(lt_plan_check(plan, &trial.heap, NULL), LT_OK);
        task->offset = offset;
    }
    lt_plan_free(plan);
    plan_trial_end(&trial);
}

/* ---- Callbacks and failures ---- */

static _Thread_local bool is_caller;

/* Looks up a table with one index for each element. */
typedef struct lookup {
    plan_trial trial;
    lt_plan *plan;
    int64_t indices[ROWS][COLUMNS];
    float results[ROWS][COLUMNS];
    lt_storage slots[2];
    double done, cancel_at;
    int calls_back;
    lt_error error;
} lookup;

static lookup *begin_lookup(lt_port port) {
    lookup *l = test_calloc(1, sizeof *l);
    rng random = {1};
    network net = begin_network(&l->trial, &random);
    lt_node *indices = lt_graph_input(net.graph, LT_I64, &(lt_shape){3, {ROWS, COLUMNS, 1}}, port);
    net.slots++;
    layer_output(&net, lt_gather(net.graph, layer_weight(&net, &(lt_shape){3, {10, 1, 1}}, 1, 2), indices, 0));
    plan_trial_optimise(&l->trial, &random, false);
    l->plan = plan_one_stage(&l->trial);
    l->slots[0].memory = l->indices;
    l->slots[1].memory = l->results;
    l->cancel_at = INFINITY;
    is_caller = true;
    return l;
}

static bool note_progress(void *user, double done) {
    lookup *l = user;
    assert_true(is_caller && done >= l->done && done <= 1);
    l->done = done;
    return done < l->cancel_at;
}

static lt_status run_lookup(lookup *l, lt_threads *threads) {
    void *arena = lt_heap_alloc(&l->trial.heap, l->plan->arena_bytes);
    lt_execution execution = {
        .arena = arena, .slots = l->slots, .threads = threads, .progress = note_progress, .user = l};
    l->done = 0;
    lt_status status = lt_execute(l->plan, &execution, &l->error);
    assert_true((execution.failed_node != NULL) == (status == LT_ERROR_DATA));
    lt_heap_free(&l->trial.heap, arena, l->plan->arena_bytes);
    return status;
}

static void end_lookup(lookup *l) {
    lt_plan_free(l->plan);
    plan_trial_end(&l->trial);
    test_free(l);
}

static void progress_and_cancelling_stay_with_the_caller(void **state) {
    (void)state;
    lookup *l = begin_lookup((lt_port){.in_memory = true});
    assert_int_equal(l->plan->stages->teams, THREADS);
    assert_int_equal(run_lookup(l, l->trial.threads), LT_OK);
    assert_true(l->done > 0);
    l->cancel_at = l->done / 2;
    assert_int_equal(run_lookup(l, l->trial.threads), LT_ERROR_CANCELLED);
    assert_string_equal(l->error.message, "the run was cancelled");
    end_lookup(l);
}

static void the_first_tile_that_fails_gives_the_error(void **state) {
    (void)state;
    lookup *l = begin_lookup((lt_port){.in_memory = true});
    for (int row = ROWS / 3; row < ROWS; row++)
        l->indices[row][COLUMNS - 1] = 100 + row;
    assert_int_equal(run_lookup(l, NULL), LT_ERROR_DATA);
    lt_error alone = l->error;
    for (int round = 0; round < 20; round++) {
        assert_int_equal(run_lookup(l, l->trial.threads), LT_ERROR_DATA);
        assert_string_equal(l->error.message, alone.message);
    }
    end_lookup(l);
}

static int give_zeros(void *user, const lt_region *region, void *data) {
    lt_shape extent = lt_region_extent(region);
    memset(data, 0, (size_t)lt_shape_elements(&extent) * sizeof(int64_t));
    ((lookup *)user)->calls_back++;
    return !is_caller;
}

static void callbacks_stay_with_the_caller(void **state) {
    (void)state;
    for (int said_to_be_a_file = 0; said_to_be_a_file < 2; said_to_be_a_file++) {
        lookup *l = begin_lookup((lt_port){.in_file = said_to_be_a_file});
        assert_int_equal(l->plan->stages->teams, said_to_be_a_file ? THREADS : 1);
        l->slots[0] = (lt_storage){.callback = give_zeros, .user = l};
        assert_int_equal(run_lookup(l, l->trial.threads), LT_OK);
        assert_true(l->calls_back >= THREADS && l->results[ROWS - 1][COLUMNS - 1] >= 1);
        end_lookup(l);
    }
}

/* ---- The planner ---- */

static double planned_seconds(int threads, int64_t limit, bool *teams) {
    rng random = {1};
    plan_trial trial;
    network net = begin_network(&trial, &random);
    trial.machine.hardware.threads = threads;
    lt_node *x = layer_input(&net, &(lt_shape){4, {1, 8, 1024, 1024}});
    for (int layer = 0; layer < 6; layer++)
        x = layer_silu(&net, layer_conv(&net, x, 8, layer == 0 ? 3 : 1));
    layer_output(&net, x);
    plan_trial_optimise(&trial, &random, false);
    lt_plan *plan;
    lt_plan_request request = {.machine = trial.machine, .limit_bytes = limit};
    assert_int_equal(lt_plan_make(&trial.optimised, &request, &trial.heap, &plan, &(lt_floor){0}, NULL), LT_OK);
    assert_true(plan->resident_bytes <= limit);
    double seconds = plan->seconds;
    *teams = has_teams(plan);
    lt_plan_free(plan);
    plan_trial_end(&trial);
    return seconds;
}

static void the_planner_forms_teams_for_many_cores(void **state) {
    (void)state;
    bool teams;
    double alone = planned_seconds(1, LT_NO_LIMIT, &teams);
    assert_false(teams);
    assert_true(planned_seconds(THREADS, 24 * LT_MIB, &teams) < alone / 12);
    assert_true(teams);
    assert_true(planned_seconds(6, LT_NO_LIMIT, &teams) < alone / 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sixteen_threads_give_the_bits_of_one),
        cmocka_unit_test(teams_divide_every_kind_of_sum),
        cmocka_unit_test(the_checker_notices_teams_in_each_others_way),
        cmocka_unit_test(progress_and_cancelling_stay_with_the_caller),
        cmocka_unit_test(the_first_tile_that_fails_gives_the_error),
        cmocka_unit_test(callbacks_stay_with_the_caller),
        cmocka_unit_test(the_planner_forms_teams_for_many_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
