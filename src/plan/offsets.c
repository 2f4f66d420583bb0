/* The stored tensors and the large buffers are packed first, for the whole plan at once. Each stage's other buffers
 * then fill the gaps between them. Time counts in sweeps, through all stages. */
#include "plan/offsets.h"

#include <string.h>

#include "plan/kept.h"
#include "plan/packing.h"
#include "plan/teams.h"

/* A stage's buffer is large if the arena has room for no more than this many like it. */
#define LARGE_SHARE 32

typedef struct layout {
    lt_plan *plan;
    lt_task *const *producers; /* For each node, the task that computes it. */
    int *last_stage;           /* For each node, the last stage that reads it. */
    int *first_sweep;          /* For each stage, and after the last, the number of sweeps before it. */
    lt_interval_list global, local;
    int64_t large_bytes;
    int64_t *in_sweep; /* The bytes that are in use in each sweep of one stage. */
} layout;

static void find_last_uses(const layout *l, lt_stage *stage) {
    for (lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        task->last_use = lt_task_is_whole(task) ? stage->sweep_count - 1 : task->sweep;
        if (lt_task_is_stored(task))
            task->last_use = l->last_stage[task->node->id];
        for (int i = 0; task->action == LT_COMPUTE && i < task->node->input_count; i++) {
            lt_task *input = &stage->tasks[task->inputs[i]];
            if (!lt_task_is_whole(input))
                input->last_use = (int)lt_max(input->last_use, task->sweep);
        }
    }
}

static void find_lifetimes(layout *l) {
    for (int s = 0; s < l->plan->stage_count; s++) {
        const lt_stage *stage = &l->plan->stages[s];
        l->first_sweep[s + 1] = l->first_sweep[s] + stage->sweep_count;
        for (int t = 0; t < stage->task_count; t++)
            l->last_stage[stage->tasks[t].node->id] = s;
        for (int h = 0; h < stage->handover_count; h++)
            l->last_stage[stage->handovers[h].task->node->id] = s;
    }
    for (int s = 0; s < l->plan->stage_count; s++)
        find_last_uses(l, &l->plan->stages[s]);
    /* The memory of an overwritten tensor lasts as long as that of its successor. */
    for (int s = l->plan->stage_count - 1; s >= 0; s--)
        for (int t = 0; t < l->plan->stages[s].task_count; t++) {
            const lt_task *task = &l->plan->stages[s].tasks[t];
            if (task->overwrites)
                l->last_stage[task->overwrites->id] = l->last_stage[task->node->id];
        }
}

/* Starts the global list with the tensors that outlive their stages in one home. */
static void list_stores(layout *l, lt_home home) {
    l->global.count = 0;
    for (int s = 0; s < l->plan->stage_count; s++)
        for (int t = 0; t < l->plan->stages[s].task_count; t++) {
            lt_task *task = &l->plan->stages[s].tasks[t];
            int first = l->first_sweep[s], last = l->first_sweep[l->last_stage[task->node->id] + 1] - 1;
            if (task->home == home && task->action == LT_COMPUTE && home == LT_HOME_SPILL)
                lt_add_interval(&l->global, first, last, lt_node_bytes(task->node), &task->spill_offset);
            else if (task->home == home && task->action == LT_COMPUTE && !task->overwrites)
                lt_add_interval(&l->global, first, last, task->bytes, &task->offset);
        }
}

/* Starts a stage's list with the global blocks that are live in it. Neighbours that are both live throughout count as
 * one, since a training step holds thousands. */
static void list_obstacles(layout *l, int s) {
    int start = l->first_sweep[s], end = l->first_sweep[s + 1] - 1;
    lt_interval *lasting = NULL;
    l->local.count = 0;
    for (const lt_interval *block = l->global.blocks; block < l->global.blocks + l->global.count; block++) {
        if (block->first > end || block->last < start)
            continue;
        bool lasts = block->first <= start && block->last >= end;
        if (lasts && lasting && lasting->offset + lasting->bytes == block->offset) {
            lasting->bytes += block->bytes;
            continue;
        }
        lasting = lasts ? &l->local.blocks[l->local.count] : NULL;
        l->local.blocks[l->local.count++] = *block;
    }
}

