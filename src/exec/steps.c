#include "exec/steps.h"

#include <string.h>

const lt_storage *lt_given_storage(const lt_executor *e, const lt_task *task) {
    if (e->traffic)
        return &e->execution->spill;
    return task->slot == LT_NO_SLOT ? &lt_node_source(task->node)->storage : &e->execution->slots[task->slot];
}

lt_storage lt_spill_storage(const lt_executor *e, const lt_task *task) {
    lt_storage storage = e->execution->spill;
    if (storage.memory)
        storage.memory = (char *)storage.memory + task->spill_offset;
    else
        storage.offset += task->spill_offset;
    return storage;
}

static bool has_ring(const lt_task *task) {
    return !lt_task_is_whole(task) && task->axis != LT_NO_AXIS && !lt_task_accumulates(task);
}

/* Kernels need the last axis dense, so a ring along it slides instead of wrapping. */
static bool slides(const lt_task *task) {
    return has_ring(task) && task->axis == task->held.rank - 1;
}

static char *buffer_of(const lt_executor *e, const lt_task *task) {
    return lt_in_arena(e, task->offset + (lt_task_is_whole(task) ? 0 : e->team_shift));
}

/* A view of a task's buffer that is valid on `region`. */
static lt_view view_of(const lt_executor *e, const lt_task *task, const lt_cursor *cursor, const lt_region *region) {
    void *data = task->home == LT_HOME_BORROWED ? lt_given_storage(e, task)->memory : buffer_of(e, task);
    lt_region held = lt_region_whole(&task->held);
    lt_view view = lt_view_dense(data, &held, task->element_bytes);
    if (lt_task_is_whole(task) || lt_region_empty(region))
        return view;
    lt_region tile = lt_output_region(task->node, &cursor->tile);
    memcpy(view.origin, tile.lo, sizeof view.origin);
    if (slides(task)) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only a whole task comes without a cursor */
        view.origin[task->axis] = cursor->base;
    } else if (has_ring(task)) {
        int64_t depth = task->held.dims[task->axis];
        int64_t *origin = &view.origin[task->axis];
        *origin += (region->lo[task->axis] - *origin) / depth * depth;
        view.ring_axis = region->hi[task->axis] > *origin + depth ? task->axis : -1;
        view.ring_depth = depth;
    }
    return view;
}

/* Moves the slices that readers still need to the start of a sliding ring. No reader runs before the task has reached
 * its target, so this makes room for all the steps up to the target at once. */
static void slide_to_fit(const lt_executor *e, const lt_task *task, lt_cursor *cursor, int64_t end) {
    int64_t depth = task->held.dims[task->axis];
    end = lt_clamp(cursor->target, end, cursor->head + depth);
    int64_t shift = end - depth - cursor->base;
    if (shift <= 0)
        return;
    cursor->base += shift;
    int64_t kept_bytes = (cursor->head - cursor->base) * task->element_bytes;
    int64_t rows = lt_shape_elements(&task->held) / depth;
    if (kept_bytes > 0 && e->traffic)
        lt_add_traffic(e->traffic, (lt_traffic){.moved_bytes = 2 * (double)(rows * kept_bytes), .launches = 1});
    else if (kept_bytes > 0)
        e->arena_space->slide(e->arena_space, buffer_of(e, task), rows, depth * task->element_bytes,
                              shift * task->element_bytes, kept_bytes);
}

static lt_status start_copy(lt_executor *e, lt_direction direction, const lt_task *task, const lt_storage *storage,
                            const lt_region *region, const lt_view *view) {
    if (e->traffic) {
        lt_shape extent = lt_region_extent(region);
        e->traffic->link_bytes += (double)(lt_shape_elements(&extent) * task->element_bytes);
        return LT_OK;
    }
    lt_transfer transfer = {storage, &task->node->shape, (int)task->element_bytes, region, view, e->execution->threads};
    return lt_copy_start(direction == LT_TO_ARENA ? &e->load : &e->save, e->arena_space, direction, &transfer,
                         e->error);
}

static lt_status load(const lt_walk *walk, int t, const lt_region *region) {
    lt_executor *e = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    lt_storage storage = task->home == LT_HOME_OVERWRITTEN ? (lt_storage){.memory = lt_in_arena(e, task->spill_offset)}
                         : task->home == LT_HOME_SPILL     ? lt_spill_storage(e, task)
                                                           : *lt_given_storage(e, task);
    lt_view view = view_of(e, task, &walk->cursors[t], region);
    e->load.after = walk->cursors[t].mark;
    return start_copy(e, LT_TO_ARENA, task, &storage, region, &view);
}

