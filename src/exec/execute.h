/* Runs a plan. Allocates nothing. */
#ifndef LT_EXEC_EXECUTE_H
#define LT_EXEC_EXECUTE_H

#include "plan/plan.h"

typedef struct lt_execution {
    void *arena;             /* plan->arena_bytes, aligned to LT_ALIGNMENT */
    bool warm;               /* the arena is as a complete run of this plan left it */
    const lt_storage *slots; /* indexed by slot */
    const lt_file *spill;    /* where plan->spill_bytes is not 0; the plan uses it from offset 0 */
    lt_threads *threads;

    /* Optional. Called after steps with the share done, on the calling thread; returning false cancels the run. */
    bool (*progress)(void *user, double done);
    void *user;

    /* Optional. Each task's time is added to its entry; tasks are numbered through the stages. */
    double *task_seconds;

    int failed_layer; /* set where a step fails on its data; else LT_NO_LAYER */
} lt_execution;

lt_status lt_execute(const lt_plan *plan, lt_execution *execution, lt_error *error);

#endif
