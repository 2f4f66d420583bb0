/* Turns the result of a search into a plan. The tasks come from the drafts, the depths of the rings from a dry run,
 * and the offsets from the lifetimes of the buffers. The search only estimated sizes, and these are exact. */
#ifndef LT_PLAN_BUILD_H
#define LT_PLAN_BUILD_H

#include "plan/search/search.h"

/* `draft` is used as workspace, and must have the graph and the policy that the search had. */
lt_status lt_plan_build(lt_draft *draft, const lt_partition *partition, lt_heap *heap, lt_plan **plan, lt_error *error);

#endif
