/* Stored tensors are placed first, and each stage's own buffers then fill the gaps between them. Placing the largest
 * store first suits a chain of layers, and placing the longest-lived first suits a backward pass, so both are tried. */
#include "plan/offsets.h"

#include <string.h>

#include "plan/walk.h"

/* Bytes that are in use from `first` to `last`, both included. Time counts in stages for a stored tensor, and in
 * sweeps for a buffer within a stage. */
typedef struct block {
    int first, last;
    int64_t bytes, offset;
    int64_t *result; /* The offset is also written here. */
} block;

typedef struct block_list {
    block *blocks;
    int count;
} block_list;

static void add_block(block_list *list, int first, int last, int64_t bytes, int64_t *result) {
    list->blocks[list->count++] = (block){first, last, lt_round_up(bytes, LT_ALIGNMENT), 0, result};
}

static bool goes_first(const block *a, const block *b, bool by_lifetime) {
    int longer = by_lifetime ? (a->last - a->first) - (b->last - b->first) : 0;
    return longer != 0 ? longer > 0 : a->bytes > b->bytes;
}

static void sort_blocks(block *blocks, int count, bool by_lifetime) {
    for (int gap = count / 2; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11)
        for (int i = gap; i < count; i++) {
            block moved = blocks[i];
            int at = i;
            for (; at >= gap && goes_first(&moved, &blocks[at - gap], by_lifetime); at -= gap)
                blocks[at] = blocks[at - gap];
            blocks[at] = moved;
        }
}

/* The first `placed` blocks have their offsets already. Puts each of the others in the lowest gap that it fits, and
 * keeps the list in order of offset. Returns the end of the highest new block. */
static int64_t place_blocks(block_list *list, int placed, bool by_lifetime) {
    block *blocks = list->blocks;
    int64_t end = 0;
    sort_blocks(blocks + placed, list->count - placed, by_lifetime);
    for (; placed < list->count; placed++) {
        block next = blocks[placed];
        for (int i = 0; i < placed && blocks[i].offset < next.offset + next.bytes; i++)
            if (blocks[i].first <= next.last && next.first <= blocks[i].last)
                next.offset = lt_max(next.offset, blocks[i].offset + blocks[i].bytes);
        int at = placed;
        while (at > 0 && blocks[at - 1].offset > next.offset)
            at--;
        memmove(blocks + at + 1, blocks + at, (size_t)(placed - at) * sizeof *blocks);
        blocks[at] = next;
        *next.result = next.offset;
        end = lt_max(end, next.offset + next.bytes);
    }
    return end;
}

typedef struct layout {
    lt_plan *plan;
    lt_task *const *producers; /* For each node, the task that computes it. */
    int *last_stage;           /* For each node, the last stage that reads it. */
    block_list stores, local;
    int64_t *in_sweep; /* The bytes that are in use in each sweep. */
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
        for (int t = 0; t < stage->task_count; t++)
            l->last_stage[stage->tasks[t].node->id] = s;
        for (int h = 0; h < stage->handover_count; h++)
            l->last_stage[stage->handovers[h].task->node->id] = s;
    }
    for (int s = 0; s < l->plan->stage_count; s++)
        find_last_uses(l, &l->plan->stages[s]);
}

static int64_t place_stores(layout *l, bool spilled, bool by_lifetime) {
    l->stores.count = 0;
    for (int s = 0; s < l->plan->stage_count; s++)
        for (int t = 0; t < l->plan->stages[s].task_count; t++) {
            lt_task *task = &l->plan->stages[s].tasks[t];
            int last = l->last_stage[task->node->id];
            if (spilled && task->home == LT_HOME_SPILL && task->action == LT_COMPUTE)
                add_block(&l->stores, s, last, lt_node_bytes(task->node), &task->spill_offset);
            if (!spilled && task->home == LT_HOME_ARENA && task->action == LT_COMPUTE)
                add_block(&l->stores, s, last, task->bytes, &task->offset);
        }
    return place_blocks(&l->stores, 0, by_lifetime);
}

/* Starts a stage's list of blocks with the stored tensors that are live in it. They occupy their bytes in every
 * sweep. */
static void list_obstacles(layout *l, int s) {
    l->local.count = 0;
    for (int i = 0; i < l->stores.count; i++) {
        block store = l->stores.blocks[i];
        if (store.first > s || store.last < s)
            continue;
        store.first = 0;
        store.last = l->plan->stages[s].sweep_count - 1;
        l->local.blocks[l->local.count++] = store;
    }
}

static void list_buffers(layout *l, lt_stage *stage) {
    int final = stage->sweep_count - 1;
    for (int t = 0; t < stage->task_count; t++) {
        lt_task *task = &stage->tasks[t];
        if (!lt_task_is_stored(task))
            add_block(&l->local, lt_task_first_sweep(task), task->last_use, task->bytes, &task->offset);
        if (task->carry_bytes > 0)
            add_block(&l->local, 0, final, task->carry_bytes, &task->carry_offset);
    }
    for (int s = 0; s <= final; s++)
        if (stage->sweeps[s].scratch_bytes > 0)
            add_block(&l->local, s, s, stage->sweeps[s].scratch_bytes, &stage->sweeps[s].scratch_offset);
}

