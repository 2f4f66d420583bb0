/* Builds the tables of layers, stages and tasks that lowtide.h hands out, for a plan's report and for a profile alike.
 * A plan's report then goes on through split.h and finish.h. Every figure comes from a plan or from a measurement. */
#ifndef LT_REPORT_REPORT_H
#define LT_REPORT_REPORT_H

#include "graph/model.h"
#include "plan/planner.h"

/* Makes an empty report with a row for each of the model's layers. */
lt_status lt_report_new(const lt_model *model, lt_report **report, lt_error *error);

/* Returns the memory that the report itself takes. */
int64_t lt_report_own_bytes(const lt_report *report);

/* Forgets the plans added so far. */
void lt_report_clear(lt_report *report);

/* Records the full size of each layer's output and weights, as lowering the whole model found them. */
void lt_report_take_sizes(lt_report *report, const lt_layer_size *sizes, int64_t layerwise_bytes);

/* Appends one phase's stages and tasks. Sets `task_seconds`, unless it is NULL, to a zeroed array for the executor. */
lt_status lt_report_add_plan(lt_report *report, const lt_plan *plan, int phase, double **task_seconds, lt_error *error);

/* Records the times that the executor left in `task_seconds`, for the plan that was added last. */
void lt_report_add_times(lt_report *report, const lt_plan *plan, const double *task_seconds);

#endif
