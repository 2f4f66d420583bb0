/* Plans a graph after a precedent, in far less time than a search takes. There are two ways:
 *
 *   1. If the structure is the same, the precedent's stages and schedules are worked out for the new sizes.
 *   2. If that does not fit or looks slow, or the structure differs a little, a brief search starts from the precedent.
 *
 * The result is judged by what the full search achieved for the precedent's graph. It is given up if the time that it
 * may lose, in as many runs as a plan is likely to have, would pay for a full search. */
#ifndef LT_PLAN_FOLLOW_H
#define LT_PLAN_FOLLOW_H

#include "plan/family.h"
#include "plan/precedent.h"

/* Leaves `plan` NULL if none of the request's precedents leads to a plan that fits and is good enough. `taken_bytes` is
 * the memory that the attempt took, either way. */
lt_status lt_follow_precedent(const lt_graph *graph, const lt_plan_request *request, lt_heap *heap, lt_plan **plan,
                              int64_t *taken_bytes, lt_error *error);

/* Adds the candidate that a full search has settled on to the request's precedents. Of the workbench, only the plan may
 * be used afterwards. */
lt_status lt_set_precedent(lt_planner *planner, const lt_candidate *chosen);

#endif
