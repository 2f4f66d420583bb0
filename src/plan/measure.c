/* Most tiles of a stage are alike. Of the tiles in which a sweep takes the same steps only one is walked, so the time
 * of the dry run grows with an image's side and not with its area. */
#include "plan/measure.h"

#include <string.h>

#include "base/hash.h"
#include "plan/teams.h"

#define MOST_KINDS 128

/* A set of tiles in which one sweep takes the same steps. */
typedef struct sweep_kind {
    uint64_t signature;
    int sweep;
    int64_t count, example[LT_TILE_AXES];
    struct sweep_kind *children[2]; /* The kinds of one sweep form a binary search tree. */
    struct sweep_kind *next;
} sweep_kind;

typedef struct measurer {
    lt_stage *stage;
    const lt_machine *machine;
    struct last_step {
        lt_shape extent;
        lt_cost cost;
    } * last_steps;  /* For each task, since most steps cost the same as the one before. */
    int64_t repeats; /* The number of tiles that the current tile stands for. */
    struct sweep_record {
        uint64_t signature; /* The hash of the sweep in the current tile. */
        sweep_kind *kinds;
        int kind_count;
    } * sweeps;
    sweep_kind start, *latest; /* All kinds are also listed after `start`, in the order in which they were found. */
    lt_zone *work;
    lt_error *error;
} measurer;

/* Grows a task's buffer so that it spans the positions from `oldest` to `head` along the ring's axis, and the whole
 * tile along the other axes. */
static void hold(lt_task *task, const lt_cursor *cursor, int64_t oldest, int64_t head) {
    for (int axis = 0; axis < task->held.rank; axis++) {
        int64_t length = axis == task->axis ? head - oldest : cursor->tile.hi[axis] - cursor->tile.lo[axis];
        length = lt_max(length, 1); /* A sum of no terms still has a result. */
        task->held.dims[axis] = lt_max(task->held.dims[axis], lt_min(length, task->node->shape.dims[axis]));
    }
}

/* Steps of equal extent cost the same, unless their kernel says that the place matters too. */
static bool has_region_cost(const measurer *m, const lt_task *task) {
    return task->action == LT_COMPUTE && lt_kernel_of(task->node, m->machine)->region_cost;
}

static void add_cost(const measurer *m, int t, const lt_region *region) {
    lt_task *task = &m->stage->tasks[t];
    const lt_node *node = task->node;
    struct last_step *last = &m->last_steps[t];
    lt_shape extent = lt_region_extent(region);
    if (task->steps == 0 || has_region_cost(m, task) || !lt_shape_equal(&extent, &last->extent)) {
        *last = (struct last_step){.extent = extent};
        lt_machine machine = lt_task_machine(m->machine, m->stage, task);
        lt_region_cost(node, &machine, region, task->algorithm, &last->cost);
    }
    task->multiply_adds += last->cost.multiply_adds * (double)m->repeats;
    task->scratch_bytes = lt_max(task->scratch_bytes, last->cost.scratch_bytes);
    if (node->op->packs)
        task->element_bytes = last->cost.element_bytes;
}

static bool loads_overwritten(const lt_walk *walk, const lt_task *task, int t) {
    return walk->stage->tasks[t].node == task->overwrites && walk->cursors[t].active;
}

/* A task may overwrite an input only if, in every tile, both keep to the task's share. */
static void check_overwriting_tile(const lt_walk *walk) {
    const lt_stage *stage = walk->stage;
    for (lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        lt_region share;
        bool has_share =
            task->overwrites && lt_tile_share(&task->node->domain, task->tile_axes, stage->tiles, walk->tile, &share);
        for (int t = 0; task->overwrites && t < stage->task_count; t++)
            if ((loads_overwritten(walk, task, t) || (task == &stage->tasks[t] && walk->cursors[t].active)) &&
                !(has_share && lt_region_contains(&share, &walk->cursors[t].tile)))
                task->overwrites = NULL;
    }
}

