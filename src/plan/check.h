/* Checks a plan by playing its steps and keeping account of who owns each byte. The checker shares nothing with the
 * planner but the walk, which is also what the executor follows. */
#ifndef LT_PLAN_CHECK_H
#define LT_PLAN_CHECK_H

#include "plan/plan.h"

/* Fails unless every region that is read has been written and not yet overwritten, every output is written exactly
 * once, no live buffers overlap, and all of them fit in the arena. */
lt_status lt_plan_check(const lt_plan *plan, lt_heap *heap, lt_error *error);

#endif