/* Copies what a step has computed to the task's slot and to the spill space, if the tensor belongs there. Only later
 * stages read either place, so the copy may go on behind the next steps. */
static lt_status save(const lt_walk *walk, const lt_task *task, const lt_call *call) {
    lt_executor *e = walk->context;
    bool to_slot = task->slot != LT_NO_SLOT && task->home != LT_HOME_BORROWED;
    lt_region result;
    if ((!to_slot && task->home != LT_HOME_SPILL) || !lt_step_result(walk, task, &call->region, &result))
        return LT_OK;
    e->saver = task;
    e->must_settle = true; /* Part of a save may be left to the host, and a later stage may load it. */
    if (to_slot)
        LT_TRY(start_copy(e, LT_FROM_ARENA, task, lt_given_storage(e, task), &result, &call->output));
    lt_storage spill = lt_spill_storage(e, task);
    return task->home == LT_HOME_SPILL ? start_copy(e, LT_FROM_ARENA, task, &spill, &result, &call->output) : LT_OK;
}

/* A task's next step writes into its buffer again, and another sweep may have been given the same memory. */
static bool may_overwrite(const lt_task *task, const lt_task *saver) {
    return saver && (task == saver || task->sweep != saver->sweep);
}

static lt_status report_overflow(const lt_executor *e, const lt_node *node) {
    e->execution->gradient_overflowed = node->backward && !node->constant;
    return lt_fail(e->error, LT_ERROR_DATA,
                   "%s overflows float16, whose largest number is 65504; the precisions bf16 and fp32 have more range",
                   node->constant   ? "a weight"
                   : node->backward ? "a gradient"
                                    : "a value");
}

static lt_status count_call(const lt_call *call, lt_traffic *traffic) {
    const lt_kernel *kernel = lt_kernel_of(call->node, call->machine);
    lt_cost cost = {0};
    if (kernel->count)
        kernel->count(call, &cost);
    else
        lt_region_cost(call->node, call->machine, &call->region, call->algorithm, &cost);
    lt_add_traffic(traffic, (lt_traffic){cost.moved_bytes, cost.link_bytes, cost.launches});
    return LT_OK;
}

static char *carry_of(const lt_walk *walk, int t, const lt_region *region) {
    const lt_executor *e = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    if (lt_has_partial_sums(walk->stage, task))
        return lt_in_arena(e, task->carry_offset + lt_walk_tile_number(walk) * task->carry_bytes);
    return lt_step_carries(task, &walk->cursors[t], region) ? lt_in_arena(e, task->carry_offset + e->team_shift) : NULL;
}

static lt_status compute(const lt_walk *walk, int t, const lt_region *region) {
    const lt_executor *e = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    const lt_node *node = task->node;
    const lt_sweep *sweep = &walk->stage->sweeps[task->sweep];
    lt_view inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) {
        lt_region need;
        node->op->needs(node, region, i, &need);
        inputs[i] = view_of(e, &walk->stage->tasks[task->inputs[i]], &walk->cursors[task->inputs[i]], &need);
    }
    lt_region output = lt_output_region(node, region);
    atomic_bool overflowed = false;
    lt_call call = {
        .node = node,
        .machine = e->machine,
        .algorithm = task->algorithm,
        .region = *region,
        .inputs = inputs,
        .output = view_of(e, task, &walk->cursors[t], &output),
        .scratch = lt_in_arena(e, sweep->scratch_offset + e->team_shift),
        .scratch_bytes = task->scratch_bytes,
        .threads = e->execution->threads,
        .carry = carry_of(walk, t, region),
        .partial = lt_has_partial_sums(walk->stage, task),
        .carried = lt_carried_region(task, &walk->cursors[t]),
        .overflowed = node->precision == LT_F16 || node->backward ? &overflowed : NULL,
    };
    lt_status status =
        e->traffic ? count_call(&call, e->traffic) : lt_kernel_of(node, call.machine)->run(&call, e->error);
    if (status == LT_OK && atomic_load(&overflowed))
        status = report_overflow(e, node);
    if (status != LT_OK) {
        e->execution->failed_node = node;
        return status;
    }
    return save(walk, task, &call);
}