static void check_overwriting_tiles(lt_walk *walk) {
    bool overwrites = false;
    for (int t = 0; t < walk->stage->task_count; t++)
        overwrites |= walk->stage->tasks[t].overwrites != NULL;
    for (bool more = overwrites; more; more = lt_walk_next_tile(walk)) {
        lt_walk_begin_tile(walk);
        check_overwriting_tile(walk);
    }
}

/* Every load of the input must also be past the slices that a step writes. */
static void check_overwriting_step(const lt_walk *walk, lt_task *task, int64_t end) {
    for (int t = 0; task->overwrites && t < walk->stage->task_count; t++) {
        const lt_task *load = &walk->stage->tasks[t];
        const lt_cursor *cursor = &walk->cursors[t];
        if (!loads_overwritten(walk, task, t) || load->sweep < task->sweep)
            continue;
        if (load->sweep > task->sweep || load->axis != task->axis || load->descends ||
            cursor->head < lt_min(end, lt_task_span(load, &cursor->tile).end))
            task->overwrites = NULL;
    }
}

static lt_status measure_step(lt_walk *walk, int t, const lt_region *region) {
    const measurer *m = walk->context;
    lt_task *task = &m->stage->tasks[t];
    lt_task_positions span = lt_task_span(task, region);
    hold(task, &walk->cursors[t], span.start, span.end);
    check_overwriting_step(walk, task, span.end);
    if (task->action == LT_COMPUTE)
        add_cost(m, t, region);
    if (task->action == LT_COMPUTE && lt_step_carries(task, &walk->cursors[t], region))
        task->carry_bytes = lt_max(task->carry_bytes, lt_carry_bytes(task, &walk->cursors[t]));
    task->steps += m->repeats;
    for (int i = 0; task->action == LT_COMPUTE && i < task->node->input_count; i++) {
        lt_task *input = &m->stage->tasks[task->inputs[i]];
        if (input->axis == LT_NO_AXIS || lt_task_is_whole(input))
            continue;
        const lt_cursor *cursor = &walk->cursors[task->inputs[i]];
        lt_region need;
        task->node->op->needs(task->node, region, i, &need);
        if (!lt_region_empty(&need))
            hold(input, cursor, lt_task_span(input, &need).start, cursor->head);
    }
    return LT_OK;
}

/* Steps depend on where a region lies along its stream axis, and only on its lengths along the others. */
static uint64_t mix_region(uint64_t hash, const lt_region *region, int stream_axis) {
    for (int axis = 0; axis < region->rank; axis++)
        hash = lt_hash_with(hash, (uint64_t)(region->hi[axis] - region->lo[axis]));
    return stream_axis == LT_NO_AXIS ? hash : lt_hash_with(hash, (uint64_t)region->lo[stream_axis]);
}

/* An input from an earlier sweep is complete, so only how far back it is needed matters. */
static uint64_t mix_need(uint64_t hash, const lt_walk *walk, const lt_task *task, int i, const lt_region *need) {
    const lt_task *input = &walk->stage->tasks[task->inputs[i]];
    if (input->sweep == task->sweep || input->axis == LT_NO_AXIS)
        return mix_region(hash, need, input->axis);
    int64_t depth = lt_task_span(input, &walk->cursors[task->inputs[i]].tile).end - lt_task_span(input, need).start;
    return lt_hash_with(mix_region(hash, need, LT_NO_AXIS), lt_task_is_whole(input) ? 0 : (uint64_t)depth);
}

/* For each sweep, a hash of what its tasks cover in the current tile, and of what they need of each input. */
static void find_signatures(const lt_walk *walk, const measurer *m) {
    for (int s = 0; s < walk->stage->sweep_count; s++)
        m->sweeps[s].signature = 0;
    for (int t = 0; t < walk->stage->task_count; t++) {
        const lt_task *task = &walk->stage->tasks[t];
        const lt_cursor *cursor = &walk->cursors[t];
        if (!cursor->active)
            continue;
        uint64_t *hash = &m->sweeps[task->sweep].signature;
        *hash = mix_region(lt_hash_with(*hash, (uint64_t)t + 1), &cursor->tile, task->axis);
        for (int i = 0; task->action == LT_COMPUTE && i < task->node->input_count; i++) {
            lt_region need;
            task->node->op->needs(task->node, &cursor->tile, i, &need);
            *hash = mix_need(*hash, walk, task, i, &need);
        }
    }
}

