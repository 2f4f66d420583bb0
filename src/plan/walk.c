#include "plan/walk.h"

#define NO_TASK (-1)

int64_t lt_share_quantum(const lt_shape *domain, int axis, int64_t tiles) {
    int64_t length = domain->dims[axis] / tiles;
    if (axis == domain->rank - 1 && length >= 16)
        return 16;
    return axis > 0 && length >= 3 ? 4 : 1;
}

bool lt_tile_share(const lt_shape *domain, const int *tile_axes, const int64_t *tiles, const int64_t *tile,
                   lt_region *share) {
    *share = lt_region_whole(domain);
    for (int k = 0; k < LT_TILE_AXES; k++) {
        int axis = tile_axes[k];
        if (axis == LT_NO_AXIS) {
            if (tile[k] > 0)
                return false;
            continue;
        }
        int64_t quantum = lt_share_quantum(domain, axis, tiles[k]);
        int64_t units = lt_ceil_div(domain->dims[axis], quantum);
        share->lo[axis] = tile[k] * units / tiles[k] * quantum;
        share->hi[axis] = lt_min((tile[k] + 1) * units / tiles[k] * quantum, domain->dims[axis]);
        if (share->lo[axis] >= share->hi[axis])
            return false;
    }
    return true;
}

lt_region lt_output_region(const lt_node *node, const lt_region *region) {
    lt_region output = *region;
    for (int axis = 0; axis < region->rank; axis++)
        if (lt_node_sums(node, axis)) {
            output.lo[axis] = 0;
            output.hi[axis] = 1;
        }
    return output;
}

lt_region lt_domain_region(const lt_node *node, const lt_region *output) {
    lt_region region = *output;
    for (int axis = 0; axis < output->rank; axis++)
        if (lt_node_sums(node, axis))
            region.hi[axis] = node->domain.dims[axis];
    if (node->op->scan) {
        lt_scan scan = node->op->scan(node);
        if (scan.descends)
            region.hi[scan.axis] = node->domain.dims[scan.axis];
        else
            region.lo[scan.axis] = 0;
    }
    return region;
}

bool lt_step_completes(const lt_node *node, const lt_region *region) {
    for (int axis = 0; axis < region->rank; axis++)
        if (lt_node_sums(node, axis) && region->hi[axis] < node->domain.dims[axis])
            return false;
    return true;
}

bool lt_step_sums_in_part(const lt_node *node, const lt_region *region) {
    for (int axis = 0; axis < region->rank; axis++)
        if (lt_node_sums(node, axis) && region->hi[axis] - region->lo[axis] < node->domain.dims[axis])
            return true;
    return false;
}

bool lt_tiles_divide_sum(const lt_node *node, const int *tile_axes) {
    for (int k = 0; k < LT_TILE_AXES; k++)
        if (tile_axes[k] != LT_NO_AXIS && lt_node_sums(node, tile_axes[k]))
            return true;
    return false;
}

/* One element for each of a region's lines. */
static lt_region scan_lines(const lt_node *node, const lt_region *region) {
    lt_scan scan = node->op->scan(node);
    lt_region lines = *region;
    for (int axis = 0; axis < region->rank; axis++)
        if (axis == scan.axis || axis == scan.state_axis) {
            lines.lo[axis] = 0;
            lines.hi[axis] = 1;
        }
    return lines;
}

lt_region lt_carried_region(const lt_task *task, const lt_cursor *cursor) {
    if (task->node->op->scan)
        return scan_lines(task->node, &cursor->tile);
    return lt_tiles_divide_sum(task->node, task->tile_axes) ? lt_region_whole(&task->node->shape)
                                                            : lt_output_region(task->node, &cursor->tile);
}

bool lt_step_carries(const lt_task *task, const lt_cursor *cursor, const lt_region *region) {
    if (lt_node_scans(task->node, task->axis))
        return !lt_region_contains(region, &cursor->tile);
    return lt_step_sums_in_part(task->node, region);
}

int64_t lt_scan_bytes(const lt_node *node, const lt_region *region) {
    lt_region lines = scan_lines(node, region);
    lt_shape extent = lt_region_extent(&lines);
    return lt_shape_elements(&extent) * node->op->scan(node).state_bytes;
}