void lt_join_partial_sums(const lt_walk *walk, int t) {
    const lt_executor *e = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    lt_region whole = lt_region_whole(&task->node->shape);
    lt_call call = {.node = task->node,
                    .machine = e->machine,
                    .output = view_of(e, task, NULL, &whole),
                    .carry = lt_in_arena(e, task->carry_offset),
                    .carried = whole};
    lt_kernel_of(task->node, e->machine)->join(&call, lt_tile_count(walk->stage->tiles));
}

lt_status lt_report_progress(const lt_executor *e) {
    const lt_execution *execution = e->execution;
    double done = e->seconds_done < e->plan->seconds ? e->seconds_done / e->plan->seconds : 1;
    if (!execution->progress || execution->progress(execution->user, done))
        return LT_OK;
    return lt_fail(e->error, LT_ERROR_CANCELLED, "the run was cancelled");
}

/* ---- Devices ---- */

/* A load must not overtake the kernels that use its ring: those of earlier sweeps, which may have had the same memory,
 * its readers, and a slide. It overlaps all other kernels. */
static void mark_before_step(const lt_walk *walk, int t, const lt_region *region) {
    lt_executor *e = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    lt_cursor *cursor = &walk->cursors[t];
    if (task->sweep != e->sweep || memcmp(walk->tile, e->tile, sizeof e->tile) != 0) {
        e->sweep = task->sweep;
        memcpy(e->tile, walk->tile, sizeof e->tile);
        e->sweep_mark = e->device->mark(e->device);
    }
    if (task->action != LT_LOAD)
        return;
    bool first = lt_task_span(task, region).start == lt_task_span(task, &cursor->tile).start;
    if (first || slides(task))
        cursor->mark = first ? e->sweep_mark : e->device->mark(e->device);
}

static void mark_after_step(const lt_walk *walk, const lt_task *task) {
    const lt_executor *e = walk->context;
    for (int i = 0; task->action == LT_COMPUTE && i < task->node->input_count; i++) {
        const lt_task *input = &walk->stage->tasks[task->inputs[i]];
        if (input->action == LT_LOAD && has_ring(input))
            walk->cursors[task->inputs[i]].mark = e->device->mark(e->device);
    }
}

/* A kernel's fault is older than any failure that the host has met since, and may be its cause. */
lt_status lt_settle(const lt_executor *e, lt_status status) {
    lt_fault fault = {0};
    lt_error error;
    lt_status settled = e->device->settle(e->device, &e->plan->graph, &fault, &error);
    if (fault.node)
        e->execution->failed_node = fault.node;
    if (fault.node && fault.overflowed)
        return report_overflow(e, fault.node);
    if (settled == LT_OK || (status != LT_OK && !fault.node))
        return status;
    return lt_fail(e->error, settled, "%s", error.message);
}

/* ---- Steps ---- */

lt_status lt_take_step(lt_walk *walk, int t, const lt_region *region) {
    lt_executor *e = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    double *task_seconds = e->execution->task_seconds;
    double start = task_seconds ? lt_now() : 0;
    LT_TRY(lt_copy_wait(&e->load, e->error));
    if (may_overwrite(task, e->saver))
        LT_TRY(lt_copy_wait(&e->save, e->error));
    if (slides(task))
        slide_to_fit(e, task, &walk->cursors[t], region->hi[task->axis]);
    if (e->device)
        mark_before_step(walk, t, region);
    LT_TRY(task->action == LT_LOAD ? load(walk, t, region) : compute(walk, t, region));
    if (e->device)
        mark_after_step(walk, task);
    if (e->device && task_seconds)
        LT_TRY(lt_settle(e, LT_OK));
    if (task_seconds)
        task_seconds[e->first_task + t] += lt_now() - start;
    return LT_OK;
}

lt_status lt_take_reported_step(lt_walk *walk, int t, const lt_region *region) {
    lt_executor *e = walk->context;
    const lt_task *task = &walk->stage->tasks[t];
    LT_TRY(lt_take_step(walk, t, region));
    e->seconds_done += task->seconds / (double)task->steps;
    return lt_report_progress(e);
}

lt_status lt_finish_copies(lt_executor *e, lt_status status) {
    lt_copy *copies[] = {&e->load, &e->save};
    for (int i = 0; i < LT_COUNT(copies); i++) {
        lt_status copied = lt_copy_wait(copies[i], status == LT_OK ? e->error : NULL);
        status = status == LT_OK ? copied : status;
    }
    return status;
}
