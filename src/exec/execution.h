/* What a run of a plan is given, and what it tells of a failure. */
#ifndef LT_EXEC_EXECUTION_H
#define LT_EXEC_EXECUTION_H

#include "plan/plan.h"

typedef enum lt_half { LT_BOTH_HALVES, LT_FORWARD_HALF, LT_BACKWARD_HALF } lt_half;

typedef struct lt_execution {
    void *arena;             /* plan->arena_bytes in the backend's arena space, aligned to LT_ALIGNMENT. */
    bool warm;               /* True if the arena is as a complete run of this plan left it. */
    const lt_storage *slots; /* The storage of each slot. */
    lt_storage spill;        /* A file, or memory, with room for plan->spill_bytes. */
    lt_threads *threads;

    /* Optional. It is called on the calling thread after each of its steps, with the share of the work that is done.
     * Returning false cancels the run. */
    bool (*progress)(void *user, double done);
    void *user;

    /* Takes an output whose port is `handed`. It is called between stages, on the calling thread, and a failure ends
     * the run. `storage` holds the tensor row-major, in the arena or where the plan spills. It is valid during the
     * call, or until the next run if the tensor was handed over at the end. */
    lt_status (*take)(void *user, int slot, const lt_storage *storage, lt_error *error);

    /* A plan that was made to pause runs in two calls with one arena: up to the backward pass, and from there on. */
    lt_half half;

    /* Optional. Each task's time is added to its entry. The tasks of all stages are numbered in one series. */
    double *task_seconds;

    const lt_node *failed_node; /* The node whose step failed on its data, or else NULL. */
    bool gradient_overflowed;   /* True if that failure was an overflow of float16 in the backward pass. */
} lt_execution;

#endif
