/* The dry run, which walks a stage without computing anything and so finds the exact depth of each ring. */
#ifndef LT_PLAN_MEASURE_H
#define LT_PLAN_MEASURE_H

#include "plan/plan.h"

/* Sets the number of steps of each task, and the sizes of its buffer, its scratch and its carry. */
lt_status lt_stage_measure(lt_stage *stage, const lt_machine *machine, lt_heap *heap, lt_error *error);

#endif
