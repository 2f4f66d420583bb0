/* A stage may store its result over an input that nothing reads later. */
#include <string.h>

#include "plan/build.h"
#include "plan/check.h"
#include "plan/planner.h"
#include "support/layers.h"
#include "support/plan_trial.h"

enum { CHANNELS = 16, LAYERS = 5 };

static void begin_normalised_chain(plan_trial *trial, int64_t side, int64_t taps, bool evaluate) {
    rng random = {1};
    plan_trial_begin(trial, 2);
    trial->inputs = (random_inputs){1, {{4, {1, 3, side, side}}}};
    network net = {.graph = &trial->lowered, .random = &random, .weights = &trial->zone, .in_memory = true};
    lt_node *x = layer_input(&net, &trial->inputs.shapes[0]);
    for (int layer = 0; layer < LAYERS; layer++)
        x = layer_relu(&net, layer_instance_norm(&net, layer_conv(&net, x, CHANNELS, taps)));
    layer_output(&net, layer_conv(&net, x, 3, 1));
    (evaluate ? plan_trial_prepare : plan_trial_optimise)(trial, &random, false);
}

/* Each stage ends with a norm's statistics. */
static lt_plan *plan_by_layers(plan_trial *trial, lt_schedule schedule) {
    const lt_graph *graph = &trial->optimised;
    lt_analysis analysis;
    lt_pacer pacer;
    lt_draft draft;
    assert_int_equal(lt_analyse(graph, &trial->machine, &trial->zone, &analysis, NULL), LT_OK);
    analysis.typical_seconds = 0.1; /* makes memory dear enough for these small tensors to stream */
    assert_int_equal(lt_pacer_make(&analysis, &trial->zone, &pacer, NULL), LT_OK);
    assert_int_equal(lt_draft_make(&pacer, &trial->zone, &draft, NULL), LT_OK);
    draft.policy.spill_above = INT64_MAX;
    lt_partition partition = {.groups = LT_NEW(&trial->zone, lt_fusion_group, analysis.cut_count)};
    for (const int *cut = analysis.cuts + 1; cut < analysis.cuts + analysis.cut_count; cut++)
        if (*cut == graph->node_count || graph->nodes[*cut - 1]->op == &lt_op_reduce)
            partition.groups[partition.group_count++] = (lt_fusion_group){*cut, schedule};
    lt_plan *plan;
    assert_int_equal(lt_plan_build(&draft, &partition, &trial->heap, &plan, NULL), LT_OK);
    return plan;
}

static int count_overwriters(const lt_plan *plan) {
    int count = 0;
    for (const lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        for (int t = 0; t < stage->task_count; t++)
            count += stage->tasks[t].overwrites != NULL;
    return count;
}

static void tiles_overwrite_only_what_no_neighbour_reads(void **state) {
    (void)state;
    for (int taps = 1; taps <= 3; taps += 2) {
        plan_trial trial;
        begin_normalised_chain(&trial, 32, taps, true);
        for (uint8_t team_size = 0; team_size < 2; team_size++) {
            lt_schedule schedule = {.lane = 1, .price = 5, .team_size = team_size, .bands = true, .overwrites = true};
            lt_plan *plan = plan_by_layers(&trial, schedule);
            assert_int_equal(count_overwriters(plan), taps > 1 && team_size > 0 ? 0 : LAYERS - 1);
            plan_trial_verify(&trial, plan);
            lt_plan_free(plan);
        }
        plan_trial_end(&trial);
    }
}

static void the_checker_notices_a_halo_that_is_overwritten(void **state) {
    (void)state;
    plan_trial trial;
    begin_normalised_chain(&trial, 32, 3, false);
    lt_plan *plan = plan_by_layers(&trial, (lt_schedule){.lane = 1, .price = 5, .overwrites = true});
    assert_int_equal(lt_plan_check(plan, &trial.heap, NULL), LT_OK);
    lt_stage *stage = &plan->stages[1];
    stage->tiles[0] = 2;
    for (lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        task->tile_axes[0] = task->action == LT_COMPUTE && task->axis == 1 ? 2 : LT_NO_AXIS;
        task->hoisted = task->node->constant;
    }
    lt_error error;
    assert_int_not_equal(lt_plan_check(plan, &trial.heap, &error), LT_OK);
    assert_non_null(strstr(error.message, "its successor has overwritten it"));
    lt_plan_free(plan);
    plan_trial_end(&trial);
}

static void a_chain_of_norms_needs_room_for_one_tensor(void **state) {
    (void)state;
    plan_trial trial;
    begin_normalised_chain(&trial, 1024, 3, false);
    lt_plan *tight;
    lt_plan_request request = {.machine = trial.machine, .limit_bytes = LT_MIB * CHANNELS * 5}; /* 1.25 tensors */
    assert_int_equal(lt_plan_make(&trial.optimised, &request, &trial.heap, &tight, &(lt_floor){0}, NULL), LT_OK);
    assert_int_equal(lt_plan_check(tight, &trial.heap, NULL), LT_OK);
    assert_int_equal(count_overwriters(tight), LAYERS - 1);
    assert_int_equal(tight->graph.node_count, trial.optimised.node_count); /* Nothing is computed again. */
    lt_plan_free(tight);
    plan_trial_end(&trial);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_overwrite_only_what_no_neighbour_reads),
        cmocka_unit_test(the_checker_notices_a_halo_that_is_overwritten),
        cmocka_unit_test(a_chain_of_norms_needs_room_for_one_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
