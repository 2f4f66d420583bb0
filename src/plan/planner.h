/* The planner finds the fastest plan that fits in a limit, and of plans that are about equally fast it takes the
 * smallest. It goes by cost models and times nothing, so the same request always gives the same plan. */
#ifndef LT_PLAN_PLANNER_H
#define LT_PLAN_PLANNER_H

#include "plan/plan.h"
#include "plan/request.h"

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
