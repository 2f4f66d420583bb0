/* The rule that turns a stage into steps. Steps are never listed, since there may be millions: the executor, the dry
 * run that sizes the rings, and the checker all derive them here, from the primitives' `needs`. */
#ifndef LT_PLAN_WALK_H
#define LT_PLAN_WALK_H

#include "plan/plan.h"

/* Where one task stands in the current tile. */
typedef struct lt_cursor {
    lt_region tile; /* the part of its domain that this tile covers */
    int64_t head;   /* along its axis, everything before this is done */
    int64_t base;   /* for the visitor's own use; starts each tile at `head` */
    int64_t target; /* how far the task that pulls it needs it */
    int puller;     /* that task */
    int next_input; /* the inputs before this one are ready for its next step */
    bool active;    /* it has steps in this tile */
} lt_cursor;

typedef struct lt_walk lt_walk;

/* Called for each step, when its inputs are ready and before the task's head moves. */
typedef lt_status (*lt_visitor)(lt_walk *walk, int task, const lt_region *region);

struct lt_walk {
    const lt_stage *stage;
    lt_cursor *cursors; /* room for one for each task */
    bool warm;          /* the kept tensors are in place */
    lt_visitor visit;
    void *context;
    int64_t tile[LT_TILE_AXES]; /* the current one */
};

lt_status lt_walk_stage(lt_walk *walk);

/* The same a tile at a time. Start with `tile` all zeros; lt_walk_next_tile returns to that, and is then false. */
void lt_walk_begin_tile(const lt_walk *walk); /* sets the cursors */
lt_status lt_walk_sweep(lt_walk *walk, int sweep);
void lt_walk_skip_sweep(const lt_walk *walk, int sweep); /* as if it had been walked */
bool lt_walk_next_tile(lt_walk *walk);

/* The part of a domain that one tile is responsible for; the parts do not overlap. False if it has none. */
bool lt_tile_share(const lt_shape *domain, const int *tile_axes, const int64_t *tiles, const int64_t *tile,
                   lt_region *share);

/* The length that shares along an axis are a multiple of, so that they suit the kernels' blocks. */
int64_t lt_share_quantum(const lt_shape *domain, int axis, int64_t tiles);

/* What a task's regions are taken from. */
static inline const lt_shape *lt_task_domain(const lt_task *task) {
    return task->action == LT_COMPUTE ? &task->node->domain : &task->node->shape;
}

/* True if the task's buffer is the tensor's home. */
static inline bool lt_task_is_stored(const lt_task *task) {
    return task->home == LT_HOME_ARENA || task->home == LT_HOME_KEPT || task->home == LT_HOME_BORROWED;
}

/* True if the task's buffer is its whole tensor for the whole stage, and not a part of one tile's. */
static inline bool lt_task_is_whole(const lt_task *task) {
    return lt_task_is_stored(task) || task->hoisted || task->gathers;
}

/* The sweep from which its buffer is in use. */
static inline int lt_task_first_sweep(const lt_task *task) {
    return lt_task_is_whole(task) ? 0 : task->sweep;
}

/* True if the steps along its axis add to the same elements. */
static inline bool lt_task_accumulates(const lt_task *task) {
    return task->action == LT_COMPUTE && task->axis != LT_NO_AXIS && lt_node_sums(task->node, task->axis);
}

/* The elements of a node's output that a region of its domain goes into, and the converse. */
lt_region lt_output_region(const lt_node *node, const lt_region *region);
lt_region lt_domain_region(const lt_node *node, const lt_region *output);

/* True if a step over `region` gives its elements their final values. */
bool lt_step_completes(const lt_node *node, const lt_region *region);

/* True if it covers only some of the terms, and so needs a carry. */
bool lt_step_sums_in_part(const lt_node *node, const lt_region *region);

/* The elements that a step completes and that the current tile is responsible for. False if there are none. */
bool lt_step_result(const lt_walk *walk, const lt_task *task, const lt_region *region, lt_region *result);

#endif
