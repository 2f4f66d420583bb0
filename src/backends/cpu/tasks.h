/* For primitives whose work comes as tasks that cannot be divided and that each need scratch, such as sorting a line.
 * Fewer threads take part where the scratch for all of them would be large. */
#ifndef LT_BACKENDS_CPU_TASKS_H
#define LT_BACKENDS_CPU_TASKS_H

#include "graph/backend.h"

/* There is a task for each index of the region along `axes` (bit i for axis i). */
typedef struct lt_tasks {
    unsigned axes;
    double seconds;        /* of each */
    int64_t scratch_bytes; /* of each */
} lt_tasks;

void lt_tasks_cost(const lt_tasks *tasks, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);

/* `index` is the task's first corner in the call's region. */
typedef void (*lt_task_work)(void *context, const int64_t *index, void *scratch);

void lt_tasks_run(const lt_tasks *tasks, const lt_call *call, lt_task_work task, void *context);

#endif
