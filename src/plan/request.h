/* What the planner is asked for. */
#ifndef LT_PLAN_REQUEST_H
#define LT_PLAN_REQUEST_H

#include "plan/search/search.h"
#include "plan/search/tradeoffs.h"

#define LT_NO_LIMIT INT64_MAX

typedef struct lt_plan_request {
    lt_machine machine;
    int64_t limit_bytes; /* Neither the plan's resident_bytes nor its planning_bytes may exceed this. */
    int64_t host_limit;  /* 0, or the most that lt_plan_host_bytes may be for a plan that spills. */
    bool smallest;       /* Make the floor's plan, whatever `limit_bytes` says. */
    bool below_floor;    /* Accept any plan that fits, however slow. A run that is under way has no other choice. */
    bool may_spill;
    bool keep_weights; /* The plan will run many times, so packed weights may stay in the arena if there is room. */
    bool pauses;       /* The forward outputs must be complete at the end of a stage, before the backward pass. */
    bool find_floor;   /* Find the floor even if the limit is ample, which takes longer. */
    bool frugal;       /* Favour memory over time more than usual, since the weights are kept in 16 or 8 bits. */

    /* Optional. The plan's choices are added to these. With `may_follow`, one of them may take the place of a search,
     * and the plan then depends on earlier requests too. None is followed with `smallest` or `find_floor`. Not for a
     * device. */
    struct lt_precedents *precedents;
    bool may_follow;

    lt_tradeoffs *tradeoffs; /* Optional. It collects the estimated time at every size that the search looks at. */
    lt_poll poll;
} lt_plan_request;

#endif
