#include "plan/check.h"

#include "plan/teams.h"

typedef enum space { IN_ARENA, IN_SPILL } space;

/* Bytes that hold something valid until another claim overlaps them. */
typedef struct claim {
    space where;
    int64_t offset, bytes;
    bool valid;
} claim;

typedef struct tensor_record {
    claim store;
    int64_t elements_done;
    int algorithm;
} tensor_record;

typedef struct task_record {
    claim buffer, carry;
    lt_region written;   /* What the task has written in the current tile. */
    int64_t tile_number; /* The tile of its latest step, counted from 1; or 0 before its first step. */
} task_record;

typedef struct checker {
    const lt_plan *plan;
    tensor_record *tensors; /* For each node. */
    task_record *tasks;     /* For the tasks of all stages. */
    task_record *stage_tasks;
    claim **claims; /* The claims that are still valid. */
    int claim_count;
    claim scratch, teams;
    int stage;
    int teams_stage; /* The latest stage whose teams have claimed their memory, or -1. */
    lt_error *error;
} checker;

static lt_status fault(const checker *c, const lt_task *task, const char *what) {
    return lt_fail(c->error, LT_ERROR_USAGE, "faulty plan: in stage %d, node %d (%s) %s", c->stage, task->node->id,
                   task->node->op->name, what);
}

static bool overlap(const claim *a, const claim *b) {
    return a->where == b->where && a->bytes > 0 && b->bytes > 0 && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

/* Makes `mine` valid at the given place, and whatever was there invalid. */
static lt_status stake(checker *c, const lt_task *task, claim *mine, space where, int64_t offset, int64_t bytes) {
    int64_t room = where == IN_SPILL ? c->plan->spill_bytes : c->plan->cursor_offset;
    if (offset < 0 || offset + bytes > room || offset % LT_ALIGNMENT != 0)
        return fault(c, task, "lies outside its space, or is not aligned");
    *mine = (claim){where, offset, bytes, true};
    int kept = 0;
    for (int i = 0; i < c->claim_count; i++) {
        claim *other = c->claims[i];
        if (other != mine && overlap(other, mine))
            other->valid = false;
        else if (other != mine)
            c->claims[kept++] = other;
    }
    c->claims[kept] = mine;
    c->claim_count = kept + 1;
    return LT_OK;
}

static int64_t tile_number(const lt_walk *walk, const lt_task *task) {
    return task->hoisted ? 1 : lt_walk_tile_number(walk) + 1;
}

static claim *buffer_claim(const checker *c, const lt_task *task, int t) {
    bool shared = lt_task_is_stored(task) && task->action != LT_LOAD;
    return shared ? &c->tensors[task->node->id].store : &c->stage_tasks[t].buffer;
}

static bool is_complete(const checker *c, const lt_node *node) {
    return lt_node_source(node) || c->tensors[node->id].elements_done == lt_shape_elements(&node->shape);
}

static lt_status check_stored(const checker *c, const lt_task *task, space where, int64_t offset) {
    const claim *store = &c->tensors[task->node->id].store;
    if (!is_complete(c, task->node))
        return fault(c, task, "is read before it is written whole");
    if (task->home != LT_HOME_BORROWED && (!store->valid || store->where != where || store->offset != offset))
        return fault(c, task, "is read from a store that was overwritten, or is elsewhere");
    return LT_OK;
}

/* Whether `region` is still in the task's buffer, now that the task has got as far as the end of `written`. */
static bool is_held(const lt_task *task, const lt_cursor *cursor, const lt_region *written, const lt_region *region) {
    lt_region tile = lt_output_region(task->node, &cursor->tile);
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t oldest = lt_task_is_whole(task) ? 0 : tile.lo[axis];
        bool in_ring = axis == task->axis && !lt_task_is_whole(task);
        int64_t length =
            in_ring ? lt_task_span(task, written).end - lt_task_span(task, region).start : written->hi[axis] - oldest;
        if (region->lo[axis] < oldest || length > task->held.dims[axis])
            return false;
    }
    return true;
}

static lt_status check_read(const lt_walk *walk, int t, const lt_region *need) {
    const checker *c = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    const task_record *record = &c->stage_tasks[t];
    if (task->action == LT_USE)
        return check_stored(c, task, IN_ARENA, task->offset);
    if (record->tile_number != tile_number(walk, task) || !lt_region_contains(&record->written, need))
        return fault(c, task, "is read where it was not written");
    if (task->home != LT_HOME_BORROWED && !buffer_claim(c, task, t)->valid)
        return fault(c, task, "is read after another buffer overwrote it");
    if (!is_held(task, &walk->cursors[t], &record->written, need))
        return fault(c, task, "is read after its ring moved on");
    return LT_OK;
}

