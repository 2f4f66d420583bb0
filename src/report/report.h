/* Turns plans into the tables that lowtide.h hands out. A report holds nothing that is not in a plan or measured. */
#ifndef LT_REPORT_REPORT_H
#define LT_REPORT_REPORT_H

#include "formats/lowering.h"
#include "plan/planner.h"

/* An empty report with a row for each of the model's layers. */
lt_status lt_report_new(const lt_model *model, lt_report **report, lt_error *error);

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

/* ---- What a profile goes without ---- */

/* Divides the memory of the plan added last by kind and by layer. With all else, running it takes `running_bytes`,
 * of which `carried_bytes` are tensors that pass from one phase to another. */
lt_status lt_report_split(lt_report *report, const lt_plan *plan, int64_t running_bytes, int64_t carried_bytes,
                          lt_error *error);

/* Adds a phase's time against budget, as the planner found it with `beside` bytes held elsewhere. The floor
 * includes those. */
void lt_report_add_tradeoffs(lt_report *report, const lt_tradeoffs *tradeoffs, int64_t beside, const lt_floor *floor);

/* What a report needs to know of the session. */
typedef struct lt_setting {
    const char *model_path, *inputs; /* "clip 1x3x150x128x128" */
    lt_summary summary;
    lt_floor floor;
    bool trains, may_spill;
    int64_t weight_bytes, optimizer_bytes; /* a trainer's, in memory */
} lt_setting;

/* Completes a plan's report. */
lt_status lt_report_conclude(lt_report *report, const lt_setting *setting, lt_error *error);

#endif
