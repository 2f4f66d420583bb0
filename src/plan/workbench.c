#include "plan/workbench.h"

#include <math.h>

#include "plan/build.h"

const lt_candidate lt_no_candidate = {.partition.seconds = INFINITY, .resident_bytes = INT64_MAX};

void lt_workbench_init(lt_workbench *bench, const lt_graph *given, const lt_machine *machine, lt_heap *heap) {
    *bench = (lt_workbench){.given = given, .machine = machine, .heap = heap, .lasting.heap = heap, .zone.heap = heap};
    lt_graph_init(&bench->unrolled.graph, heap);
}

void lt_drop_plan(lt_workbench *bench) {
    lt_plan_free(bench->plan);
    bench->plan = NULL;
    bench->plan_groups = NULL;
}

static void clear(lt_workbench *bench) {
    lt_drop_plan(bench);
    lt_zone_release(&bench->zone);
    lt_graph_release(&bench->unrolled.graph);
    bench->unrolled.residences = NULL;
    bench->unrolled.landmarks = NULL;
    bench->rung = NULL;
}

void lt_workbench_release(lt_workbench *bench) {
    clear(bench);
    lt_zone_release(&bench->lasting);
}

static lt_status set_up(lt_workbench *bench, const lt_rung *rung, lt_error *error) {
    if (rung->choice.rounds)
        LT_TRY(lt_unroll_rung(bench->given, rung, &bench->unrolled, error));
    const lt_graph *graph = rung->choice.rounds ? &bench->unrolled.graph : bench->given;
    LT_TRY(lt_analyse(graph, bench->machine, &bench->zone, &bench->analysis, error));
    LT_TRY((bench->builds_once ? lt_pacer_make_small : lt_pacer_make)(&bench->analysis, &bench->zone, &bench->pacer,
                                                                      error));
    LT_TRY(lt_draft_make(&bench->pacer, &bench->zone, &bench->draft, error));
    bench->draft.policy.residences = bench->unrolled.residences;
    return LT_OK;
}

lt_status lt_turn_to(lt_workbench *bench, const lt_variant *variant, lt_error *error) {
    const lt_rung *rung = variant->rung;
    if (!bench->rung || (rung != bench->rung && (rung->choice.rounds || bench->rung->choice.rounds))) {
        clear(bench);
        LT_TRY(set_up(bench, rung, error));
    }
    bench->rung = rung;
    bench->draft.policy.spill_above = variant->spill_above;
    bench->draft.policy.keep_weights = variant->keep_weights;
    return LT_OK;
}

lt_status lt_realise(lt_workbench *bench, lt_candidate *candidate, lt_error *error) {
    if (bench->plan && bench->plan_groups == candidate->partition.groups)
        return LT_OK;
    lt_drop_plan(bench);
    LT_TRY(lt_turn_to(bench, &candidate->variant, error));
    LT_TRY(lt_plan_build(&bench->draft, &candidate->partition, bench->heap, &bench->plan, error));
    bench->plan_groups = candidate->partition.groups;
    candidate->resident_bytes = bench->plan->resident_bytes;
    candidate->arena_bytes = bench->plan->arena_bytes;
    candidate->kept_bytes = bench->plan->kept_bytes;
    return LT_OK;
}
