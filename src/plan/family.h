/* The family of candidates that the planner picks from. It is the same for every limit: it has a search for each rung
 * of the ladder and each band of arena sizes, and a candidate for each level of that search. A limit only decides which
 * searches cannot matter, and are skipped. */
#ifndef LT_PLAN_FAMILY_H
#define LT_PLAN_FAMILY_H

#include "plan/request.h"
#include "plan/workbench.h"

/* The state of one request. */
typedef struct lt_planner {
    const lt_plan_request *request;
    lt_workbench bench;
    lt_error *error;
    int64_t heap_before;
    lt_candidate roomy;  /* The fastest plan with no limit. */
    lt_candidate chosen; /* Set once the planner has settled on a plan. */
    int64_t keepable_bytes;
    double ideal_seconds; /* That of the given graph's analysis. */
    int64_t effort;       /* What all searches so far have spent. */
    lt_ladder ladder;     /* Empty until lt_make_ladder. */

    /* This is 0, unless the limit is below the floor. Negative bands are below the arenas that a rung is meant for. */
    int lowest_band;
} lt_planner;

#define LT_LOWEST_BAND (-3)

/* A search that has run, with what it was run on. */
typedef struct lt_solved {
    lt_variant variant;
    lt_search_options options;
    lt_search search;
    int top; /* The highest level that may be chosen. */
} lt_solved;

/* The most memory that planning has taken so far, of the memory that the limit is for. */
static inline int64_t lt_planning_bytes(const lt_planner *planner) {
    return planner->request->machine.backend->device ? 0 : planner->bench.heap->peak - planner->heap_before;
}

/* The time that a rung would take with unlimited room. */
static inline double lt_seconds_at_best(const lt_planner *planner, const lt_rung *rung) {
    return rung->slowdown * planner->roomy.partition.seconds;
}

static inline double lt_level_seconds(const lt_solved *solved, int level) {
    return lt_search_seconds(&solved->search, level);
}

/* Needs the roomy plan. Only the first call does anything. */
lt_status lt_make_ladder(lt_planner *planner);

double lt_band_start(const lt_rung *rung, int band);

/* The highest band that starts at or below `bytes`. It is below LT_LOWEST_BAND if there is none. */
int lt_band_of(const lt_rung *rung, double bytes);

/* The highest level whose plan may fit in `limit`. A level bounds only the arena, so the rest of a plan's memory is
 * taken to be that of the candidate `like`. */
double lt_highest_level(int64_t limit, const lt_candidate *like);

/* These run a search. Call lt_end_search afterwards, also on failure. The roomy search is a quick one over all
 * sizes, and its top level has no limit. */
lt_status lt_solve_roomy(lt_planner *planner, const lt_rung *rung, bool keep_weights, bool strips, lt_solved *solved);
lt_status lt_solve_band(lt_planner *planner, const lt_rung *rung, int band, bool keep_weights, lt_solved *solved);

/* A search with little effort, for a few levels up to `highest`. */
lt_status lt_solve_briefly(lt_planner *planner, const lt_variant *variant, double highest, lt_solved *solved);

/* Builds the plan of one level, and so finds its exact size. A plan that spills too much gets a size that no limit
 * allows. */
lt_status lt_candidate_at(lt_planner *planner, const lt_solved *solved, int level, lt_candidate *candidate);

/* Adds the search's levels to the request's curve of time against memory, and releases the search. */
void lt_end_search(const lt_planner *planner, lt_solved *solved);

#endif