static lt_status check_inputs(const lt_walk *walk, const lt_task *task, const lt_region *region) {
    const checker *c = walk->context;
    const lt_node *node = task->node;
    for (int i = 0; i < node->input_count; i++) {
        const lt_task *input = &walk->stage->tasks[task->inputs[i]];
        if (input->node != node->inputs[i])
            return fault(c, task, "is given the wrong input");
        if (input->node->op->packs && c->tensors[input->node->id].algorithm != task->algorithm)
            return fault(c, task, "is given an operand packed for another algorithm");
        lt_region need;
        node->op->needs(node, region, i, &need);
        if (!lt_region_empty(&need))
            LT_TRY(check_read(walk, task->inputs[i], &need));
    }
    return LT_OK;
}

static lt_status check_workspace(const lt_walk *walk, int t, const lt_region *region) {
    checker *c = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    const lt_node *node = task->node;
    const lt_sweep *sweep = &walk->stage->sweeps[task->sweep];
    lt_cost cost = {0};
    lt_machine machine = lt_task_machine(&c->plan->machine, walk->stage, task);
    if (!lt_region_cost(node, &machine, region, task->algorithm, &cost))
        return fault(c, task, "has an algorithm that does not apply");
    if (cost.scratch_bytes > task->scratch_bytes || task->scratch_bytes > sweep->scratch_bytes)
        return fault(c, task, "has too little scratch");
    if (task->element_bytes != (node->op->packs ? cost.element_bytes : lt_dtype_bytes(node->dtype)))
        return fault(c, task, "has elements of the wrong size");
    if (!c->scratch.valid || c->scratch.offset != sweep->scratch_offset || c->scratch.bytes != cost.scratch_bytes)
        LT_TRY(stake(c, task, &c->scratch, IN_ARENA, sweep->scratch_offset, cost.scratch_bytes));
    if (node->op->scan && !lt_starts_scan(node, lt_node_scans(node, task->axis) ? &walk->cursors[t].tile : region))
        return fault(c, task, "does not scan from the start");
    bool may_descend = task->axis < region->rank - 1 && !lt_task_accumulates(task);
    if (lt_node_scans(node, task->axis) ? task->descends != node->op->scan(node).descends
                                        : task->descends && !may_descend)
        return fault(c, task, "steps in the wrong direction");
    if (!lt_step_carries(task, &walk->cursors[t], region))
        return LT_OK;
    if (node->op->adds_in_place) {
        bool spans_tiles = lt_step_sums_in_part(node, &walk->cursors[t].tile);
        return !spans_tiles || lt_task_is_whole(task) ? LT_OK : fault(c, task, "loses its partial sums");
    }
    claim *carry = &c->stage_tasks[t].carry;
    int64_t carry_bytes = lt_carry_bytes(task, &walk->cursors[t]);
    if (carry->bytes == 0)
        LT_TRY(stake(c, task, carry, IN_ARENA, task->carry_offset, lt_all_carries_bytes(walk->stage, task)));
    return carry->valid && carry_bytes > 0 && task->carry_bytes >= carry_bytes ? LT_OK
                                                                               : fault(c, task, "loses its carry");
}

static lt_status stake_buffer(const lt_walk *walk, int t) {
    checker *c = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    task_record *record = &c->stage_tasks[t];
    bool first_ever = record->tile_number == 0, first_in_tile = record->tile_number != tile_number(walk, task);
    if (first_in_tile)
        record->written = (lt_region){.rank = -1};
    record->tile_number = tile_number(walk, task);
    if (first_ever && task->home == LT_HOME_SPILL && task->action == LT_COMPUTE)
        LT_TRY(
            stake(c, task, &c->tensors[task->node->id].store, IN_SPILL, task->spill_offset, lt_node_bytes(task->node)));
    if (task->home == LT_HOME_BORROWED)
        return LT_OK;
    if (task->bytes < lt_shape_elements(&task->held) * task->element_bytes)
        return fault(c, task, "has a buffer that is too small");
    if (lt_task_is_whole(task) ? first_ever : first_in_tile)
        LT_TRY(stake(c, task, buffer_claim(c, task, t), IN_ARENA, task->offset, task->bytes));
    return buffer_claim(c, task, t)->valid ? LT_OK : fault(c, task, "was overwritten while it was being written");
}

static lt_status check_write(const lt_walk *walk, int t, const lt_region *region) {
    checker *c = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    task_record *record = &c->stage_tasks[t];
    lt_region output = lt_output_region(task->node, region), result;
    if (!is_held(task, &walk->cursors[t], &output, &output))
        return fault(c, task, "writes outside its buffer");
    if (task->action == LT_COMPUTE && !lt_step_completes(task->node, region))
        return LT_OK;
    if (record->written.rank < 0)
        record->written = output;
    else if (task->axis != LT_NO_AXIS && lt_task_span(task, &output).start == lt_task_span(task, &record->written).end)
        lt_region_include(&record->written, &output);
    else
        return fault(c, task, "skips or repeats a step");
    if (task->action == LT_COMPUTE && task->home != LT_HOME_NONE && lt_step_result(walk, task, region, &result)) {
        lt_shape extent = lt_region_extent(&result);
        c->tensors[task->node->id].elements_done += lt_shape_elements(&extent);
    }
    return LT_OK;
}