/* Counts the current tile towards the sweep's kind, which is walked once later. A sweep that has too many kinds is
 * walked at once. */
static lt_status count_sweep(lt_walk *walk, measurer *m, int s) {
    struct sweep_record *record = &m->sweeps[s];
    sweep_kind **place = &record->kinds, *kind;
    while ((kind = *place) && kind->signature != record->signature)
        place = &kind->children[record->signature > kind->signature];
    if (!kind && record->kind_count == MOST_KINDS)
        return lt_walk_sweep(walk, s);
    if (!kind) {
        if (!(kind = LT_NEW(m->work, sweep_kind, 1)))
            return lt_out_of_memory(m->error);
        *kind = (sweep_kind){.signature = record->signature, .sweep = s};
        memcpy(kind->example, walk->tile, sizeof walk->tile);
        *place = m->latest->next = kind;
        m->latest = kind;
        record->kind_count++;
    }
    kind->count++;
    lt_walk_skip_sweep(walk, s);
    return LT_OK;
}

/* Walks one example of each kind. Kinds whose example is the same tile follow each other, in the order of their
 * sweeps. */
static lt_status walk_kinds(lt_walk *walk, measurer *m, const sweep_kind *kind) {
    while (kind) {
        memcpy(walk->tile, kind->example, sizeof walk->tile);
        lt_walk_begin_tile(walk);
        for (int s = 0; kind && memcmp(walk->tile, kind->example, sizeof walk->tile) == 0; kind = kind->next) {
            for (; s < kind->sweep; s++)
                lt_walk_skip_sweep(walk, s);
            m->repeats = kind->count;
            LT_TRY(lt_walk_sweep(walk, s++));
        }
    }
    return LT_OK;
}

static lt_status measure_tiles(lt_walk *walk, measurer *m) {
    check_overwriting_tiles(walk);
    bool costs_differ = false;
    for (int t = 0; t < m->stage->task_count; t++)
        costs_differ |= has_region_cost(m, &m->stage->tasks[t]);
    if (costs_differ || lt_tile_count(m->stage->tiles) == 1)
        return lt_walk_stage(walk);
    m->sweeps = LT_NEW(m->work, struct sweep_record, m->stage->sweep_count);
    if (!m->sweeps)
        return lt_out_of_memory(m->error);
    m->latest = &m->start;
    do {
        lt_walk_begin_tile(walk);
        find_signatures(walk, m);
        for (int s = 0; s < m->stage->sweep_count; s++)
            LT_TRY(count_sweep(walk, m, s));
    } while (lt_walk_next_tile(walk));
    return walk_kinds(walk, m, m->start.next);
}

lt_status lt_stage_measure(lt_stage *stage, const lt_machine *machine, lt_heap *heap, lt_error *error) {
    for (int t = 0; t < stage->task_count; t++) {
        lt_task *task = &stage->tasks[t];
        task->held = lt_task_is_whole(task) ? task->node->shape : (lt_shape){.rank = task->node->shape.rank};
        task->element_bytes = lt_dtype_bytes(task->node->dtype);
    }
    lt_zone work = {.heap = heap};
    measurer m = {stage, machine, LT_NEW(&work, struct last_step, stage->task_count), 1, .work = &work, .error = error};
    lt_walk walk = {
        .stage = stage, .cursors = LT_NEW(&work, lt_cursor, stage->task_count), .visit = measure_step, .context = &m};
    lt_status status = m.last_steps && walk.cursors ? measure_tiles(&walk, &m) : lt_out_of_memory(error);
    lt_zone_release(&work);

    for (int t = 0; t < stage->task_count; t++) {
        lt_task *task = &stage->tasks[t];
        lt_sweep *sweep = &stage->sweeps[task->sweep];
        task->bytes = task->home == LT_HOME_BORROWED ? 0 : lt_shape_elements(&task->held) * task->element_bytes;
        sweep->scratch_bytes = lt_max(sweep->scratch_bytes, task->scratch_bytes);
    }
    return status;
}
