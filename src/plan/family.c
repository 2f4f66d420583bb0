#include "plan/family.h"

#include <math.h>

/* A rung's first band starts at its least arena, and each band ends at this many times its start. */
#define BAND_RATIO 3.0
#define BAND_LEVELS 20
#define ROOMY_LEVELS 32

/* A plan may come out smaller than its level, by up to this factor. */
#define OVERESTIMATE 1.06

/* A rung that spills does so with every unplaced tensor above this share of the band's start. */
#define SPILLED_SHARE (1.0 / 6)

/* A band's search gets one level of this many times the band's end, which is never chosen. That level keeps long drafts
 * growing, and the other levels benefit from them. */
#define GUIDE_LEVEL 2

/* Effort is counted in nodes placed in drafts, each of which takes about a third of a microsecond. */
#define ROOMY_EFFORT 200000
#define ROOMY_EFFORT_PER_NODE 50
#define BAND_EFFORT 1500000

/* A brief search's levels go down from the highest by this factor in all. */
#define BRIEF_EFFORT_PER_NODE 40
#define BRIEF_LEVELS 6
#define BRIEF_RATIO 1.5

/* A training plan runs many times, so its roomy search gets this many times the effort. */
#define TRAINING_EFFORT 3

lt_status lt_make_ladder(lt_planner *planner) {
    if (planner->ladder.rungs)
        return LT_OK;
    const lt_plan_request *request = planner->request;
    lt_drop_plan(&planner->bench);
    LT_TRY(lt_turn_to(&planner->bench, &planner->roomy.variant, planner->error));
    lt_ladder_options options = {request->may_spill, request->pauses, request->poll};
    return lt_ladder_make(&planner->bench.analysis, &options, &planner->bench.lasting, &planner->ladder,
                          planner->error);
}

double lt_band_start(const lt_rung *rung, int band) {
    return rung->least_bytes * pow(BAND_RATIO, band);
}

int lt_band_of(const lt_rung *rung, double bytes) {
    int band = LT_LOWEST_BAND - 1;
    while (lt_band_start(rung, band + 1) <= bytes)
        band++;
    return band;
}

double lt_highest_level(int64_t limit, const lt_candidate *like) {
    return OVERESTIMATE * (double)(limit - (like->resident_bytes - like->arena_bytes) - like->kept_bytes);
}

static void set_levels(lt_solved *s, double lowest, double highest, int count) {
    for (int level = 0; level < count; level++)
        s->options.levels[level] = lowest * pow(highest / lowest, (double)level / (count - 1));
    s->options.level_count = count;
    s->top = count - 1;
}

static lt_status solve(lt_planner *planner, lt_solved *s) {
    lt_workbench *bench = &planner->bench;
    LT_TRY(lt_turn_to(bench, &s->variant, planner->error));
    s->options.overwrites &= lt_may_overwrite(&bench->analysis);
    s->options.pauses = planner->request->pauses;
    s->options.landmarks = bench->unrolled.landmarks;
    s->options.poll = planner->request->poll;
    LT_TRY(lt_search_run(&bench->draft, &s->options, bench->heap, &s->search, planner->error));
    planner->effort += s->search.effort;
    return LT_OK;
}

lt_status lt_solve_roomy(lt_planner *planner, const lt_rung *rung, bool keep_weights, bool strips, lt_solved *solved) {
    const lt_graph *graph = planner->bench.given;
    *solved = (lt_solved){.variant = {rung, INT64_MAX, keep_weights}, .options = {.last_price = 2, .strips = strips}};
    solved->options.effort = ROOMY_EFFORT + ROOMY_EFFORT_PER_NODE * (int64_t)graph->node_count;
    solved->options.effort *= lt_graph_has_backward_pass(graph) ? TRAINING_EFFORT : 1;
    LT_TRY(lt_turn_to(&planner->bench, &solved->variant, planner->error));
    set_levels(solved, LT_LEAST_ARENA_BYTES, (double)planner->bench.analysis.total_bytes + 1e9, ROOMY_LEVELS);
    solved->options.levels[solved->top] = INFINITY;
    return solve(planner, solved);
}

lt_status lt_solve_band(lt_planner *planner, const lt_rung *rung, int band, bool keep_weights, lt_solved *solved) {
    double start = lt_band_start(rung, band);
    *solved = (lt_solved){
        .variant = {rung, rung->spills ? (int64_t)(SPILLED_SHARE * start) : INT64_MAX, keep_weights},
        .options = {.last_price = LT_PRICES - 1, .strips = true, .overwrites = true, .effort = BAND_EFFORT}};
    set_levels(solved, start, BAND_RATIO * start, BAND_LEVELS);
    /* A training step's search has no effort to spare for the extra level. */
    if (!lt_graph_has_backward_pass(planner->bench.given))
        solved->options.levels[solved->options.level_count++] = GUIDE_LEVEL * BAND_RATIO * start;
    return solve(planner, solved);
}

lt_status lt_solve_briefly(lt_planner *planner, const lt_variant *variant, double highest, lt_solved *solved) {
    *solved =
        (lt_solved){.variant = *variant, .options = {.last_price = LT_PRICES - 1, .strips = true, .overwrites = true}};
    solved->options.effort = BRIEF_EFFORT_PER_NODE * (int64_t)planner->bench.given->node_count;
    set_levels(solved, highest / BRIEF_RATIO, highest, BRIEF_LEVELS);
    return solve(planner, solved);
}

lt_status lt_candidate_at(lt_planner *planner, const lt_solved *solved, int level, lt_candidate *candidate) {
    *candidate = (lt_candidate){.variant = solved->variant};
    LT_TRY(lt_search_partition(&solved->search, level, &planner->bench.lasting, &candidate->partition, planner->error));
    LT_TRY(lt_realise(&planner->bench, candidate, planner->error));
    const lt_plan *plan = planner->bench.plan;
    int64_t host_limit = planner->request->host_limit;
    if (host_limit > 0 && plan->spill_bytes > 0 && lt_plan_host_bytes(plan) > host_limit)
        candidate->resident_bytes = INT64_MAX;
    return LT_OK;
}

/* A level bounds only the arena, but what a plan takes beside its arena is much the same for every partition. */
void lt_end_search(const lt_planner *planner, lt_solved *solved) {
    const lt_plan *plan = planner->bench.plan;
    bool offers = plan && plan->kept_bytes == 0 && !solved->variant.keep_weights && solved->search.prefixes;
    lt_tradeoffs *curve = offers ? planner->request->tradeoffs : NULL;
    if (curve)
        lt_tradeoffs_offer(curve, (lt_tradeoff){plan->resident_bytes, plan->seconds});
    for (int level = 0; curve && level <= solved->top; level++) {
        double bytes = solved->options.levels[level] + (double)(plan->resident_bytes - plan->arena_bytes);
        if (bytes < 0x1p62 && isfinite(lt_level_seconds(solved, level)))
            lt_tradeoffs_offer(curve, (lt_tradeoff){(int64_t)bytes, lt_level_seconds(solved, level)});
    }
    lt_zone_release(&solved->search.zone);
}
