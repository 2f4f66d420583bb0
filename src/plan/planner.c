/* The planner tries its options in the order of their cost in time. First comes the roomy plan, which is the fastest
 * one with no limit. Only if that does not fit does it try tighter schedules, and then spilling or
 * rematerialisation. */
#include "plan/planner.h"

#include <math.h>

#include "passes/rematerialise/activations.h"
#include "plan/build.h"
#include "plan/search/variant.h"

/* The planner does not try for an arena below this size, since the program's own code is larger. */
#define LEAST_LEVEL 1.5e6

/* Plans within this factor are equally fast. */
#define ABOUT_EQUAL 1.015

/* With 16-bit or 8-bit tensors, large granules look cheap and would take back the memory that the type was meant to
 * save. So a larger arena has to gain more. */
#define FRUGALLY_EQUAL 1.04

/* A variant is only searched if, with unlimited room, it would beat the best plan so far by this factor. */
#define WORTH_SEARCHING 1.1

/* Keeping packed weights between runs must save a share of the time that equals their share of this many bytes. */
#define KEPT_WORTH_BYTES 3e9
#define KEPT_BYTE_SECONDS 20e-9 /* An upper bound on the time that keeping one byte of weights can save. */

/* The floor is the smallest plan that is not absurdly slow: at most this many times its variant's fastest. */
#define FLOOR_SLOWDOWN 8

/* With a spill directory only the kernels' working space is left to save, and its last few MiB cost much time. The
 * floor's plan may then be slower than the roomy plan by this factor, or else about as slow as a plan with a modest
 * arena. */
#define SPILLING_FLOOR_SLOWDOWN 2.2
#define MODEST_LEVEL 12e6
#define MODEST_SLOWDOWN 1.1

/* The search gets one level of this many times the room, which is never chosen. That level keeps long drafts
 * growing, and the other levels benefit from them. */
#define GUIDE_LEVEL 3

/* Effort is counted in nodes placed in drafts, each of which takes about a third of a microsecond. */
#define ROOMY_EFFORT 200000
#define ROOMY_EFFORT_PER_NODE 50
#define TIGHT_EFFORT 1500000

/* A training plan runs many times, so its search gets more effort. The search for its floor gets more only in a
 * graph of more than this many nodes. */
#define TRAINING_NODES 800.0
#define MOST_TRAINING_EFFORT 3

typedef struct candidate {
    lt_variant variant;
    lt_partition partition; /* Its time is infinite if there is no candidate. */
    int64_t resident_bytes, arena_bytes, kept_bytes;
    lt_floor largest; /* The largest buffer in the plan's fullest stage. */
} candidate;

typedef struct planner {
    const lt_graph *given;
    const lt_plan_request *request;
    lt_heap *heap;
    lt_error *error;
    int64_t heap_before;
    lt_zone partitions;
    double roomy_seconds, ideal_seconds; /* These are for the graph as it was given. */
    int64_t keepable_bytes;

    /* The graph being worked on, and what is known of it. */
    lt_rewriting rewriting; /* All zeros until a first variant is tried. */
    lt_graph rewritten;
    const lt_graph *graph; /* NULL if the rewriting changed nothing. */
    lt_zone workspace;
    lt_analysis analysis;
    lt_pacer pacer;
    lt_draft draft;

    /* Only the latest plan is held. A candidate keeps its partition, which is far smaller, and its plan can be built
     * again. */
    lt_plan *plan;
    const lt_fusion_group *plan_groups;
} planner;

static const candidate no_candidate = {.partition.seconds = INFINITY, .resident_bytes = LT_NEVER};

static int64_t planning_bytes(const planner *p) {
    return p->heap->peak - p->heap_before;
}

static void drop_plan(planner *p) {
    lt_plan_free(p->plan);
    p->plan = NULL;
    p->plan_groups = NULL;
}

