/* A plan is plain data that says what runs when, and where every byte lies.
 *
 * A plan is a list of stages, which run in order. A stage is a fusion group: its nodes run interleaved, so that the
 * tensors between them never exist whole. A stage runs once for each of its tiles, and within a tile its sweeps run in
 * order. In a sweep the root tasks advance together, a granule at a time, and pull the other tasks as far as they need
 * them. docs/architecture.md shows all of this on a small network. */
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
    LT_COMPUTE, /* Run the node's kernel. */
    LT_LOAD,    /* Copy the tensor from its home into the task's buffer. */
    LT_USE      /* Do nothing: the whole tensor is in memory already. */
} lt_action;

/* A tensor's home is the place where all of it exists at once. */
typedef enum lt_home {
    LT_HOME_NONE,     /* The tensor never exists whole. Only its ring does. */
    LT_HOME_ARENA,    /* It is stored in the arena, at the task's `offset`. */
    LT_HOME_KEPT,     /* It is a constant that is stored in the arena, and stays there from one run to the next. */
    LT_HOME_BORROWED, /* It lies in memory that is not the plan's: the caller's, or a literal's. */
    LT_HOME_STORAGE,  /* It is a slot or a weight that kernels cannot address, so it passes through a ring. */
    LT_HOME_SPILL,    /* It lies in the spill space, at the task's `spill_offset`, and passes through a ring. */

    /* It lies in the arena, at the task's `spill_offset`. It passes through a ring, since the stage overwrites it. */
    LT_HOME_OVERWRITTEN
} lt_home;

/* A task is what one stage does with one tensor: it computes it, loads it, or uses it where it lies. */
typedef struct lt_task {
    const lt_node *node;
    const int *inputs; /* For LT_COMPUTE, the earlier tasks of the stage that supply the node's inputs. */
    lt_action action;
    lt_home home;
    int slot; /* The slot that the task reads or writes, or LT_NO_SLOT. */
    int algorithm;

    int sweep;
    int last_use;    /* The last stage that reads the buffer, if the tensor is stored; otherwise the last sweep. */
    bool hoisted;    /* True if the result is the same for every tile, so that only the first tile computes it. */
    bool inherited;  /* True for a kept tensor that another plan has left in the arena. See kept.h. */
    bool gathers;    /* True if every tile adds to the result, which is therefore held whole through the stage. */
    int axis;        /* The axis of the node's domain along which the task steps, or LT_NO_AXIS for a single step. */
    int64_t granule; /* The number of slices along that axis that one step covers. */
    bool descends;   /* True if the steps go from the last slice to the first. Never so along a sum or the last axis. */
    int tile_axes[LT_TILE_AXES]; /* For a tensor with a home, the axes along which the tiles divide it among them. */

    /* The shape of the task's buffer. Its size along `axis` is the depth of the ring. */
    lt_shape held;
    int64_t element_bytes;
    int64_t offset, bytes;             /* The buffer's place in the arena. A borrowed tensor takes no bytes there. */
    int64_t carry_offset, carry_bytes; /* The place of a sum's partial results, or of a scan's state. */
    int64_t scratch_bytes;             /* How much of its sweep's scratch the task uses. */
    int64_t spill_offset;
    const lt_node *overwrites; /* NULL, or an earlier stage's stored tensor whose memory this one takes over. */

    /* These are totals over all tiles. The time is an estimate. */
    int64_t steps;
    double seconds, multiply_adds;
} lt_task;

/* A sweep is a set of tasks that take their steps in turn. They share one scratch buffer. */
typedef struct lt_sweep {
    int *roots; /* The tasks that must be complete when the sweep ends. */
    int root_count;
    int64_t scratch_offset, scratch_bytes;
} lt_sweep;

/* An output whose port is `handed`, with the task that computed it. */
typedef struct lt_handover {
    int slot;
    const lt_task *task;
} lt_handover;

typedef struct lt_stage {
    lt_task *tasks;
    int task_count;
    lt_sweep *sweeps;
    int sweep_count, fullest_sweep;
    lt_handover *handovers; /* The outputs that go to the caller when the stage ends. */
    int handover_count;
    int64_t tiles[LT_TILE_AXES]; /* The number of tiles along each tile axis. */
    int64_t live_bytes;          /* The most bytes of the arena that are in use at once, in the fullest sweep. */
    double seconds;

    /* With more than one team, tiles run at the same time: see plan/teams.h. Each team has `team_bytes` of the arena,
     * from `team_offset` on, which start with its cursors. The offsets in tasks and sweeps are the first team's. */
    int teams, prologue_sweeps;
    int64_t team_offset, team_bytes;
} lt_stage;

typedef struct lt_plan {
    lt_zone zone;
    lt_graph graph; /* The plan's own copy, after all passes. */
    lt_machine machine;
    lt_stage *stages;
    int stage_count;
    int task_count;     /* The total over all stages. */
    int forward_stages; /* The number of stages before the backward pass. */

    /* The executor's own state lies at the end of the arena, so that it takes no memory between runs. If the host
     * cannot address the arena, `cursors` holds that state instead. The tensors end at `cursor_offset` either way. */
    int64_t cursor_offset;
    struct lt_cursor *cursors;

    int64_t arena_bytes;
    int64_t kept_bytes; /* The first bytes of the arena, which hold the tensors of LT_HOME_KEPT. */
    struct lt_kept *kept;
    int kept_count;
    int64_t spill_bytes;
    int64_t resident_bytes; /* The memory that a run holds: the plan itself, and its arena. On a device, the arena. */
    int64_t planning_bytes; /* The most memory that making the plan took, which was before the arena existed. */
    double seconds;         /* The estimated time of a run that finds the kept tensors in place. */
} lt_plan;

/* The host's memory that the plan itself takes. */
static inline int64_t lt_plan_own_bytes(const lt_plan *plan) {
    return plan->zone.bytes + plan->graph.zone.bytes;
}

/* The host's memory that a plan for a device takes, if it spills there. */
static inline int64_t lt_plan_host_bytes(const lt_plan *plan) {
    return lt_plan_own_bytes(plan) + (plan->spill_bytes ? lt_heap_rounded(plan->spill_bytes) : 0);
}

/* `plan` may be NULL. */
void lt_plan_free(lt_plan *plan);

#endif