/* ---- Teams ---- */

/* The steps are played with the first team's buffers. The other teams' lie behind those in the same way, so it is
 * enough that all of a team's bytes lie in its own memory, and that nothing else which is in use lies in any team's. */
static bool is_in_place(const lt_stage *stage, bool owned, int64_t offset, int64_t bytes) {
    claim teams = {IN_ARENA, stage->team_offset, stage->teams * stage->team_bytes, true};
    if (!owned)
        return !overlap(&teams, &(claim){IN_ARENA, offset, bytes, true});
    int64_t start = stage->team_offset + stage->task_count * (int64_t)sizeof(lt_cursor);
    return bytes == 0 || (offset >= start && offset + bytes <= stage->team_offset + stage->team_bytes);
}

static lt_status check_team_step(const lt_walk *walk, const lt_task *task, const lt_region *region) {
    checker *c = walk->context;
    const lt_stage *stage = walk->stage;
    const lt_sweep *sweep = &stage->sweeps[task->sweep];
    if (c->teams_stage != c->stage)
        LT_TRY(stake(c, task, &c->teams, IN_ARENA, stage->team_offset, stage->teams * stage->team_bytes));
    c->teams_stage = c->stage;
    if (!is_in_place(stage, lt_teams_own_buffer(stage, task), task->offset, task->bytes) ||
        !is_in_place(stage, lt_teams_own_carry(stage, task), task->carry_offset, lt_all_carries_bytes(stage, task)) ||
        !is_in_place(stage, true, sweep->scratch_offset, sweep->scratch_bytes))
        return fault(c, task, "gets in another team's way");
    if (task->action != LT_COMPUTE)
        return LT_OK;
    lt_region share;
    if (lt_task_is_whole(task) &&
        (!lt_tile_share(&task->node->domain, task->tile_axes, stage->tiles, walk->tile, &share) ||
         !lt_region_contains(&share, region)))
        return fault(c, task, "writes into another tile's share");
    if (lt_step_sums_in_part(task->node, &walk->cursors[task - stage->tasks].tile) &&
        !(lt_has_partial_sums(stage, task) && lt_kernel_of(task->node, &c->plan->machine)->join))
        return fault(c, task, "has a sum that the teams cannot join");
    for (int i = 0; i < task->node->input_count; i++) {
        const lt_task *input = &stage->tasks[task->inputs[i]];
        lt_region need;
        task->node->op->needs(task->node, region, i, &need);
        if (!lt_region_empty(&need) && !lt_teams_run(stage, input) && !lt_task_is_whole(input))
            return fault(c, task, "reads a ring of the prologue");
    }
    return LT_OK;
}

/* ---- Steps and runs ---- */

/* Once the stage has begun to overwrite a tensor, a load may read only what its own tile has yet to overwrite. */
static lt_status check_overwritten(const lt_walk *walk, const lt_task *load, const lt_region *region) {
    const checker *c = walk->context;
    const lt_stage *stage = walk->stage;
    for (int t = 0; t < stage->task_count; t++) {
        const lt_task *writer = &stage->tasks[t];
        const task_record *record = &c->stage_tasks[t];
        if (writer->overwrites != load->node)
            continue;
        lt_region share, lost = record->written;
        bool begun = record->tile_number == tile_number(walk, writer) && lost.rank >= 0;
        if (begun)
            lt_region_intersect(&lost, region);
        if (load->spill_offset != writer->offset || (begun && !lt_region_empty(&lost)) ||
            !lt_tile_share(&writer->node->domain, writer->tile_axes, stage->tiles, walk->tile, &share) ||
            !lt_region_contains(&share, region) || !lt_region_contains(&share, &walk->cursors[t].tile))
            return fault(c, load, "is read where its successor has overwritten it");
        return LT_OK;
    }
    return check_stored(c, load, IN_ARENA, load->spill_offset);
}

/* What a stage overwrites must be whole when the stage begins. */
static lt_status check_predecessors(const checker *c, const lt_stage *stage) {
    for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++)
        if (task->overwrites)
            LT_TRY(check_stored(c, &(lt_task){.node = task->overwrites}, IN_ARENA, task->offset));
    return LT_OK;
}

