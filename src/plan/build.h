/* Works a route out into a plan: tasks from the drafts, ring depths from a dry run, offsets from lifetimes. */
#ifndef LT_PLAN_BUILD_H
#define LT_PLAN_BUILD_H

#include "plan/search/search.h"

lt_status lt_plan_build(lt_draft *draft, const lt_route *route, lt_heap *heap, lt_plan **plan, lt_error *error);

/* Sets the exact size of each task's buffer, scratch and carry, and its steps, by walking the stage. */
lt_status lt_stage_measure(lt_stage *stage, const lt_machine *machine, lt_heap *heap, lt_error *error);

/* Sets every offset in the arena and the spill file, and their sizes. `makers` has the task that computes each node. */
lt_status lt_plan_lay_out(lt_plan *plan, lt_task *const *makers, lt_heap *heap, lt_error *error);

#endif
