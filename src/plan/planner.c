/* The roomy plan is the fastest one with no limit, and usually the only one that is searched for. If it does not fit,
 * the planner picks from the family of candidates in family.h. */
#include "plan/planner.h"

#include "plan/fastest.h"
#include "plan/follow.h"
#include "plan/smallest.h"

/* No search takes more memory than this many times what the roomy plan's took, plus these bytes. */
#define AMPLE_RATIO 4
#define AMPLE_BYTES (16 * LT_MIB)

static void describe_floor(const lt_planner *planner, lt_floor *floor) {
    const lt_plan *plan = planner->bench.plan;
    *floor = (lt_floor){.bytes = lt_max(plan->resident_bytes, lt_planning_bytes(planner)),
                        .layer = LT_NO_LAYER,
                        .arena_bytes = plan->arena_bytes,
                        .seconds = plan->seconds};
    const lt_stage *peak = NULL;
    for (int s = 0; s < plan->stage_count; s++)
        if (!peak || plan->stages[s].live_bytes > peak->live_bytes)
            peak = &plan->stages[s];
    for (int t = 0; peak && t < peak->task_count; t++)
        if (peak->tasks[t].bytes > floor->layer_bytes && peak->tasks[t].node->layer != LT_NO_LAYER) {
            floor->layer = peak->tasks[t].node->layer;
            floor->layer_bytes = peak->tasks[t].bytes;
        }
}

static lt_status find_floor(lt_planner *planner, lt_floor *floor, lt_candidate *smallest) {
    LT_TRY(lt_find_smallest(planner, smallest));
    LT_TRY(lt_realise(&planner->bench, smallest, planner->error));
    describe_floor(planner, floor);
    return LT_OK;
}

static lt_status settle_on(lt_planner *planner, lt_candidate *candidate) {
    if (!candidate->variant.rung)
        return lt_fail(planner->error, LT_ERROR_BUDGET, "the budget is too small");
    LT_TRY(lt_realise(&planner->bench, candidate, planner->error));
    planner->bench.plan->planning_bytes = lt_planning_bytes(planner);
    planner->chosen = *candidate;
    return LT_OK;
}

static lt_status choose_after_floor(lt_planner *planner, lt_floor *floor) {
    const lt_plan_request *request = planner->request;
    lt_candidate best;
    LT_TRY(find_floor(planner, floor, &best));
    int64_t limit = request->smallest ? floor->bytes : request->limit_bytes;
    if (limit < floor->bytes) {
        best = lt_no_candidate;
        planner->lowest_band = LT_LOWEST_BAND;
    }
    /* Further searches take about as much memory as those so far. Without room for that, the floor's plan serves. There
     * may be a plan below the floor, since the floor leaves out very slow plans. */
    bool can_search = limit > floor->bytes && limit >= lt_planning_bytes(planner) * 5 / 4;
    if (can_search || (limit < floor->bytes && request->below_floor))
        LT_TRY(lt_find_fastest(planner, limit, &best));
    return settle_on(planner, &best);
}

/* An ample limit has room for whatever memory the searches take, so any plan that counts for the floor shows that the
 * limit is above the floor. The floor itself is then only found on request, and afterwards, so that `plan` shows the
 * plan and the promise that `run` will have. */
static lt_status choose_plan(lt_planner *planner, lt_floor *floor) {
    const lt_plan_request *request = planner->request;
    LT_TRY(lt_find_roomy(planner));
    if (request->smallest || request->limit_bytes < AMPLE_RATIO * lt_planning_bytes(planner) + AMPLE_BYTES)
        return choose_after_floor(planner, floor);
    lt_candidate best = lt_no_candidate, smallest;
    LT_TRY(lt_find_fastest(planner, request->limit_bytes, &best));
    if (!best.variant.rung || !lt_counts_for_floor(planner, &best))
        return choose_after_floor(planner, floor);
    LT_TRY(settle_on(planner, &best));
    if (!request->find_floor)
        return LT_OK;
    int64_t planning_bytes = planner->bench.plan->planning_bytes;
    LT_TRY(find_floor(planner, floor, &smallest));
    LT_TRY(settle_on(planner, &best));
    planner->bench.plan->planning_bytes = planning_bytes;
    return LT_OK;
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

static lt_status search(const lt_graph *graph, const lt_plan_request *request, lt_heap *heap, lt_plan **plan,
                        lt_floor *floor, lt_error *error) {
    lt_planner planner = {.request = request, .error = error, .heap_before = heap->live};
    lt_workbench_init(&planner.bench, graph, &request->machine, heap);
    lt_status status = choose_plan(&planner, floor);
    if (status == LT_OK && request->precedents && !request->smallest)
        status = lt_set_precedent(&planner, &planner.chosen);
    if (status == LT_OK) {
        *plan = planner.bench.plan;
        planner.bench.plan = NULL;
    }
    lt_workbench_release(&planner.bench);
    return status;
}

/* Each attempt measures its own peak, so that neither the search's plan nor the floor depends on the one before. */
static int64_t restart_peak(lt_heap *heap, int64_t earlier_peak) {
    int64_t peak = lt_max(heap->peak, earlier_peak);
    heap->peak = heap->live;
    return peak;
}

lt_status lt_plan_make(const lt_graph *graph, const lt_plan_request *request, lt_heap *heap, lt_plan **plan,
                       lt_floor *floor, lt_error *error) {
    *floor = (lt_floor){.layer = LT_NO_LAYER};
    *plan = NULL;
    LT_TRY(check_lengths(graph, error));
    int64_t peak = restart_peak(heap, 0), following_bytes = 0;
    lt_status status = LT_OK;
    if (request->precedents && request->may_follow && !request->smallest && !request->find_floor)
        status = lt_follow_precedent(graph, request, heap, plan, &following_bytes, error);
    peak = restart_peak(heap, peak);
    if (status == LT_OK && !*plan)
        status = search(graph, request, heap, plan, floor, error);
    heap->peak = lt_max(heap->peak, peak);
    if (status == LT_OK && request->precedents) {
        (*plan)->planning_bytes = lt_max((*plan)->planning_bytes, lt_min(following_bytes, request->limit_bytes));
        request->precedents->plans++;
    }
    return status;
}