static lt_status turn_to(planner *p, const lt_variant *v) {
    if (p->rewriting.segments != v->rewriting.segments || p->rewriting.kept_bytes != v->rewriting.kept_bytes) {
        drop_plan(p);
        lt_zone_release(&p->workspace);
        lt_graph_release(&p->rewritten);
        p->rewriting = v->rewriting;
        LT_TRY(lt_rewrite_for(p->given, &v->rewriting, &p->rewritten, &p->graph, p->error));
        if (!p->graph)
            return LT_OK;
        LT_TRY(lt_analyse(p->graph, &p->request->machine, &p->workspace, &p->analysis, p->error));
        LT_TRY(lt_pacer_make(&p->analysis, &p->workspace, &p->pacer, p->error));
        LT_TRY(lt_draft_make(&p->pacer, &p->workspace, &p->draft, p->error));
    }
    p->draft.policy = v->policy;
    return LT_OK;
}

static lt_floor largest_at_peak(const lt_plan *plan) {
    lt_floor largest = {.layer = LT_NO_LAYER};
    const lt_stage *peak = NULL;
    for (int s = 0; s < plan->stage_count; s++)
        if (!peak || plan->stages[s].live_bytes > peak->live_bytes)
            peak = &plan->stages[s];
    for (int t = 0; peak && t < peak->task_count; t++)
        if (peak->tasks[t].bytes > largest.layer_bytes && peak->tasks[t].node->layer != LT_NO_LAYER)
            largest = (lt_floor){.layer = peak->tasks[t].node->layer, .layer_bytes = peak->tasks[t].bytes};
    return largest;
}

/* Makes the candidate's plan the current one, and fills in its exact sizes. */
static lt_status realise(planner *p, candidate *c) {
    if (p->plan && p->plan_groups == c->partition.groups)
        return LT_OK;
    drop_plan(p);
    LT_TRY(turn_to(p, &c->variant));
    LT_TRY(lt_plan_build(&p->draft, &c->partition, p->heap, &p->plan, p->error));
    p->plan_groups = c->partition.groups;
    c->resident_bytes = p->plan->resident_bytes;
    c->arena_bytes = p->plan->arena_bytes;
    c->kept_bytes = p->plan->kept_bytes;
    c->largest = largest_at_peak(p->plan);
    c->largest.arena_bytes = c->arena_bytes;
    c->largest.seconds = p->plan->seconds;
    return LT_OK;
}

static lt_status candidate_at(planner *p, const lt_variant *v, const lt_search *search, int level, candidate *c) {
    *c = (candidate){.variant = *v};
    LT_TRY(lt_search_partition(search, level, &p->partitions, &c->partition, p->error));
    return realise(p, c);
}

static void set_levels(lt_search_options *options, double lowest, double highest, int count) {
    options->level_count = highest > lowest ? count : 1;
    for (int level = 0; level < options->level_count; level++)
        options->levels[options->level_count - 1 - level] =
            highest * pow(lowest / highest, (double)level / (count - 1));
}

/* The lowest level that is about as fast as `level`. */
static int lowest_like(const lt_search *search, int level, double equal) {
    double seconds = lt_search_seconds(search, level);
    while (level > 0 && lt_search_seconds(search, level - 1) <= seconds * equal)
        level--;
    return level;
}

/* Replaces `best` if the search has something clearly faster that, worked out exactly, is within `limit`. */
static lt_status take_fastest(planner *p, const lt_variant *v, const lt_search_options *options,
                              const lt_search *search, int64_t limit, candidate *best) {
    for (int level = search->level_count - 1; level >= 0; level--) {
        if (limit != LT_NEVER && options->levels[level] > (double)limit)
            continue;
        if (!(lt_search_seconds(search, level) * ABOUT_EQUAL < best->partition.seconds))
            return LT_OK;
        level = lowest_like(search, level, p->request->frugal && limit == LT_NEVER ? FRUGALLY_EQUAL : ABOUT_EQUAL);
        candidate c;
        LT_TRY(candidate_at(p, v, search, level, &c));
        if (c.resident_bytes <= limit) {
            *best = c;
            return LT_OK;
        }
    }
    return LT_OK;
}

static double floor_seconds(const planner *p, const lt_search_options *options, const lt_search *search) {
    int top = search->level_count - 1, modest = 0;
    if (!p->request->may_spill)
        return FLOOR_SLOWDOWN * lt_search_seconds(search, top);
    while (modest < top && (options->levels[modest] < MODEST_LEVEL || isinf(lt_search_seconds(search, modest))))
        modest++;
    return fmax(SPILLING_FLOOR_SLOWDOWN * p->roomy_seconds, MODEST_SLOWDOWN * lt_search_seconds(search, modest));
}

