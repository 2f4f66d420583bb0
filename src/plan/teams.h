/* In a stage with teams, several tiles run at the same time. Each team of threads takes one tile after another, with
 * rings and scratch of its own. What all tiles share, such as packed weights, is computed before that by all threads
 * together, in the sweeps of the stage's prologue. */
#ifndef LT_PLAN_TEAMS_H
#define LT_PLAN_TEAMS_H

#include "plan/walk.h"

/* True if the task's steps are taken by teams, and not by all threads together. */
static inline bool lt_teams_run(const lt_stage *stage, const lt_task *task) {
    return stage->teams > 1 && task->sweep >= stage->prologue_sweeps;
}

/* True if each team has its own copy of the task's buffer. */
static inline bool lt_teams_own_buffer(const lt_stage *stage, const lt_task *task) {
    return lt_teams_run(stage, task) && !lt_task_is_whole(task);
}

/* True if the tiles divide the task's sums among teams. Each tile then has a carry of its own, and the carries are
 * merged in the order of the tiles. */
static inline bool lt_has_partial_sums(const lt_stage *stage, const lt_task *task) {
    return lt_teams_run(stage, task) && lt_task_is_stored(task) && task->carry_bytes > 0 &&
           lt_tiles_divide_sum(task->node, task->tile_axes);
}

/* True if each team has its own copy of the task's carry. */
static inline bool lt_teams_own_carry(const lt_stage *stage, const lt_task *task) {
    return lt_teams_run(stage, task) && !lt_has_partial_sums(stage, task);
}

/* The bytes of a task's carry, or of all the tiles' carries if it has partial sums. Those follow each other. */
static inline int64_t lt_all_carries_bytes(const lt_stage *stage, const lt_task *task) {
    return task->carry_bytes * (lt_has_partial_sums(stage, task) ? lt_tile_count(stage->tiles) : 1);
}

/* The machine on which a task's kernel is costed and run. */
static inline lt_machine lt_task_machine(const lt_machine *machine, const lt_stage *stage, const lt_task *task) {
    return lt_team_machine(machine, lt_teams_run(stage, task) ? stage->teams : 1);
}

/* True if every tile writes only its own share of the tensors that the teams store, so that no two teams write the
 * same element. `cursors` has room for the stage's tasks. */
bool lt_tiles_keep_to_shares(const lt_stage *stage, lt_cursor *cursors);

#endif
