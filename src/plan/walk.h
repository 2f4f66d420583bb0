/* The walk turns a stage into steps. Steps are never listed, since there may be millions. The executor, the dry run
 * and the checker all derive them here, from the primitives' `needs`, and so they cannot disagree. */
#ifndef LT_PLAN_WALK_H
#define LT_PLAN_WALK_H

#include "plan/plan.h"

/* Where one task stands in the current tile. Its heads and targets are positions: see lt_task_span. */
typedef struct lt_cursor {
    lt_region tile; /* The part of the task's domain that this tile covers. */
    int64_t head;   /* Every slice before this one, along the task's axis, is done. */
    int64_t base;   /* For the visitor's own use. It starts each tile equal to `head`. */
    int64_t target; /* The head that the puller is waiting for. */
    int puller;     /* The reader that is pulling this task. */
    int next_input; /* The inputs before this one are ready for the task's next step. */
    int mark;       /* For the visitor's own use too. */
    bool active;    /* True if the task has any step in this tile. */
} lt_cursor;

typedef struct lt_walk lt_walk;

/* Called for each step, when its inputs are ready and before the task's head moves. */
typedef lt_status (*lt_visitor)(lt_walk *walk, int task, const lt_region *region);

struct lt_walk {
    const lt_stage *stage;
    lt_cursor *cursors; /* Room for one cursor for each task. */
    bool warm;          /* True if the kept tensors are in place, so that their tasks are skipped. */
    lt_visitor visit;
    void *context;
    int64_t tile[LT_TILE_AXES]; /* The index of the current tile. */
};

lt_status lt_walk_stage(lt_walk *walk);

/* These do what lt_walk_stage does, in pieces. Start with `tile` all zeros. lt_walk_begin_tile sets the cursors for
 * the current tile. lt_walk_skip_sweep leaves them as if the sweep had been walked. After the last tile,
 * lt_walk_next_tile returns false and sets `tile` to zeros again. */
void lt_walk_begin_tile(const lt_walk *walk);
lt_status lt_walk_sweep(lt_walk *walk, int sweep);
void lt_walk_skip_sweep(const lt_walk *walk, int sweep);
bool lt_walk_next_tile(lt_walk *walk);

/* Tiles are numbered from 0, in the order in which lt_walk_next_tile goes through them. */
int64_t lt_walk_tile_number(const lt_walk *walk);
void lt_walk_seek_tile(lt_walk *walk, int64_t number);

/* Sets `share` to the part of a domain that one tile is responsible for. Shares do not overlap, although the regions
 * that tiles compute may. Returns false if the tile has no share. */
bool lt_tile_share(const lt_shape *domain, const int *tile_axes, const int64_t *tiles, const int64_t *tile,
                   lt_region *share);

/* The shares along an axis are multiples of this length, so that they suit the blocks that kernels work in. */
int64_t lt_share_quantum(const lt_shape *domain, int axis, int64_t tiles);

/* The shape that a task's regions are taken from. */
static inline const lt_shape *lt_task_domain(const lt_task *task) {
    return task->action == LT_COMPUTE ? &task->node->domain : &task->node->shape;
}

/* The positions that a region covers along a task's axis. Positions grow as the task advances: they are the indices, or
 * for a task that descends, the indices negated. A task without an axis has the one position 0. */
typedef struct lt_task_positions {
    int64_t start, end;
} lt_task_positions;

static inline lt_task_positions lt_task_span(const lt_task *task, const lt_region *region) {
    if (task->axis == LT_NO_AXIS)
        return (lt_task_positions){0, 1};
    int64_t lo = region->lo[task->axis], hi = region->hi[task->axis];
    return task->descends ? (lt_task_positions){-hi, -lo} : (lt_task_positions){lo, hi};
}

/* True if the task's buffer is the tensor's home. */
static inline bool lt_task_is_stored(const lt_task *task) {
    return task->home == LT_HOME_ARENA || task->home == LT_HOME_KEPT || task->home == LT_HOME_BORROWED;
}

/* True if the task's buffer is its whole tensor for the whole stage, and not a part of one tile's. */
static inline bool lt_task_is_whole(const lt_task *task) {
    return lt_task_is_stored(task) || task->hoisted || task->gathers;
}

/* The first sweep in which the task's buffer is in use. */
static inline int lt_task_first_sweep(const lt_task *task) {
    return lt_task_is_whole(task) ? 0 : task->sweep;
}

/* True if the task steps along a summed axis, so that its steps add to the same elements. */
static inline bool lt_task_accumulates(const lt_task *task) {
    return task->action == LT_COMPUTE && task->axis != LT_NO_AXIS && lt_node_sums(task->node, task->axis);
}

/* The elements of a node's output that a region of its domain contributes to; and the region of the domain that
 * completes these elements of the output, which for a scan reaches back to its start. */
lt_region lt_output_region(const lt_node *node, const lt_region *region);
lt_region lt_domain_region(const lt_node *node, const lt_region *output);

/* True if a step over `region` gives its elements their final values. */
bool lt_step_completes(const lt_node *node, const lt_region *region);

/* True if these tile axes divide a sum of the node, whose partial results must then outlast each tile. */
bool lt_tiles_divide_sum(const lt_node *node, const int *tile_axes);

/* The elements of the output that a task's carry holds in the current tile, and the size of that carry. A scan's
 * carry has one element for each line. */
lt_region lt_carried_region(const lt_task *task, const lt_cursor *cursor);
int64_t lt_carry_bytes(const lt_task *task, const lt_cursor *cursor);

/* True if a step over `region` covers only some of the terms of its sums, and so needs a carry. */
bool lt_step_sums_in_part(const lt_node *node, const lt_region *region);

/* True if a step over `region` needs the carry, for a sum or for a scan. */
bool lt_step_carries(const lt_task *task, const lt_cursor *cursor, const lt_region *region);

/* The size of a scan's carry, for all the lines of a region. */
int64_t lt_scan_bytes(const lt_node *node, const lt_region *region);

/* The elements that a step completes and that the current tile is responsible for. False if there are none. */
bool lt_step_result(const lt_walk *walk, const lt_task *task, const lt_region *region, lt_region *result);

#endif