/* Replaces `best` if the search has something smaller that takes no longer than `allowed`. */
static lt_status take_smallest(planner *p, const lt_variant *v, const lt_search *search, double allowed,
                               candidate *best) {
    int top = search->level_count - 1, level = 0;
    if (isinf(allowed))
        return LT_OK;
    while (lt_search_seconds(search, level) > allowed)
        level++;
    /* The estimates may put two neighbours in the wrong order. */
    for (int end = (int)lt_min(level + 1, top); level <= end; level++) {
        candidate c;
        LT_TRY(candidate_at(p, v, search, level, &c));
        if (c.resident_bytes < best->resident_bytes)
            *best = c;
    }
    return LT_OK;
}

/* Adds a search's levels to the curve of time against memory. A level bounds only the arena, but what a plan takes
 * beside its arena is much the same for every partition. */
static void offer_ladder(const planner *p, const lt_search_options *options, const lt_search *search) {
    if (!p->request->tradeoffs || !p->plan || p->draft.policy.keep_weights)
        return;
    lt_tradeoffs_offer(p->request->tradeoffs, (lt_tradeoff){p->plan->resident_bytes, p->plan->seconds});
    for (int level = 0; level < search->level_count; level++) {
        double bytes = options->levels[level] + (double)(p->plan->resident_bytes - p->plan->arena_bytes);
        if (bytes < 0x1p62 && isfinite(lt_search_seconds(search, level)))
            lt_tradeoffs_offer(p->request->tradeoffs, (lt_tradeoff){(int64_t)bytes, lt_search_seconds(search, level)});
    }
}

/* Looks for the fastest plan within `limit`, or with a limit of 0 for the smallest. */
static lt_status try_variant(planner *p, const lt_variant *v, const lt_search_options *options, int64_t limit,
                             candidate *best) {
    LT_TRY(turn_to(p, v));
    if (!p->graph)
        return LT_OK;
    lt_search_options full = *options;
    full.pauses = p->request->pauses;
    full.poll = p->request->poll;
    if (lt_graph_has_backward_pass(p->given)) {
        bool needs_long_stage = v->rewriting.segments == 1 || v->rewriting.segments == LT_RECOMPUTE_ALL;
        double factor = limit > 0 || needs_long_stage ? INFINITY : fmax(p->given->node_count / TRAINING_NODES, 1);
        full.effort = (int64_t)(fmin(factor, MOST_TRAINING_EFFORT) * (double)full.effort);
    }
    lt_search search;
    lt_status status = lt_search_run(&p->draft, &full, p->heap, &search, p->error);
    if (status == LT_OK)
        status = limit > 0 ? take_fastest(p, v, options, &search, limit, best)
                           : take_smallest(p, v, &search, floor_seconds(p, options, &search), best);
    if (status == LT_OK)
        offer_ladder(p, options, &search);
    lt_zone_release(&search.zone);
    return status;
}

static lt_status find_roomy(planner *p, bool keep_weights, candidate *best) {
    lt_variant v = lt_plain_variant;
    v.policy.keep_weights = keep_weights;
    LT_TRY(turn_to(p, &v));
    lt_search_options options = {.first_price = 0, .last_price = 2, .effort = ROOMY_EFFORT};
    options.effort += ROOMY_EFFORT_PER_NODE * (int64_t)p->given->node_count;
    set_levels(&options, LEAST_LEVEL, (double)p->analysis.total_bytes + 1e9, 32);
    options.levels[options.level_count - 1] = INFINITY;
    *best = no_candidate;
    return try_variant(p, &v, &options, LT_NEVER, best);
}

/* Looks for the smallest plan, but stops once it has one within `enough`. Sets `first` to the first plan that it
 * found within the request's limit. */
