#include "plan/smallest.h"

#include <math.h>

#include "plan/fastest.h"

/* A plan that does not spill may be this much slower than the roomy plan, or this much slower than its rung at best. */
#define SLOWDOWN 8
#define RUNG_SLOWDOWN 3

/* Spilling leaves only the kernels' working space to save, and its last few MiB cost much time. A plan that spills may
 * be slower than the roomy plan by this factor, or else about as slow as one with a modest arena. */
#define SPILLING_SLOWDOWN 2.2
#define MODEST_LEVEL 12e6
#define MODEST_SLOWDOWN 1.1

typedef struct shrinker {
    lt_planner *planner;
    lt_candidate *best;
    double modest_seconds; /* The time of a plan that spills and has a modest arena, or 0 until that is known. */

    /* Whether a plan that does not spill, and one that does, has reached the least arena. Each kind is searched until
     * it has, so that a spill directory cannot end the search before it finds the plan that it would find without one.
     */
    bool at_least_arena[2];
} shrinker;

static double allowed_seconds(const lt_planner *planner, const lt_rung *rung, double modest_seconds) {
    double roomy_seconds = planner->roomy.partition.seconds;
    if (rung->spills)
        return fmax(SPILLING_SLOWDOWN * roomy_seconds, MODEST_SLOWDOWN * modest_seconds);
    return fmax(SLOWDOWN * roomy_seconds, RUNG_SLOWDOWN * lt_seconds_at_best(planner, rung));
}

bool lt_counts_for_floor(const lt_planner *planner, const lt_candidate *candidate) {
    return candidate->partition.seconds <= allowed_seconds(planner, candidate->variant.rung, 0);
}

static bool is_allowed(const shrinker *self, const lt_solved *s, int level) {
    return lt_level_seconds(s, level) <= allowed_seconds(self->planner, s->variant.rung, self->modest_seconds);
}

/* Only a level up to this can have a smaller plan than the best so far. */
static double highest_level(const shrinker *self) {
    return fmax(lt_highest_level(self->best->resident_bytes, &self->planner->roomy), LT_LEAST_ARENA_BYTES);
}

static lt_status take_smallest(shrinker *self, const lt_solved *s) {
    for (int level = 0; s->variant.rung->spills && self->modest_seconds == 0 && level <= s->top; level++)
        if (s->options.levels[level] >= MODEST_LEVEL && isfinite(lt_level_seconds(s, level)))
            self->modest_seconds = lt_level_seconds(s, level);
    for (int level = 0; level <= s->top && s->options.levels[level] <= highest_level(self); level++) {
        if (!is_allowed(self, s, level) || (level > 0 && lt_level_seconds(s, level) == lt_level_seconds(s, level - 1)))
            continue;
        lt_candidate c;
        LT_TRY(lt_candidate_at(self->planner, s, level, &c));
        self->at_least_arena[s->variant.rung->spills] |= (double)c.arena_bytes <= LT_LEAST_ARENA_BYTES;
        if (c.resident_bytes < self->best->resident_bytes)
            *self->best = c;
    }
    return LT_OK;
}

/* Sets `direction` to -1 if the band below may have a smaller plan, to 1 if this band has no plan, and else to 0. */
static lt_status shrink_in_band(shrinker *self, const lt_rung *rung, int band, int *direction) {
    lt_solved s;
    lt_status status = lt_solve_band(self->planner, rung, band, false, &s);
    if (status == LT_OK)
        status = take_smallest(self, &s);
    if (status == LT_OK)
        *direction = is_allowed(self, &s, 0) ? -1 : !is_allowed(self, &s, s.top);
    lt_end_search(self->planner, &s);
    return status;
}

/* Goes up or down from a band, to the one in which the rung's plans begin. */
static lt_status shrink_on_rung(shrinker *self, const lt_rung *rung, int band) {
    for (int moved = 0; band >= 0 && lt_band_start(rung, band) <= highest_level(self); band += moved) {
        int direction = 0;
        LT_TRY(shrink_in_band(self, rung, band, &direction));
        if (direction == 0 || direction == -moved)
            break;
        moved = direction;
    }
    return LT_OK;
}

/* The leanest rungs go first, since their plans rule out most of the rest. Those that spill are leaner than any other.
 */
static const lt_rung *next_leanest(const lt_ladder *ladder, bool *done) {
    int next = -1;
    for (int r = 0; r < ladder->count; r++) {
        const lt_rung *rung = &ladder->rungs[r], *rival = &ladder->rungs[next < 0 ? r : next];
        if (!done[r] && (rung->spills != rival->spills ? rung->spills : rung->least_bytes <= rival->least_bytes))
            next = r;
    }
    done[next] = true;
    return &ladder->rungs[next];
}

/* A plan that takes less memory than planning does would not lower the promise. On a device, a training step's leanest
 * rung that spills already leaves less than the device's own context takes, and each further rung costs seconds. */
static bool is_worth_shrinking(const shrinker *self) {
    const lt_workbench *bench = &self->planner->bench;
    if (bench->machine->backend->device && self->best->variant.rung->spills && lt_graph_has_backward_pass(bench->given))
        return false;
    return self->best->resident_bytes > lt_planning_bytes(self->planner);
}

lt_status lt_find_smallest(lt_planner *planner, lt_candidate *best) {
    shrinker self = {.planner = planner, .best = best};
    *best = planner->roomy;
    if (!is_worth_shrinking(&self) || (double)best->arena_bytes <= LT_LEAST_ARENA_BYTES)
        return LT_OK;
    LT_TRY(lt_make_ladder(planner));
    bool done[LT_MAX_RUNGS] = {false};
    for (int r = 0, searched = 0; r < planner->ladder.count && is_worth_shrinking(&self); r++) {
        const lt_rung *rung = next_leanest(&planner->ladder, done);
        if (self.at_least_arena[rung->spills] || rung->relaxed)
            continue;
        int band = lt_band_of(rung, highest_level(&self));
        if (searched++ == 0)
            band = (int)lt_min(band, rung->spills ? lt_max(lt_band_of(rung, MODEST_LEVEL), 0) : 0);
        LT_TRY(shrink_on_rung(&self, rung, band));
    }
    /* The floor leaves out spilling plans that are slow beside the roomy plan. One of them may still be faster than a
     * plan that recomputes much, in no more memory. */
    bool may_improve =
        planner->request->may_spill && best->variant.rung != &lt_plain_rung && !best->variant.rung->spills;
    return may_improve ? lt_fit_tightly(planner, best->resident_bytes, best) : LT_OK;
}
