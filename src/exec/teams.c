/* All threads run the prologue together. Then each team takes whole tiles, and waits for no other team until the last
 * tile is done. Which team runs a tile changes no bit of the result, and no error. */
#include "exec/teams.h"

#include <math.h>
#include <string.h>

#include "base/native_thread.h"

/* What all the teams of a stage share. */
typedef struct crew {
    const lt_walk *walk; /* The calling thread's. Only the first team uses its executor. */
    lt_executor start;   /* The state in which each tile's executor starts. */
    lt_execution execution;
    lt_machine machine;
    double last_second; /* The plan's estimate for the time at which the stage ends. */

    /* The lowest tile that has failed. Later tiles stop at their next step. Earlier ones go on, so that the failure
     * which is reported is the one that a single team would have met first. */
    _Atomic int64_t failed_tile;
    lt_mutex mutex; /* Guards the rest. */
    lt_status status;
    lt_error error;
    const lt_node *failed_node;
    bool gradient_overflowed;
} crew;

typedef struct tile_run {
    lt_executor executor; /* It comes first, so that a walk's context is both. */
    crew *crew;
    int64_t tile;
    bool on_caller;
} tile_run;

/* The teams advance alike, so the first team's steps stand for those of all. */
static lt_status report_team_progress(const crew *c, const lt_task *task) {
    lt_executor *caller = c->walk->context;
    double seconds = task->seconds / (double)task->steps * c->walk->stage->teams;
    caller->seconds_done = fmin(caller->seconds_done + seconds, c->last_second);
    return lt_report_progress(caller);
}

static lt_status team_step(lt_walk *walk, int t, const lt_region *region) {
    tile_run *run = walk->context;
    if (run->tile > atomic_load_explicit(&run->crew->failed_tile, memory_order_relaxed))
        return LT_ERROR_CANCELLED;
    LT_TRY(lt_take_step(walk, t, region));
    if (!run->on_caller || report_team_progress(run->crew, &walk->stage->tasks[t]) == LT_OK)
        return LT_OK;
    run->tile = -1; /* Cancelling stops every tile. */
    return lt_fail(run->executor.error, LT_ERROR_CANCELLED, "the run was cancelled");
}

static void record_failure(const tile_run *run, lt_status status) {
    crew *c = run->crew;
    lt_mutex_acquire(&c->mutex);
    if (run->tile < atomic_load(&c->failed_tile)) {
        atomic_store(&c->failed_tile, run->tile);
        c->status = status;
        c->error = *run->executor.error;
        c->failed_node = run->executor.execution->failed_node;
        c->gradient_overflowed = run->executor.execution->gradient_overflowed;
    }
    lt_mutex_release(&c->mutex);
}

static lt_status walk_tile(lt_walk *walk) {
    lt_walk_begin_tile(walk);
    for (int s = 0; s < walk->stage->prologue_sweeps; s++)
        lt_walk_skip_sweep(walk, s);
    for (int s = walk->stage->prologue_sweeps; s < walk->stage->sweep_count; s++)
        LT_TRY(lt_walk_sweep(walk, s));
    return LT_OK;
}

static void run_tile(void *context, int64_t tile, int team, lt_threads *members) {
    crew *c = context;
    const lt_stage *stage = c->walk->stage;
    if (tile > atomic_load(&c->failed_tile))
        return;
    lt_error error = {0};
    lt_execution execution = c->execution;
    execution.threads = members;
    /* The first team is busy for about as long as the stage lasts, so its times are the stage's. */
    execution.task_seconds = team == 0 ? execution.task_seconds : NULL;
    tile_run run = {c->start, c, tile, team == 0};
    run.executor.execution = &execution;
    run.executor.error = &error;
    run.executor.team_shift = team * stage->team_bytes;
    lt_walk walk = {.stage = stage,
                    .cursors = (lt_cursor *)lt_in_arena(&run.executor, stage->team_offset + run.executor.team_shift),
                    .warm = c->walk->warm,
                    .visit = team_step,
                    .context = &run};
    lt_walk_seek_tile(&walk, tile);
    lt_status status = lt_finish_copies(&run.executor, walk_tile(&walk));
    if (status != LT_OK)
        record_failure(&run, status);
}

/* The planner keeps callbacks away from teams as far as the ports tell of them. Only the storage is certain. */
static bool calls_back(const lt_executor *e, const lt_stage *stage) {
    for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        bool given = task->slot != LT_NO_SLOT || lt_node_source(task->node);
        if (given && task->action != LT_USE && lt_teams_run(stage, task) && lt_calls_back(lt_given_storage(e, task)))
            return true;
    }
    return false;
}

static lt_status run_tiles(const lt_walk *walk) {
    lt_executor *e = walk->context;
    const lt_stage *stage = walk->stage;
    crew c = {.walk = walk,
              .start = *e,
              .execution = *e->execution,
              .machine = lt_team_machine(e->machine, stage->teams),
              .last_second = e->seconds_done,
              .failed_tile = INT64_MAX};
    c.start.machine = &c.machine;
    for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++)
        c.last_second += lt_teams_run(stage, task) ? task->seconds : 0;
    lt_mutex_init(&c.mutex);
    lt_teams teams = {calls_back(e, stage) ? 1 : stage->teams, c.machine.hardware.threads};
    lt_parallel_for_teams(e->execution->threads, teams, lt_tile_count(stage->tiles), run_tile, &c);
    lt_mutex_destroy(&c.mutex);
    e->seconds_done = c.last_second;
    e->execution->failed_node = c.failed_node;
    e->execution->gradient_overflowed = c.gradient_overflowed;
    if (c.status != LT_OK && e->error)
        *e->error = c.error;
    return c.status;
}

static lt_status run_prologue(lt_walk *walk) {
    lt_walk_begin_tile(walk);
    for (int s = 0; s < walk->stage->prologue_sweeps; s++)
        LT_TRY(lt_walk_sweep(walk, s));
    return LT_OK;
}

lt_status lt_walk_in_teams(lt_walk *walk) {
    lt_executor *e = walk->context;
    const lt_stage *stage = walk->stage;
    LT_TRY(lt_finish_copies(e, run_prologue(walk)));
    for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++)
        if (lt_has_partial_sums(stage, task))
            memset(lt_in_arena(e, task->carry_offset), 0, (size_t)lt_all_carries_bytes(stage, task));
    LT_TRY(run_tiles(walk));
    for (int t = 0; t < stage->task_count; t++)
        if (lt_has_partial_sums(stage, &stage->tasks[t]))
            lt_join_partial_sums(walk, t);
    return lt_report_progress(e);
}
