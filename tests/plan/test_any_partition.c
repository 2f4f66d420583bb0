/* The search only chooses among partitions, so every partition must be correct, however foolish. These tests take
 * random cuts, schedules and policies on random graphs, and then damage the plans to see that the checker notices. */
#include "plan/check.h"
#include "plan/walk.h"
#include "support/mock_device.h"
#include "support/random_plan.h"

static void start_trial(plan_trial *trial, rng *random, bool backward) {
    random_graph_options options = {.blocks = (int)random_int(random, 1, 6), .pixels = random_int(random, 60, 400)};
    options.in_memory = random_chance(random, 0.3);
    plan_trial_random(trial, random, options, backward);
}

static void verify_random_partitions(plan_trial *trial, int count, rng *random) {
    for (int attempt = 0; attempt < count; attempt++) {
        lt_plan *plan = random_plan_of_variant(trial, random);
        plan_trial_verify(trial, plan);
        lt_plan_free(plan);
    }
    plan_trial_end(trial);
}

static void every_partition_runs_on_a_device_with_memory_of_its_own(void **state) {
    (void)state;
    for (int seed = 0; seed < case_count(60); seed++) {
        rng random = {(uint64_t)seed + 5000};
        plan_trial trial;
        start_trial(&trial, &random, seed % 3 == 0);
        lt_backend backend = mock_device_backend;
        trial.spills_to_memory = seed % 2;
        backend.spill_space = trial.spills_to_memory ? &lt_host_space : &lt_file_space;
        trial.machine.backend = &backend;
        verify_random_partitions(&trial, 6, &random);
    }
}

static void try_random_partitions(int seeds, bool backward) {
    for (int seed = 0; seed < case_count(seeds); seed++) {
        rng random = {(uint64_t)seed};
        plan_trial trial;
        start_trial(&trial, &random, backward);
        verify_random_partitions(&trial, 8, &random);
    }
}

static void every_partition_gives_the_naive_result(void **state) {
    (void)state;
    try_random_partitions(60, false);
}

static void every_partition_gives_the_naive_gradients(void **state) {
    (void)state;
    try_random_partitions(30, true);
}

/* Each returns false if it does not apply to the task. */
typedef bool (*damage)(lt_stage *stage, lt_task *task);

static bool shorten_ring(lt_stage *stage, lt_task *task) {
    (void)stage;
    if (lt_task_is_whole(task) || task->axis == LT_NO_AXIS || task->steps == 0)
        return false;
    task->held.dims[task->axis]--;
    return true;
}

static bool overlap_an_input(lt_stage *stage, lt_task *task) {
    if (task->action != LT_COMPUTE || task->node->input_count != 1 || task->bytes == 0 ||
        stage->tasks[task->inputs[0]].bytes == 0)
        return false;
    task->offset = stage->tasks[task->inputs[0]].offset;
    return true;
}

static bool shrink_scratch(lt_stage *stage, lt_task *task) {
    (void)stage;
    return task->scratch_bytes-- > 0;
}

static bool lose_carry(lt_stage *stage, lt_task *task) {
    (void)stage;
    bool had_one = task->carry_bytes > 0;
    task->carry_bytes = 0;
    return had_one;
}

static bool leave_the_arena(lt_stage *stage, lt_task *task) {
    (void)stage;
    task->offset = INT64_C(1) << 40;
    return task->bytes > 0 && task->steps > 0;
}

static bool forget_an_output(lt_stage *stage, lt_task *task) {
    (void)stage;
    if (task->action != LT_COMPUTE || task->home != LT_HOME_STORAGE)
        return false;
    task->home = LT_HOME_NONE;
    return true;
}

static bool misplace_a_spill(lt_stage *stage, lt_task *task) {
    (void)stage;
    task->spill_offset += LT_ALIGNMENT;
    return task->action == LT_LOAD && task->home == LT_HOME_SPILL && task->steps > 0;
}

static int count_noticed(plan_trial *trial, lt_plan *plan, damage harm, rng *random) {
    int noticed = 0;
    for (int attempt = 0; attempt < 12; attempt++) {
        lt_stage *stage = &plan->stages[random_int(random, 0, plan->stage_count - 1)];
        lt_task *task = &stage->tasks[random_int(random, 0, stage->task_count - 1)];
        lt_task sound = *task;
        if (harm(stage, task)) {
            assert_int_not_equal(lt_plan_check(plan, &trial->heap, NULL), LT_OK);
            noticed++;
        }
        *task = sound;
    }
    return noticed;
}

static void the_checker_notices_damage(void **state) {
    (void)state;
    static const damage kinds[] = {shorten_ring,    overlap_an_input, shrink_scratch,  lose_carry,
                                   leave_the_arena, forget_an_output, misplace_a_spill};
    int noticed[LT_COUNT(kinds)] = {0};
    for (int seed = 0; seed < 40; seed++) {
        rng random = {(uint64_t)seed};
        plan_trial trial;
        start_trial(&trial, &random, false);
        lt_plan *plan = random_plan(&trial, &trial.optimised, NULL, &random);
        for (int kind = 0; kind < LT_COUNT(kinds); kind++)
            noticed[kind] += count_noticed(&trial, plan, kinds[kind], &random);
        lt_plan_free(plan);
        plan_trial_end(&trial);
    }
    for (int kind = 0; kind < LT_COUNT(kinds); kind++)
        assert_true(noticed[kind] > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_partition_gives_the_naive_result),
        cmocka_unit_test(every_partition_gives_the_naive_gradients),
        cmocka_unit_test(every_partition_runs_on_a_device_with_memory_of_its_own),
        cmocka_unit_test(the_checker_notices_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
