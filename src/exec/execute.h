/* Runs a plan. Allocates nothing. */
#ifndef LT_EXEC_EXECUTE_H
#define LT_EXEC_EXECUTE_H

#include "plan/plan.h"

typedef enum lt_half { LT_BOTH_HALVES, LT_FORWARD_HALF, LT_BACKWARD_HALF } lt_half;

typedef struct lt_execution {
    void *arena;             /* plan->arena_bytes, aligned to LT_ALIGNMENT */
    bool warm;               /* the arena is as a complete run of this plan left it */
    const lt_storage *slots; /* indexed by slot */
    const lt_file *spill;    /* where plan->spill_bytes is not 0; the plan uses it from offset 0 */
    lt_threads *threads;

    /* Optional. Called after steps with the share done, on the calling thread; returning false cancels the run. */
    bool (*progress)(void *user, double done);
    void *user;

    /* Takes an output whose port is `handed`, on the calling thread, between stages. `storage` holds it, row-major,
     * during the call; or until the next run, if it was handed over at the end. A failure ends the run. */
    lt_status (*take)(void *user, int slot, const lt_storage *storage, lt_error *error);

    /* A plan made to pause runs in two calls with one arena: up to the backward pass, and from there. */
    lt_half half;

    /* Optional. Each task's time is added to its entry; tasks are numbered through the stages. */
    double *task_seconds;

    const lt_node *failed_node; /* set where a step fails on its data; else NULL */
    bool gradient_overflowed;   /* that failure was an overflow of float16 in the backward pass */
} lt_execution;

lt_status lt_execute(const lt_plan *plan, lt_execution *execution, lt_error *error);

#endif
