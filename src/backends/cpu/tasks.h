/* Parallelism for kernels whose work is a set of indivisible tasks that each need scratch, such as sorting a line.
 * Threads take tasks from a shared queue. Fewer threads take part if the scratch for all of them would be large. */
#ifndef LT_BACKENDS_CPU_TASKS_H
#define LT_BACKENDS_CPU_TASKS_H

#include "graph/backend.h"

/* There is one task for each index of the region along `axes`, which has bit i set for axis i. */
typedef struct lt_tasks {
    unsigned axes;
    double seconds;        /* The time of one task. */
    int64_t scratch_bytes; /* The scratch that one task needs. */
} lt_tasks;

void lt_tasks_cost(const lt_tasks *tasks, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);

/* `index` is the lowest corner of the task's part of the call's region. */
typedef void (*lt_task_work)(void *context, const int64_t *index, void *scratch);

void lt_tasks_run(const lt_tasks *tasks, const lt_call *call, lt_task_work task, void *context);

#endif