static lt_status find_floor(planner *p, const candidate *roomy, int64_t enough, candidate *first, candidate *best) {
    *first = *best = *roomy;
    lt_search_options options = {.first_price = 2, .last_price = LT_PRICES - 1, .strips = true, .effort = TIGHT_EFFORT};
    /* A plan that takes less memory than planning does would not lower the promise. */
    double least = fmax(LEAST_LEVEL, (double)(planning_bytes(p) - (roomy->resident_bytes - roomy->arena_bytes)));
    lt_variants variants = lt_leanest_variants(p->given, p->request->may_spill, p->request->pauses);
    for (int i = 0; i < variants.count && best->resident_bytes > enough; i++) {
        if ((double)best->arena_bytes <= least * (i > 0 ? 2 : 1))
            break;
        if (i > 0 && p->request->may_spill && (double)best->arena_bytes <= MODEST_LEVEL)
            break;
        set_levels(&options, least, (double)best->arena_bytes, LT_MAX_LEVELS);
        LT_TRY(try_variant(p, &variants.items[i], &options, 0, best));
        *first = first->resident_bytes > p->request->limit_bytes ? *best : *first;
    }
    return LT_OK;
}

/* Levels a little under the room for the arena allow for estimates that are too low, and for gaps. */
static lt_status fit(planner *p, const lt_variant *v, int64_t room, int64_t limit, candidate *best) {
    if (room <= 0)
        return LT_OK;
    lt_search_options options = {.first_price = 0, .last_price = LT_PRICES - 1, .strips = true, .effort = TIGHT_EFFORT};
    set_levels(&options, 0.55 * (double)room, (double)room, 16);
    /* A training step's search has no effort to spare for the extra level. */
    if (!lt_graph_has_backward_pass(p->given))
        options.levels[options.level_count++] = GUIDE_LEVEL * (double)room;
    return try_variant(p, v, &options, limit, best);
}

static lt_status fit_tightly(planner *p, const candidate *roomy, int64_t limit, candidate *best) {
    int64_t room = limit - (roomy->resident_bytes - roomy->arena_bytes);
    lt_variants variants = lt_variants_within(p->given, p->request->may_spill, p->request->pauses, room);
    for (int i = 0; i < variants.count; i++) {
        LT_TRY(turn_to(p, &variants.items[i]));
        double at_best = roomy->partition.seconds * p->analysis.ideal_seconds / p->ideal_seconds;
        if (p->graph && at_best * (i > 0 ? WORTH_SEARCHING : 1) < best->partition.seconds)
            LT_TRY(fit(p, &variants.items[i], room, limit, best));
        if (best->partition.seconds <= WORTH_SEARCHING * roomy->partition.seconds)
            break;
    }
    return LT_OK;
}

static lt_status consider_keeping(planner *p, int64_t limit, candidate *best) {
    candidate kept;
    LT_TRY(find_roomy(p, true, &kept));
    if (kept.resident_bytes > limit) {
        candidate roomy = kept;
        kept = no_candidate;
        int64_t room = limit - (roomy.resident_bytes - roomy.arena_bytes) - roomy.kept_bytes;
        if (roomy.partition.seconds * ABOUT_EQUAL < best->partition.seconds)
            LT_TRY(fit(p, &roomy.variant, room, limit, &kept));
    }
    if (kept.partition.seconds * (ABOUT_EQUAL + (double)kept.kept_bytes / KEPT_WORTH_BYTES) < best->partition.seconds)
        *best = kept;
    return LT_OK;
}

/* Improves on `best`, which is within the limit. */
static lt_status find_fastest(planner *p, const candidate *roomy, int64_t limit, candidate *best) {
    if (roomy->resident_bytes <= limit)
        *best = *roomy;
    else
        LT_TRY(fit_tightly(p, roomy, limit, best));
    if (p->request->keep_weights &&
        (double)p->keepable_bytes * KEPT_BYTE_SECONDS > best->partition.seconds * (ABOUT_EQUAL - 1))
        LT_TRY(consider_keeping(p, limit, best));
    return realise(p, best);
}

static lt_status too_small(const planner *p) {
    return lt_fail(p->error, LT_ERROR_BUDGET, "the budget is too small");
}

/* Looks for any plan within a limit that is below the floor. There may be one, since the floor leaves out very slow
 * plans. */
static lt_status find_any(planner *p, const candidate *roomy, int64_t limit) {
    candidate best = no_candidate;
    LT_TRY(fit_tightly(p, roomy, limit, &best));
    return best.resident_bytes <= limit ? realise(p, &best) : too_small(p);
}