static void find_fullest_sweep(layout *l, lt_stage *stage) {
    memset(l->in_sweep, 0, (size_t)(stage->sweep_count + 1) * sizeof *l->in_sweep);
    for (int i = 0; i < l->local.count; i++) {
        l->in_sweep[l->local.blocks[i].first] += l->local.blocks[i].bytes;
        l->in_sweep[l->local.blocks[i].last + 1] -= l->local.blocks[i].bytes;
    }
    int64_t bytes = 0;
    stage->live_bytes = stage->fullest_sweep = 0;
    for (int s = 0; s < stage->sweep_count; s++) {
        bytes += l->in_sweep[s];
        stage->fullest_sweep = bytes > stage->live_bytes ? s : stage->fullest_sweep;
        stage->live_bytes = lt_max(stage->live_bytes, bytes);
    }
}

/* Kept tensors follow `end` in the order in which they are used. Returns the new end. */
static int64_t place_kept(const layout *l, int64_t end) {
    for (int s = 0; s < l->plan->stage_count; s++)
        for (int t = 0; t < l->plan->stages[s].task_count; t++) {
            lt_task *task = &l->plan->stages[s].tasks[t];
            if (task->home == LT_HOME_KEPT && task->action != LT_USE) {
                task->offset = end;
                end += lt_round_up(task->bytes, LT_ALIGNMENT);
            }
        }
    return end;
}

static void point_readers_at_stores(const layout *l) {
    for (int s = 0; s < l->plan->stage_count; s++)
        for (int t = 0; t < l->plan->stages[s].task_count; t++) {
            lt_task *task = &l->plan->stages[s].tasks[t];
            const lt_task *producer = l->producers[task->node->id];
            if (producer && task->action == LT_USE)
                task->offset = producer->offset;
            if (producer && task->action == LT_LOAD)
                task->spill_offset = producer->spill_offset;
        }
}

/* Returns the end of the highest buffer. */
static int64_t place_arena(layout *l, bool by_lifetime) {
    lt_plan *plan = l->plan;
    int64_t end = place_stores(l, false, by_lifetime);
    for (int s = 0; s < plan->stage_count; s++) {
        list_obstacles(l, s);
        int obstacles = l->local.count;
        list_buffers(l, &plan->stages[s]);
        end = lt_max(end, place_blocks(&l->local, obstacles, false));
        find_fullest_sweep(l, &plan->stages[s]);
    }
    return end;
}

static int64_t place_arena_in_better_order(layout *l) {
    int64_t by_lifetime = place_arena(l, true);
    if (l->stores.count < 2) /* Both orders are then the same, and placing one long stage again would be slow. */
        return by_lifetime;
    int64_t by_size = place_arena(l, false);
    return by_lifetime < by_size ? place_arena(l, true) : by_size;
}

static void lay_out(layout *l) {
    lt_plan *plan = l->plan;
    find_lifetimes(l);
    plan->spill_bytes = place_stores(l, true, false);
    int64_t end = place_arena_in_better_order(l);
    plan->cursor_offset = place_kept(l, end);
    plan->kept_bytes = plan->cursor_offset - end;
    for (int s = 0; s < plan->stage_count; s++)
        plan->stages[s].live_bytes += plan->kept_bytes;
    point_readers_at_stores(l);
}

static bool place_cursors(lt_plan *plan, int count) {
    plan->arena_bytes = plan->cursor_offset;
    if (!lt_computes_in_place(plan->machine.backend))
        return (plan->cursors = LT_NEW(&plan->zone, lt_cursor, count)) != NULL;
    plan->arena_bytes += lt_round_up(count * (int64_t)sizeof(lt_cursor), LT_ALIGNMENT);
    return true;
}

lt_status lt_assign_offsets(lt_plan *plan, lt_task *const *producers, lt_heap *heap, lt_error *error) {
    int nodes = plan->graph.node_count, most_tasks = 0;
    for (int s = 0; s < plan->stage_count; s++)
        most_tasks = (int)lt_max(most_tasks, plan->stages[s].task_count);
    lt_zone work = {.heap = heap};
    layout l = {
        .plan = plan,
        .producers = producers,
        .last_stage = LT_NEW(&work, int, nodes),
        .stores.blocks = LT_NEW(&work, block, nodes),
        .local.blocks = LT_NEW(&work, block, nodes + 3 * (int64_t)most_tasks + 1),
        .in_sweep = LT_NEW(&work, int64_t, most_tasks + 2),
    };
    bool ready = l.last_stage && l.stores.blocks && l.local.blocks && l.in_sweep;
    if (ready)
        lay_out(&l);
    lt_zone_release(&work);
    return ready && place_cursors(plan, most_tasks + 1) ? LT_OK : lt_out_of_memory(error);
}
