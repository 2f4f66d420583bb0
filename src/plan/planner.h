/* Finds the fastest plan that fits, and of plans about equally fast the smallest. Deterministic. */
#ifndef LT_PLAN_PLANNER_H
#define LT_PLAN_PLANNER_H

#include "plan/plan.h"
#include "plan/search/search.h"
#include "plan/search/tradeoffs.h"

#define LT_NO_LIMIT INT64_MAX

typedef struct lt_plan_request {
    lt_machine machine;
    int64_t limit_bytes; /* on a plan's resident_bytes and planning_bytes */
    bool smallest;       /* take the floor as the limit */
    bool below_floor;    /* take any plan that fits, however slow: a run that is under way has no other choice */
    bool may_spill;
    bool keep_weights; /* the plan will run many times, so prepared weights may stay where there is room */
    bool pauses;       /* no stage spans the start of the backward pass, and the forward outputs are done by then */
    bool find_floor;   /* also where the limit is ample, which takes longer */
    bool frugal;       /* memory matters more than usual: the graph keeps its weights in 16 bits or 8 */

    lt_tradeoffs *tradeoffs; /* optional; is offered the time at every size that is looked at */
    lt_poll poll;
} lt_plan_request;

/* The least limit that works, for the same graph, machine and may_spill. */
typedef struct lt_floor {
    int64_t bytes; /* 0 if it was not needed and not asked for */
    int layer;     /* the layer with the largest buffer at the floor's peak */
    int64_t layer_bytes;
    int64_t arena_bytes; /* of the floor's plan */
    double seconds;      /* likewise */
} lt_floor;

/* Plans an optimised graph, which the plan does not refer to afterwards. Below the floor it fails with
 * LT_ERROR_BUDGET, and `floor` is set. */
lt_status lt_plan_make(const lt_graph *graph, const lt_plan_request *request, lt_heap *heap, lt_plan **plan,
                       lt_floor *floor, lt_error *error);

#endif