/* Asking for the floor must change neither the plan nor the promise, so that `plan` shows what `run` will do. A run
 * with an ample limit stops looking for the floor early, so the search for the fastest plan starts from `first`, the
 * candidate that such a run would have had. If the memory that the longer search took could set the promise, no plan
 * is left, and the caller plans again without the floor. */
static lt_status choose_plan(planner *p, lt_floor *floor) {
    const lt_plan_request *request = p->request;
    candidate roomy, first, best;
    LT_TRY(find_roomy(p, false, &roomy));
    p->roomy_seconds = roomy.partition.seconds;
    p->ideal_seconds = p->analysis.ideal_seconds;
    p->keepable_bytes = p->analysis.keepable_bytes;
    int64_t limit = request->limit_bytes;
    bool wants_floor = request->smallest || request->find_floor;
    /* An ample limit has room for whatever memory the remaining searches take. */
    bool ample = limit >= 4 * planning_bytes(p) + 16 * LT_MIB;
    LT_TRY(find_floor(p, &roomy, ample && !wants_floor ? limit : 0, &first, &best));
    if (ample && !wants_floor && best.resident_bytes <= limit)
        return find_fastest(p, &roomy, limit, &best);

    LT_TRY(realise(p, &best));
    *floor = best.largest;
    floor->bytes = lt_max(best.resident_bytes, planning_bytes(p));
    if (request->smallest)
        return LT_OK;
    if (limit < floor->bytes)
        return request->below_floor ? find_any(p, &roomy, limit) : too_small(p);
    if (ample) {
        drop_plan(p);
        int64_t least = roomy.resident_bytes <= limit ? roomy.resident_bytes : best.resident_bytes;
        bool planning_is_small = 2 * planning_bytes(p) + p->given->zone.bytes <= least;
        return planning_is_small ? find_fastest(p, &roomy, limit, &first) : LT_OK;
    }
    /* Further searches take about as much memory as those so far. Without room for that, the floor's plan serves. */
    bool can_search = limit > floor->bytes && limit >= planning_bytes(p) * 5 / 4;
    return can_search ? find_fastest(p, &roomy, limit, &best) : LT_OK;
}

static lt_status run_planner(const lt_graph *graph, const lt_plan_request *request, lt_heap *heap, lt_plan **plan,
                             lt_floor *floor, lt_error *error) {
    planner p = {.given = graph, .request = request, .heap = heap, .error = error, .heap_before = heap->live};
    p.partitions.heap = p.workspace.heap = heap;
    lt_graph_init(&p.rewritten, heap);
    int64_t earlier_peak = heap->peak;
    heap->peak = heap->live;

    lt_status status = choose_plan(&p, floor);
    if (status == LT_OK && p.plan)
        p.plan->planning_bytes = planning_bytes(&p);
    else
        drop_plan(&p);
    *plan = p.plan;
    heap->peak = lt_max(heap->peak, earlier_peak);
    lt_zone_release(&p.partitions);
    lt_zone_release(&p.workspace);
    lt_graph_release(&p.rewritten);
    return status;
}

/* In a larger tensor, even the least granule that LT_MOST_PARTS allows would be many slices, each of them large. */
static lt_status check_lengths(const lt_graph *graph, lt_error *error) {
    for (int id = 0; id < graph->node_count; id++) {
        const lt_shape *shape = &graph->nodes[id]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] > INT64_C(1) << 22 && lt_shape_elements(shape) > INT64_C(1) << 38)
                return lt_fail(error, LT_ERROR_DATA,
                               "a tensor of shape %s is too large to plan: one of more than 2^38 elements can have no "
                               "axis longer than 2^22",
                               lt_shape_text(shape).text);
    }
    return LT_OK;
}

lt_status lt_plan_make(const lt_graph *graph, const lt_plan_request *request, lt_heap *heap, lt_plan **plan,
                       lt_floor *floor, lt_error *error) {
    *floor = (lt_floor){.layer = LT_NO_LAYER};
    LT_TRY(check_lengths(graph, error));
    LT_TRY(run_planner(graph, request, heap, plan, floor, error));
    lt_plan_request without_floor = *request;
    without_floor.find_floor = false;
    return *plan ? LT_OK : run_planner(graph, &without_floor, heap, plan, floor, error);
}
