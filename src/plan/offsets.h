/* Static memory allocation: gives every buffer an offset, so that buffers which are never live together share bytes. */
#ifndef LT_PLAN_OFFSETS_H
#define LT_PLAN_OFFSETS_H

#include "plan/plan.h"

/* Sets every offset in the arena and in the spill space, and the sizes of both. `producers` has the task that computes
 * each node, by the node's id. */
lt_status lt_assign_offsets(lt_plan *plan, lt_task *const *producers, lt_heap *heap, lt_error *error);

#endif
