/* The tensors that a plan keeps between runs, such as packed weights. Few of them depend on the shapes of the inputs.
 * They lie at the start of the arena, so that the plan for another shape can take them over where they are. */
#ifndef LT_PLAN_KEPT_H
#define LT_PLAN_KEPT_H

#include "plan/plan.h"

/* Lists the plan's kept tensors, gives them their offsets, and sets `kept_bytes`. */
lt_status lt_place_kept(lt_plan *plan, lt_heap *heap, lt_error *error);

/* Marks the tasks of `plan` whose tensors are in the arena already, and moves those to their offsets. `earlier` is
 * NULL, or the plan for the same model and machine that last ran there, of whose arena `intact_bytes` are left. */
void lt_inherit_kept(lt_plan *plan, const lt_plan *earlier, char *arena, int64_t intact_bytes);

#endif
