#include "support/random_plan.h"

#include "passes/rematerialise/producers.h"
#include "plan/build.h"

static lt_schedule random_schedule(const lt_analysis *analysis, int end, rng *random) {
    static const uint8_t lanes[] = {0, 1, 1, 2, LT_LANE_CHANNELS};
    lt_schedule schedule = {
        .lane = lanes[random_int(random, 0, LT_COUNT(lanes) - 1)],
        .price = (uint8_t)random_int(random, 0, LT_PRICES - 1),
        .splits = (uint8_t)random_int(random, 0, 4),
        .channel_tiles = random_chance(random, 0.2),
    };
    int threads = analysis->machine->hardware.threads;
    if (analysis->machine->backend->teams_seconds > 0 && threads > 1 && random_chance(random, 0.7)) {
        do
            schedule.team_size = (uint8_t)random_int(random, 1, threads / 2);
        while (threads % schedule.team_size != 0);
        schedule.bands = random_chance(random, 0.6);
    }
    schedule.overwrites = lt_may_overwrite(analysis) && random_chance(random, 0.7);
    lt_tiling tiling;
    while (!lt_tiling_of(analysis, analysis->graph->nodes[end - 1], &schedule, &tiling))
        lt_coarsen(&schedule);
    return schedule;
}

lt_plan *random_plan(plan_trial *trial, const lt_graph *graph, const lt_residence *residences, rng *random) {
    lt_zone zone = {.heap = &trial->heap};
    lt_error error;
    lt_analysis analysis;
    lt_pacer pacer;
    lt_draft draft;
    assert_int_equal(lt_analyse(graph, &trial->machine, &zone, &analysis, &error), LT_OK);
    analysis.typical_seconds = 0.1; /* makes memory dear enough for these small tensors to stream */
    assert_int_equal(lt_pacer_make(&analysis, &zone, &pacer, &error), LT_OK);
    assert_int_equal(lt_draft_make(&pacer, &zone, &draft, &error), LT_OK);
    draft.policy.spill_above = random_chance(random, 0.5) ? INT64_MAX : random_int(random, 0, 4000);
    draft.policy.residences = residences;
    draft.policy.keep_weights = random_chance(random, 0.3);

    lt_partition partition = {.groups = LT_NEW(&zone, lt_fusion_group, analysis.cut_count)};
    double cut_chance = random_real(random, -0.1, 0.4);
    for (int cut = 1; cut < analysis.cut_count; cut++)
        if (cut == analysis.cut_count - 1 || random_chance(random, cut_chance))
            partition.groups[partition.group_count++] =
                (lt_fusion_group){analysis.cuts[cut], random_schedule(&analysis, analysis.cuts[cut], random)};
    lt_plan *plan;
    assert_int_equal(lt_plan_build(&draft, &partition, &trial->heap, &plan, &error), LT_OK);
    lt_zone_release(&zone);
    return plan;
}

/* A rewriting of the graph, or the graph itself. */
static const lt_graph *random_variant(plan_trial *trial, lt_unrolled *unrolled, rng *random) {
    if (random_chance(random, 0.3))
        return &trial->optimised;
    lt_graph duplicated;
    lt_graph_init(&duplicated, &trial->heap);
    if (random_chance(random, 0.3))
        assert_int_equal(lt_duplicate_producers(&trial->optimised, 500, 5000, &duplicated, NULL), LT_OK);
    unroll_at_random(duplicated.node_count > 0 ? &duplicated : &trial->optimised, &trial->machine, random, unrolled);
    lt_graph_release(&duplicated);
    return &unrolled->graph;
}

lt_plan *random_plan_of_variant(plan_trial *trial, rng *random) {
    lt_unrolled unrolled = {0};
    lt_graph_init(&unrolled.graph, &trial->heap);
    const lt_graph *graph = random_variant(trial, &unrolled, random);
    lt_plan *plan = random_plan(trial, graph, unrolled.residences, random);
    lt_graph_release(&unrolled.graph);
    return plan;
}
