/* A plan: plain data that says what runs when, and where every byte lies.
 *
 * Stages run in order. A stage runs once for each of its tiles, and within a tile its sweeps run in order. In a sweep
 * the roots advance together, a granule at a time, and pull the other tasks as far as they need them. */
#ifndef LT_PLAN_PLAN_H
#define LT_PLAN_PLAN_H

#include "graph/backend.h"

#define LT_TILE_AXES 3
#define LT_NO_AXIS (-1)

/* No axis is cut into more granules than this, and no stage into more tiles, since the dry run visits them all. */
#define LT_MOST_PARTS (INT64_C(1) << 18)

static inline int64_t lt_tile_count(const int64_t *tiles) {
    int64_t count = 1;
    for (int k = 0; k < LT_TILE_AXES; k++)
        count *= tiles[k];
    return count;
}

typedef enum lt_action {
    LT_COMPUTE,
    LT_LOAD, /* read the tensor from its home */
    LT_USE   /* nothing to do: the tensor is in memory already */
} lt_action;

/* Where the whole tensor is. */
typedef enum lt_home {
    LT_HOME_NONE,     /* nowhere: only its ring exists */
    LT_HOME_ARENA,    /* a store at `offset` */
    LT_HOME_KEPT,     /* the same, but it is constant and stays between runs */
    LT_HOME_BORROWED, /* memory that is not the plan's: a slot's, or a literal's */
    LT_HOME_STORAGE,  /* a slot's or a weight's file or callback, reached through a ring */
    LT_HOME_SPILL     /* the spill file at `spill_offset`, reached through a ring */
} lt_home;

/* One tensor's part in one stage. */
typedef struct lt_task {
    const lt_node *node;
    const int *inputs; /* for LT_COMPUTE: earlier tasks of the stage */
    lt_action action;
    lt_home home;
    int slot; /* that it reads or writes, or LT_NO_SLOT */
    int algorithm;

    int sweep;
    int last_use; /* of its buffer: a stage if that is stored, or else a sweep */
    bool hoisted; /* the same for every tile, so it runs in the first only */
    bool gathers; /* every tile adds to it, so it is held whole through the stage */
    int axis;     /* of the node's domain, along which it steps; LT_NO_AXIS for one step */
    int64_t granule;
    int tile_axes[LT_TILE_AXES]; /* how the tiles share out a tensor that has a home */

    /* Its buffer holds `held` elements. Along `axis` that is the ring's depth. */
    lt_shape held;
    int64_t element_bytes;
    int64_t offset, bytes;             /* in the arena; none if borrowed */
    int64_t carry_offset, carry_bytes; /* of a sum that takes several steps */
    int64_t scratch_bytes;             /* of its sweep's */
    int64_t spill_offset;

    int64_t steps; /* in all tiles */

    double seconds, multiply_adds; /* estimated, for all its steps */
} lt_task;

typedef struct lt_sweep {
    int *roots; /* the tasks that must be complete when it ends */
    int root_count;
    int64_t scratch_offset, scratch_bytes;
} lt_sweep;

/* An output with a `handed` port, and the task that computed it. */
typedef struct lt_handover {
    int slot;
    const lt_task *task;
} lt_handover;

typedef struct lt_stage {
    lt_task *tasks;
    int task_count;
    lt_sweep *sweeps;
    int sweep_count, fullest_sweep;
    lt_handover *handovers; /* when it ends */
    int handover_count;
    int64_t tiles[LT_TILE_AXES]; /* how many along each */
    int64_t live_bytes;          /* the most of the arena in use at once */
    double seconds;
} lt_stage;

typedef struct lt_plan {
    lt_zone zone;
    lt_graph graph; /* the plan's own, after the passes */
    lt_machine machine;
    lt_stage *stages;
    int stage_count;
    int task_count;     /* of all stages */
    int forward_stages; /* those before the pause, or all */

    /* Room for the executor's own state. It lies outside the arena, which the host may be unable to address. */
    struct lt_cursor *cursors;

    int64_t arena_bytes;
    int64_t kept_bytes; /* of the arena */
    int64_t spill_bytes;
    int64_t resident_bytes; /* the plan itself and its arena */
    int64_t planning_bytes; /* the most that making it takes from the heap, which is before the arena exists */
    double seconds;         /* estimated, for a run with the kept tensors in place */
} lt_plan;

void lt_plan_free(lt_plan *plan);

/* Checks a plan without trusting the planner: every region read was written and not yet overwritten, every output is
 * written whole, nothing live overlaps, and all of it fits in the arena. */
lt_status lt_plan_check(const lt_plan *plan, lt_heap *heap, lt_error *error);

#endif