static void list_scratch(lt_interval_list *list, lt_stage *stage, int start, int first, int end) {
    for (int sweep = first; sweep < end; sweep++)
        if (stage->sweeps[sweep].scratch_bytes > 0)
            lt_add_interval(list, start + sweep, start + sweep, stage->sweeps[sweep].scratch_bytes,
                            &stage->sweeps[sweep].scratch_offset);
}

/* Adds a stage's own buffers to the global list if they are large, and to the local list if they are not. All that
 * its teams own is one buffer. */
static void list_buffers(layout *l, int s, bool large) {
    lt_stage *stage = &l->plan->stages[s];
    lt_interval_list *list = large ? &l->global : &l->local;
    int start = l->first_sweep[s], end = l->first_sweep[s + 1] - 1;
    for (lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        if (!lt_task_is_stored(task) && !lt_teams_own_buffer(stage, task) && (task->bytes >= l->large_bytes) == large)
            lt_add_interval(list, start + lt_task_first_sweep(task), start + task->last_use, task->bytes,
                            &task->offset);
        if (task->carry_bytes > 0 && !lt_teams_own_carry(stage, task) && !large)
            lt_add_interval(list, start, end, lt_all_carries_bytes(stage, task), &task->carry_offset);
    }
    if (!large)
        list_scratch(list, stage, start, 0, stage->teams > 1 ? stage->prologue_sweeps : stage->sweep_count);
    int64_t all_teams = stage->teams * stage->team_bytes;
    if (all_teams > 0 && (all_teams >= l->large_bytes) == large)
        lt_add_interval(list, start + stage->prologue_sweeps, end, all_teams, &stage->team_offset);
}

static void find_fullest_sweep(layout *l, int s) {
    lt_stage *stage = &l->plan->stages[s];
    memset(l->in_sweep, 0, (size_t)(stage->sweep_count + 1) * sizeof *l->in_sweep);
    for (const lt_interval *block = l->local.blocks; block < l->local.blocks + l->local.count; block++) {
        l->in_sweep[lt_max(block->first - l->first_sweep[s], 0)] += block->bytes;
        l->in_sweep[lt_min(block->last + 1 - l->first_sweep[s], stage->sweep_count)] -= block->bytes;
    }
    int64_t bytes = 0;
    stage->live_bytes = stage->fullest_sweep = 0;
    for (int sweep = 0; sweep < stage->sweep_count; sweep++) {
        bytes += l->in_sweep[sweep];
        stage->fullest_sweep = bytes > stage->live_bytes ? sweep : stage->fullest_sweep;
        stage->live_bytes = lt_max(stage->live_bytes, bytes);
    }
}

/* Starts the local list with what one team owns. */
static void list_team_buffers(layout *l, lt_stage *stage) {
    l->local.count = 0;
    for (lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        if (lt_teams_own_buffer(stage, task))
            lt_add_interval(&l->local, task->sweep, task->last_use, task->bytes, &task->offset);
        if (task->carry_bytes > 0 && lt_teams_own_carry(stage, task))
            lt_add_interval(&l->local, 0, stage->sweep_count - 1, task->carry_bytes, &task->carry_offset);
    }
    list_scratch(&l->local, stage, 0, stage->prologue_sweeps, stage->sweep_count);
}

static int64_t cursor_bytes(int count) {
    return lt_round_up(count * (int64_t)sizeof(lt_cursor), LT_ALIGNMENT);
}

/* Teams do not keep in step, so the sweeps of one team share memory only with each other. */
static void pack_team(layout *l, lt_stage *stage) {
    list_team_buffers(l, stage);
    stage->team_bytes = cursor_bytes(stage->task_count) + lt_fill_gaps(&l->local, 0);
}

/* Turns the offsets within a team's memory into those of the first team in the arena. */
static void place_team(layout *l, lt_stage *stage) {
    list_team_buffers(l, stage);
    for (const lt_interval *block = l->local.blocks; block < l->local.blocks + l->local.count; block++)
        *block->result += stage->team_offset + cursor_bytes(stage->task_count);
}

/* Sets every stage's live bytes, and returns the most. No arena can be smaller. */
static int64_t measure_stages(layout *l) {
    int64_t most = 0;
    l->large_bytes = INT64_MAX;
    for (int s = 0; s < l->plan->stage_count; s++) {
        list_obstacles(l, s);
        list_buffers(l, s, false);
        find_fullest_sweep(l, s);
        most = lt_max(most, l->plan->stages[s].live_bytes);
    }
    return most;
}