int64_t lt_carry_bytes(const lt_task *task, const lt_cursor *cursor) {
    if (task->node->op->scan)
        return lt_scan_bytes(task->node, &cursor->tile);
    lt_region carried = lt_carried_region(task, cursor);
    lt_shape extent = lt_region_extent(&carried);
    return lt_shape_elements(&extent) * task->node->op->carry_bytes;
}

bool lt_step_result(const lt_walk *walk, const lt_task *task, const lt_region *region, lt_region *result) {
    const lt_node *node = task->node;
    lt_region share = *region;
    if (!lt_step_completes(node, region) ||
        (!task->hoisted && !lt_tile_share(&node->domain, task->tile_axes, walk->stage->tiles, walk->tile, &share)))
        return false;
    lt_region_intersect(&share, region);
    *result = lt_output_region(node, &share);
    return !lt_region_empty(result);
}

static int64_t start_of(const lt_task *task, const lt_cursor *cursor) {
    return lt_task_span(task, &cursor->tile).start;
}

static int64_t end_of(const lt_task *task, const lt_cursor *cursor) {
    return lt_task_span(task, &cursor->tile).end;
}

static void ask_for(lt_cursor *cursor, const lt_region *region) {
    if (cursor->active)
        lt_region_include(&cursor->tile, region);
    else
        cursor->tile = *region;
    cursor->active = true;
}

/* Fixes a task's region in the current tile, once all its readers have asked for what they need. */
static void settle(const lt_walk *walk, const lt_task *task, lt_cursor *cursor, bool first_tile) {
    const lt_shape *domain = lt_task_domain(task);
    lt_region share;
    if (task->action == LT_USE || task->hoisted) {
        cursor->tile = lt_region_whole(domain);
        bool in_place = task->inherited || (walk->warm && task->home == LT_HOME_KEPT);
        cursor->active = task->action != LT_USE && first_tile && !in_place;
    } else if (task->action == LT_COMPUTE && task->home != LT_HOME_NONE &&
               lt_tile_share(domain, task->tile_axes, walk->stage->tiles, walk->tile, &share)) {
        if (task->node->op->scan)
            share = lt_domain_region(task->node, &share);
        ask_for(cursor, &share);
    }
    if (lt_shape_elements(&task->node->shape) == 0)
        cursor->active = false;
    cursor->head = cursor->active ? start_of(task, cursor) : end_of(task, cursor);
    cursor->base = start_of(task, cursor);
    cursor->next_input = 0;
}

void lt_walk_begin_tile(const lt_walk *walk) {
    const lt_stage *stage = walk->stage;
    bool first_tile = true;
    for (int k = 0; k < LT_TILE_AXES; k++)
        first_tile &= walk->tile[k] == 0;
    for (int t = 0; t < stage->task_count; t++)
        walk->cursors[t].active = false;
    for (int t = stage->task_count - 1; t >= 0; t--) {
        const lt_task *task = &stage->tasks[t];
        lt_cursor *cursor = &walk->cursors[t];
        settle(walk, task, cursor, first_tile);
        for (int i = 0; cursor->active && task->action == LT_COMPUTE && i < task->node->input_count; i++) {
            const lt_task *input = &stage->tasks[task->inputs[i]];
            if (input->action == LT_USE)
                continue;
            lt_region need;
            task->node->op->needs(task->node, &cursor->tile, i, &need);
            if (lt_region_empty(&need))
                continue;
            if (input->action == LT_COMPUTE)
                need = lt_domain_region(input->node, &need);
            ask_for(&walk->cursors[task->inputs[i]], &need);
        }
    }
}

static lt_region next_granule(const lt_task *task, const lt_cursor *cursor) {
    lt_region region = cursor->tile;
    if (task->axis != LT_NO_AXIS) {
        int64_t end = lt_min(cursor->head + task->granule, end_of(task, cursor));
        region.lo[task->axis] = task->descends ? -end : cursor->head;
        region.hi[task->axis] = task->descends ? -cursor->head : end;
    }
    return region;
}

/* Finds the next input that has not come far enough for a step over `region`, and sets its target. Returns NO_TASK
 * if all inputs are ready. */