static lt_status check_step(lt_walk *walk, int t, const lt_region *region) {
    checker *c = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    if (task->action == LT_LOAD && task->home == LT_HOME_SPILL)
        LT_TRY(check_stored(c, task, IN_SPILL, task->spill_offset));
    else if (task->home == LT_HOME_OVERWRITTEN)
        LT_TRY(check_overwritten(walk, task, region));
    else if (task->action == LT_LOAD && !lt_node_source(task->node))
        return fault(c, task, "is loaded from nowhere");
    if (lt_teams_run(walk->stage, task))
        LT_TRY(check_team_step(walk, task, region));
    else if (walk->stage->teams > 1 && lt_walk_tile_number(walk) > 0)
        return fault(c, task, "is in the prologue, but has steps in a later tile");
    /* The step's own bytes are claimed first, so that an input which overlaps them is found overwritten. */
    LT_TRY(stake_buffer(walk, t));
    if (task->action == LT_COMPUTE) {
        c->tensors[task->node->id].algorithm = task->algorithm;
        LT_TRY(check_workspace(walk, t, region));
        LT_TRY(stake_buffer(walk, t));
        LT_TRY(check_inputs(walk, task, region));
    }
    return check_write(walk, t, region);
}

/* What is handed over must be whole, and no later stage may read the slot that it waits for. */
static lt_status check_handover(const checker *c, const lt_handover *handover) {
    const lt_plan *plan = c->plan;
    const lt_task *task = handover->task;
    bool spilled = task->home == LT_HOME_SPILL;
    LT_TRY(check_stored(c, task, spilled ? IN_SPILL : IN_ARENA, spilled ? task->spill_offset : task->offset));
    int after = LT_NO_SLOT;
    for (int i = 0; i < plan->graph.output_count; i++)
        if (plan->graph.outputs[i].node == task->node)
            after = plan->graph.outputs[i].port.after;
    for (int s = c->stage + 1; s < plan->stage_count; s++)
        for (int t = 0; t < plan->stages[s].task_count; t++)
            if (after == LT_NO_SLOT || plan->stages[s].tasks[t].slot == after)
                return fault(c, task, "is handed over too early");
    return LT_OK;
}

/* Forgets all that a run leaves behind, except what the plan keeps. */
static void begin_run(checker *c) {
    task_record *record = c->tasks;
    c->teams_stage = -1;
    for (int s = 0; s < c->plan->stage_count; s++)
        for (int t = 0; t < c->plan->stages[s].task_count; t++, record++) {
            const lt_task *task = &c->plan->stages[s].tasks[t];
            if (task->home == LT_HOME_KEPT)
                continue;
            record->tile_number = record->carry.bytes = 0;
            if (task->action == LT_COMPUTE)
                c->tensors[task->node->id].elements_done = 0;
        }
}

static lt_status check_run(checker *c, lt_cursor *cursors, bool warm) {
    const lt_plan *plan = c->plan;
    begin_run(c);
    c->stage_tasks = c->tasks;
    for (c->stage = 0; c->stage < plan->stage_count; c->stage++) {
        lt_walk walk = {
            .stage = &plan->stages[c->stage], .cursors = cursors, .warm = warm, .visit = check_step, .context = c};
        if (!plan->cursors &&
            plan->cursor_offset + walk.stage->task_count * (int64_t)sizeof(lt_cursor) > plan->arena_bytes)
            return fault(c, walk.stage->tasks, "has no room for its cursor");
        LT_TRY(check_predecessors(c, walk.stage));
        LT_TRY(lt_walk_stage(&walk));
        for (int h = 0; h < walk.stage->handover_count; h++)
            LT_TRY(check_handover(c, &walk.stage->handovers[h]));
        c->stage_tasks += walk.stage->task_count;
    }
    for (int i = 0; i < plan->graph.output_count; i++)
        if (!is_complete(c, plan->graph.outputs[i].node))
            return lt_fail(c->error, LT_ERROR_USAGE, "faulty plan: output %d is not written exactly once", i);
    return LT_OK;
}

/* A plan that keeps something runs differently the second time. */
static lt_status check_runs(checker *c, lt_cursor *cursors) {
    LT_TRY(check_run(c, cursors, false));
    return c->plan->kept_bytes > 0 ? check_run(c, cursors, true) : LT_OK;
}

lt_status lt_plan_check(const lt_plan *plan, lt_heap *heap, lt_error *error) {
    lt_zone work = {.heap = heap};
    checker c = {
        .plan = plan,
        .tensors = LT_NEW(&work, tensor_record, plan->graph.node_count),
        .tasks = LT_NEW(&work, task_record, plan->task_count),
        .claims = LT_NEW(&work, claim *, plan->graph.node_count + 2 * (int64_t)plan->task_count + 2),
        .error = error,
    };
    lt_cursor *cursors = LT_NEW(&work, lt_cursor, plan->task_count);
    lt_status status = c.tensors && c.tasks && c.claims && cursors ? check_runs(&c, cursors) : lt_out_of_memory(error);
    lt_zone_release(&work);
    return status;
}
