/* The planner finds the fastest plan that fits in a limit, and of plans that are about equally fast it takes the
 * smallest. It goes by cost models and times nothing, so the same request always gives the same plan. */
#ifndef LT_PLAN_PLANNER_H
#define LT_PLAN_PLANNER_H

#include "plan/plan.h"
#include "plan/search/search.h"
#include "plan/search/tradeoffs.h"

#define LT_NO_LIMIT INT64_MAX

typedef struct lt_plan_request {
    lt_machine machine;
    int64_t limit_bytes; /* Neither the plan's resident_bytes nor its planning_bytes may exceed this. */
    bool smallest;       /* Make the floor's plan, whatever `limit_bytes` says. */
    bool below_floor;    /* Accept any plan that fits, however slow. A run that is under way has no other choice. */
    bool may_spill;
    bool keep_weights; /* The plan will run many times, so packed weights may stay in the arena if there is room. */
    bool pauses;       /* The forward outputs must be complete at the end of a stage, before the backward pass. */
    bool find_floor;   /* Find the floor even if the limit is ample, which takes longer. */
    bool frugal;       /* Favour memory over time more than usual, since the weights are kept in 16 or 8 bits. */

    lt_tradeoffs *tradeoffs; /* Optional. It collects the estimated time at every size that the search looks at. */
    lt_poll poll;
} lt_plan_request;

/* The floor is the least limit that the planner accepts for a graph, on the same machine and with the same may_spill.
 */
typedef struct lt_floor {
    int64_t bytes; /* 0 if the floor was neither needed nor asked for. */

    /* These describe the plan that is made at the floor. */
    int layer; /* The layer that has the largest buffer in the fullest stage. */
    int64_t layer_bytes;
    int64_t arena_bytes;
    double seconds;
} lt_floor;

/* Plans an optimised graph. The plan does not refer to that graph afterwards. A limit below the floor fails with
 * LT_ERROR_BUDGET, and sets `floor`. */
lt_status lt_plan_make(const lt_graph *graph, const lt_plan_request *request, lt_heap *heap, lt_plan **plan,
                       lt_floor *floor, lt_error *error);

#endif