static int lacking_input(const lt_walk *walk, int t, const lt_region *region) {
    const lt_task *task = &walk->stage->tasks[t];
    lt_cursor *cursor = &walk->cursors[t];
    while (task->action == LT_COMPUTE && cursor->next_input < task->node->input_count) {
        int i = cursor->next_input++;
        const lt_task *input = &walk->stage->tasks[task->inputs[i]];
        lt_cursor *source = &walk->cursors[task->inputs[i]];
        int64_t end = end_of(input, source);
        if (source->head >= end)
            continue;
        lt_region need;
        task->node->op->needs(task->node, region, i, &need);
        if (lt_region_empty(&need))
            continue;
        source->target = lt_task_accumulates(input) ? end : lt_task_span(input, &need).end;
        if (source->head < source->target)
            return task->inputs[i];
    }
    return NO_TASK;
}

/* Takes one step of a root. A task that lacks input pulls its producers, a granule at a time. */
static lt_status step_root(lt_walk *walk, int root) {
    walk->cursors[root].target = walk->cursors[root].head + 1;
    walk->cursors[root].puller = NO_TASK;
    for (int t = root; t != NO_TASK;) {
        const lt_task *task = &walk->stage->tasks[t];
        lt_cursor *cursor = &walk->cursors[t];
        if (cursor->head >= cursor->target) {
            t = cursor->puller;
            continue;
        }
        lt_region region = next_granule(task, cursor);
        int input = lacking_input(walk, t, &region);
        if (input != NO_TASK) {
            walk->cursors[input].puller = t;
            t = input;
            continue;
        }
        LT_TRY(walk->visit(walk, t, &region));
        cursor->head = lt_task_span(task, &region).end;
        cursor->next_input = 0;
    }
    return LT_OK;
}

/* The root with the smallest share of its work done, so that roots keep together and shared rings stay short. */
static int laggard(const lt_walk *walk, const lt_sweep *sweep) {
    int found = NO_TASK;
    double least = 1;
    for (int r = 0; r < sweep->root_count; r++) {
        const lt_task *task = &walk->stage->tasks[sweep->roots[r]];
        const lt_cursor *cursor = &walk->cursors[sweep->roots[r]];
        if (!cursor->active)
            continue;
        int64_t start = start_of(task, cursor);
        double done = (double)(cursor->head - start) / (double)(end_of(task, cursor) - start);
        if (done < least) {
            least = done;
            found = sweep->roots[r];
        }
    }
    return found;
}

lt_status lt_walk_sweep(lt_walk *walk, int sweep) {
    for (int root; (root = laggard(walk, &walk->stage->sweeps[sweep])) != NO_TASK;)
        LT_TRY(step_root(walk, root));
    return LT_OK;
}

/* Later sweeps read only the roots of this sweep, so only the roots' heads have to move. */
void lt_walk_skip_sweep(const lt_walk *walk, int sweep) {
    const lt_sweep *skipped = &walk->stage->sweeps[sweep];
    for (const int *root = skipped->roots; root < skipped->roots + skipped->root_count; root++)
        walk->cursors[*root].head = end_of(&walk->stage->tasks[*root], &walk->cursors[*root]);
}

bool lt_walk_next_tile(lt_walk *walk) {
    for (int k = LT_TILE_AXES - 1; k >= 0; k--) {
        if (++walk->tile[k] < walk->stage->tiles[k])
            return true;
        walk->tile[k] = 0;
    }
    return false;
}

int64_t lt_walk_tile_number(const lt_walk *walk) {
    int64_t number = 0;
    for (int k = 0; k < LT_TILE_AXES; k++)
        number = number * walk->stage->tiles[k] + walk->tile[k];
    return number;
}

void lt_walk_seek_tile(lt_walk *walk, int64_t number) {
    for (int k = LT_TILE_AXES - 1; k >= 0; k--) {
        walk->tile[k] = number % walk->stage->tiles[k];
        number /= walk->stage->tiles[k];
    }
}

lt_status lt_walk_stage(lt_walk *walk) {
    for (int k = 0; k < LT_TILE_AXES; k++)
        walk->tile[k] = 0;
    do {
        lt_walk_begin_tile(walk);
        for (int s = 0; s < walk->stage->sweep_count; s++)
            LT_TRY(lt_walk_sweep(walk, s));
    } while (lt_walk_next_tile(walk));
    return LT_OK;
}