/* Moves all the stage's other buffers up, behind the kept tensors. */
static void make_room_for_kept(lt_stage *stage, int64_t kept_bytes) {
    for (lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        task->offset += task->home == LT_HOME_KEPT ? 0 : kept_bytes;
        task->carry_offset += kept_bytes;
    }
    for (int sweep = 0; sweep < stage->sweep_count; sweep++)
        stage->sweeps[sweep].scratch_offset += kept_bytes;
    stage->team_offset += kept_bytes;
    stage->live_bytes += kept_bytes;
}

static void point_readers_at_stores(const layout *l) {
    for (int s = 0; s < l->plan->stage_count; s++)
        for (int t = 0; t < l->plan->stages[s].task_count; t++) {
            lt_task *task = &l->plan->stages[s].tasks[t];
            const lt_task *producer = l->producers[task->node->id];
            if (producer && task->action == LT_USE)
                task->offset = producer->offset;
            if (producer && task->action == LT_LOAD)
                task->spill_offset = task->home == LT_HOME_OVERWRITTEN ? producer->offset : producer->spill_offset;
            if (task->overwrites)
                task->offset = l->producers[task->overwrites->id]->offset;
        }
}

/* Returns the end of the highest buffer. */
static int64_t place_arena(layout *l) {
    list_stores(l, LT_HOME_ARENA);
    int64_t least = measure_stages(l);
    l->large_bytes = lt_max(least / LARGE_SHARE, 1);
    for (int s = 0; s < l->plan->stage_count; s++)
        list_buffers(l, s, true);
    int64_t end = lt_pack_intervals(&l->global, least, l->local.blocks);
    for (int s = 0; s < l->plan->stage_count; s++) {
        list_obstacles(l, s);
        int obstacles = l->local.count;
        list_buffers(l, s, false);
        end = lt_max(end, lt_fill_gaps(&l->local, obstacles));
    }
    return end;
}

static void lay_out(layout *l) {
    lt_plan *plan = l->plan;
    find_lifetimes(l);
    list_stores(l, LT_HOME_SPILL);
    plan->spill_bytes = lt_fill_gaps(&l->global, 0);
    for (lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        if (stage->teams > 1)
            pack_team(l, stage);
    plan->cursor_offset = plan->kept_bytes + place_arena(l);
    for (lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        if (stage->teams > 1)
            place_team(l, stage);
    for (int s = 0; s < plan->stage_count; s++)
        make_room_for_kept(&plan->stages[s], plan->kept_bytes);
    point_readers_at_stores(l);
}

static bool place_cursors(lt_plan *plan, int count) {
    plan->arena_bytes = plan->cursor_offset;
    if (!lt_computes_in_place(plan->machine.backend))
        return (plan->cursors = LT_NEW(&plan->zone, lt_cursor, count)) != NULL;
    plan->arena_bytes += cursor_bytes(count);
    return true;
}

lt_status lt_assign_offsets(lt_plan *plan, lt_task *const *producers, lt_heap *heap, lt_error *error) {
    LT_TRY(lt_place_kept(plan, heap, error));
    int nodes = plan->graph.node_count, most_tasks = 0;
    for (int s = 0; s < plan->stage_count; s++)
        most_tasks = (int)lt_max(most_tasks, plan->stages[s].task_count);
    lt_zone work = {.heap = heap};
    layout l = {
        .plan = plan,
        .producers = producers,
        .last_stage = LT_NEW(&work, int, nodes),
        .first_sweep = LT_NEW(&work, int, plan->stage_count + 1),
        .global.blocks = LT_NEW(&work, lt_interval, plan->task_count + plan->stage_count),
        .local.blocks = LT_NEW(&work, lt_interval, plan->task_count + plan->stage_count + 2 * (int64_t)most_tasks + 1),
        .in_sweep = LT_NEW(&work, int64_t, most_tasks + 2),
    };
    bool ready = l.last_stage && l.first_sweep && l.global.blocks && l.local.blocks && l.in_sweep;
    if (ready)
        lay_out(&l);
    lt_zone_release(&work);
    return ready && place_cursors(plan, most_tasks + 1) ? LT_OK : lt_out_of_memory(error);
}
