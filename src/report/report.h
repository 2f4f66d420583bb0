/* Turns plans into the tables that lowtide.h hands out. A report holds nothing that is not in a plan or measured. */
#ifndef LT_REPORT_REPORT_H
#define LT_REPORT_REPORT_H

#include "formats/lowering.h"
#include "plan/plan.h"

/* An empty report with a row for each of the model's layers. */
lt_status lt_report_new(const lt_onnx *model, lt_report **report, lt_error *error);

/* The memory that it takes. */
int64_t lt_report_own_bytes(const lt_report *report);

/* Forgets the plans added so far. */
void lt_report_clear(lt_report *report);

/* Takes the layers' whole sizes, as a complete lowering found them. */
void lt_report_take_sizes(lt_report *report, const lt_layer_size *sizes, int64_t layerwise_bytes);

/* Appends one phase's stages and tasks. Sets `task_seconds`, unless it is NULL, to a zeroed array for the executor. */
lt_status lt_report_add_plan(lt_report *report, const lt_plan *plan, int phase, double **task_seconds, lt_error *error);

/* Enters the times that the executor left in that array, for the plan added last. */
void lt_report_add_times(lt_report *report, const lt_plan *plan, const double *task_seconds);

/* Sets the parts of a split that lie in a training plan's arena, and the others to 0. */
lt_status lt_split_arena(const lt_plan *plan, lt_heap *heap, lt_memory_split *split, lt_error *error);

/* Makes the report a trainer's, and returns its split to be filled in. */
lt_memory_split *lt_report_split(lt_report *report);

#endif
