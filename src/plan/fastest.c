#include "plan/fastest.h"

#include <math.h>

/* Plans within this factor are equally fast. */
#define ABOUT_EQUAL 1.015

/* With 16-bit or 8-bit tensors, large granules look cheap and would take back the memory that the type was meant to
 * save. So a larger arena has to gain more. */
#define FRUGALLY_EQUAL 1.04

/* A device has no caches that make small steps pay, so what its estimate loses by them is really lost. */
#define EQUAL_ON_DEVICE 1.005

/* A rung is only searched if, with unlimited room, it would beat the best plan so far by this factor. */
#define WORTH_SEARCHING 1.03

/* The search of a band can miss a plan that the search of the band below finds. So that band is searched too, unless
 * this band's lowest level is already slower than the best plan by this factor. */
#define STEEP 1.08

/* A roomy search is repeated with strips if it took no more than this effort, or this much for each second of a run. */
#define SLIGHT_EFFORT 40000
#define EFFORT_PER_SECOND 200000

/* Keeping packed weights between runs must save 1% of the time for each 1% of this many bytes that they take. */
#define KEPT_WORTH_BYTES 3e9
#define KEPT_BYTE_SECONDS 20e-9 /* An upper bound on the time that keeping one byte of weights can save. */

typedef struct goal {
    int64_t limit;
    double highest_level;
    bool keep_weights;
    lt_candidate best;
} goal;

static goal goal_within(int64_t limit, const lt_candidate *roomy) {
    return (goal){limit, lt_highest_level(limit, roomy), roomy->variant.keep_weights, lt_no_candidate};
}

/* The lowest level that is about as fast as `level`. */
static int lowest_like(const lt_solved *s, int level, double equal) {
    double seconds = lt_level_seconds(s, level);
    while (level > 0 && lt_level_seconds(s, level - 1) <= seconds * equal)
        level--;
    return level;
}

/* Replaces the goal's best if the search has something clearly faster that, worked out exactly, is within the limit. */
static lt_status take_fastest(lt_planner *planner, const lt_solved *s, goal *g) {
    double equal = planner->request->frugal && g->limit == LT_NO_LIMIT ? FRUGALLY_EQUAL : ABOUT_EQUAL;
    equal = planner->request->machine.backend->device ? EQUAL_ON_DEVICE : equal;
    for (int level = s->top; level >= 0; level--) {
        if (s->options.levels[level] > g->highest_level)
            continue;
        if (!(lt_level_seconds(s, level) * ABOUT_EQUAL < g->best.partition.seconds))
            return LT_OK;
        level = lowest_like(s, level, equal);
        lt_candidate c;
        LT_TRY(lt_candidate_at(planner, s, level, &c));
        if (c.resident_bytes <= g->limit) {
            g->best = c;
            return LT_OK;
        }
    }
    return LT_OK;
}

static lt_status try_roomy(lt_planner *planner, const lt_rung *rung, bool strips, goal *g, int64_t *effort) {
    lt_solved s;
    lt_status status = lt_solve_roomy(planner, rung, g->keep_weights, strips, &s);
    if (status == LT_OK)
        status = take_fastest(planner, &s, g);
    *effort = s.search.effort;
    lt_end_search(planner, &s);
    return status;
}

/* Strips can be faster even with unlimited room, since their rings stay in the caches. They would take all the effort
 * of a quick search, so they get one of their own, where that costs little. */
static lt_status search_roomily(lt_planner *planner, const lt_rung *rung, goal *g) {
    int64_t effort;
    LT_TRY(try_roomy(planner, rung, false, g, &effort));
    bool affordable = (double)effort < fmax(SLIGHT_EFFORT, g->best.partition.seconds * EFFORT_PER_SECOND);
    bool may_gain = (double)(g->best.arena_bytes - g->best.kept_bytes) > LT_LEAST_ARENA_BYTES;
    return affordable && may_gain ? try_roomy(planner, rung, true, g, &effort) : LT_OK;
}

static lt_status find_roomy(lt_planner *planner, bool keep_weights, lt_candidate *roomy) {
    goal g = {LT_NO_LIMIT, INFINITY, keep_weights, lt_no_candidate};
    LT_TRY(search_roomily(planner, &lt_plain_rung, &g));
    *roomy = g.best;
    return LT_OK;
}

lt_status lt_find_roomy(lt_planner *planner) {
    LT_TRY(find_roomy(planner, false, &planner->roomy));
    planner->keepable_bytes = planner->bench.analysis.keepable_bytes;
    planner->ideal_seconds = planner->bench.analysis.ideal_seconds;
    return LT_OK;
}

