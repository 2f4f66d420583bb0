/* Carries out the steps of a stage: its loads, its kernels and its saves. */
#ifndef LT_EXEC_STEPS_H
#define LT_EXEC_STEPS_H

#include "exec/execution.h"
#include "plan/teams.h"

/* The context of a walk that executes. Each team has its own. */
typedef struct lt_executor {
    const lt_plan *plan;
    lt_execution *execution;
    const lt_machine *machine; /* The plan's machine, or a team's part of it. */
    const lt_space *arena_space;
    const lt_device *device; /* NULL on the host. */
    int first_task;          /* The number of the current stage's first task, counted through the whole plan. */
    double seconds_done;     /* The plan's estimate for the steps so far. */
    int64_t team_shift;      /* How far this team's buffers lie behind those of the first team. */
    lt_error *error;
    lt_traffic *traffic; /* If this is set, the steps are only counted there. */

    /* At most one load and one save are under way. */
    lt_copy load, save;
    const lt_task *saver; /* The task whose buffer the save reads. */

    /* On a device, the sweep and the tile of the latest step, and the mark from when those began. */
    int sweep, sweep_mark;
    int64_t tile[LT_TILE_AXES];
    bool must_settle; /* True if the host is to wait for the device when the stage ends. */
} lt_executor;

static inline char *lt_in_arena(const lt_executor *e, int64_t offset) {
    return (char *)e->execution->arena + offset;
}

/* Where the tensor of a task with a slot or a weight lies, and where that of a spilled task does. */
const lt_storage *lt_given_storage(const lt_executor *e, const lt_task *task);
lt_storage lt_spill_storage(const lt_executor *e, const lt_task *task);

/* Visitors for a walk whose context is an executor. The second also reports the step's progress. */
lt_status lt_take_step(lt_walk *walk, int t, const lt_region *region);
lt_status lt_take_reported_step(lt_walk *walk, int t, const lt_region *region);

/* Tells the caller of `seconds_done`, and fails if the caller cancels. */
lt_status lt_report_progress(const lt_executor *e);

/* Merges the partial sums that the tiles of a stage with teams have left for a task, and writes its result. */
void lt_join_partial_sums(const lt_walk *walk, int t);

/* No copy may outlast its stage, even a stage that has failed. Returns the first failure. */
lt_status lt_finish_copies(lt_executor *e, lt_status status);

/* Waits for the device, and returns the older of its failure and `status`. */
lt_status lt_settle(const lt_executor *e, lt_status status);

#endif