/* A lower band spills more tensors. That may help where a band is slow at every level, and so not for lack of room. */
static bool may_gain_below(const lt_solved *s, const lt_candidate *best) {
    double lowest = lt_level_seconds(s, 0);
    return lowest < STEEP * best->partition.seconds ||
           (s->variant.rung->spills && lowest < STEEP * lt_level_seconds(s, s->top));
}

/* `at_best` is the time that the rung would take with unlimited room. */
static lt_status fit_rung(lt_planner *planner, const lt_rung *rung, double at_best, goal *g) {
    for (int band = lt_band_of(rung, g->highest_level); band >= planner->lowest_band; band--) {
        if (!(at_best * WORTH_SEARCHING < g->best.partition.seconds))
            return LT_OK;
        lt_solved s;
        lt_status status = lt_solve_band(planner, rung, band, g->keep_weights, &s);
        if (status == LT_OK)
            status = take_fastest(planner, &s, g);
        bool done = status != LT_OK || !may_gain_below(&s, &g->best);
        lt_end_search(planner, &s);
        if (done)
            return status;
    }
    return LT_OK;
}

lt_status lt_fit_tightly(lt_planner *planner, int64_t limit, lt_candidate *best) {
    goal g = goal_within(limit, &planner->roomy);
    g.best = *best;
    LT_TRY(lt_make_ladder(planner));
    for (const lt_rung *rung = planner->ladder.rungs; rung < planner->ladder.rungs + planner->ladder.count; rung++)
        LT_TRY(fit_rung(planner, rung, lt_seconds_at_best(planner, rung), &g));
    *best = g.best;
    return LT_OK;
}

lt_status lt_fit_briefly(lt_planner *planner, const lt_candidate *like, double most_bytes, lt_candidate *best) {
    goal g = goal_within(planner->request->limit_bytes, like);
    g.best = *best;
    if (g.highest_level < 1)
        return LT_OK;
    lt_solved s;
    lt_status status = lt_solve_briefly(planner, &like->variant, fmin(g.highest_level, most_bytes), &s);
    if (status == LT_OK)
        status = take_fastest(planner, &s, &g);
    lt_end_search(planner, &s);
    *best = g.best;
    return status;
}

/* In a training step, computing cheap tensors again can take less time than storing them. */
static lt_status fit_loosely(lt_planner *planner, int64_t limit, lt_candidate *best) {
    goal g = {limit, INFINITY, false, planner->roomy};
    if (lt_graph_has_backward_pass(planner->bench.given) && (double)g.best.arena_bytes > LT_LEAST_ARENA_BYTES) {
        LT_TRY(lt_make_ladder(planner));
        const lt_rung *rung = planner->ladder.rungs; /* Every ladder has a rung that does not spill. */
        while (rung->spills)
            rung++;
        if (rung->slowdown * WORTH_SEARCHING < 1)
            LT_TRY(search_roomily(planner, rung, &g));
    }
    *best = g.best;
    return LT_OK;
}

static bool is_worth_keeping(const lt_candidate *kept, const lt_candidate *best) {
    double gain = ABOUT_EQUAL + (double)kept->kept_bytes / KEPT_WORTH_BYTES;
    return kept->partition.seconds * gain < best->partition.seconds;
}

static lt_status consider_keeping(lt_planner *planner, int64_t limit, lt_candidate *best) {
    if ((double)planner->keepable_bytes * KEPT_BYTE_SECONDS <= best->partition.seconds * (ABOUT_EQUAL - 1))
        return LT_OK;
    lt_candidate roomy;
    LT_TRY(find_roomy(planner, true, &roomy));
    goal g = goal_within(limit, &roomy);
    if (roomy.resident_bytes <= limit)
        g.best = roomy;
    else if (roomy.partition.seconds * ABOUT_EQUAL < best->partition.seconds)
        LT_TRY(fit_rung(planner, &lt_plain_rung, roomy.partition.seconds, &g));
    if (is_worth_keeping(&g.best, best))
        *best = g.best;
    return LT_OK;
}

lt_status lt_find_fastest(lt_planner *planner, int64_t limit, lt_candidate *best) {
    if (planner->roomy.resident_bytes <= limit)
        LT_TRY(fit_loosely(planner, limit, best));
    else
        LT_TRY(lt_fit_tightly(planner, limit, best));
    return planner->request->keep_weights && best->variant.rung ? consider_keeping(planner, limit, best) : LT_OK;
}
