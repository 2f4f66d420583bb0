/* What a draft's tasks ask of their inputs in a typical tile, and how deep that makes the inputs' rings. */
#ifndef LT_PLAN_SEARCH_DEMAND_H
#define LT_PLAN_SEARCH_DEMAND_H

#include "plan/search/pacing.h"

/* How one task runs. The members mean what they do in lt_task. */
typedef struct lt_placement {
    lt_home home;
    int sweep;
    int axis;
    int tile_axes[LT_TILE_AXES];
    bool root, hoisted, gathers, descends;
    bool by_teams; /* True if teams run the task. In a stage with teams, the other tasks make up the prologue. */
    lt_pace pace;
} lt_placement;

/* Ring depths are estimated at two moments of a sweep: its first step, and one in the middle. */
#define LT_MOMENTS 2

/* What the readers in the draft ask of a tensor. */
typedef struct lt_demand {
    int generation;   /* The entry is stale unless this equals the draft's generation. */
    lt_region region; /* The box that the readers need in a typical tile. */
    double tiles;     /* The number of tiles in which the tensor is read. */
    int earliest_sweep, latest_sweep;
    int axis; /* The axis along which the readers in the earliest sweep stream it, or LT_NO_AXIS if they disagree. */
    bool descends; /* True if they go from the end of that axis to its start. The estimates mirror such a stream. */
    bool by_teams, by_all; /* Whether any reader is run by teams, and whether any is run by all threads together. */
    int tile_axes[LT_TILE_AXES];
    int64_t back[LT_MOMENTS], front[LT_MOMENTS]; /* The range of slices that those readers need at each moment. */
    int algorithm;
    int last_load;
    lt_placement placement; /* This is set once the node has joined the draft. */
} lt_demand;

/* A task while it is being placed. */
typedef struct lt_site {
    const lt_node *node;
    lt_placement *placement;
    lt_region region; /* The part of its domain that the task covers in a typical tile. */
    double tiles;     /* The number of tiles in which it runs. */
    int64_t head[LT_MOMENTS];
} lt_site;

static inline int64_t lt_length_of(const lt_region *region, int axis) {
    return region->hi[axis] - region->lo[axis];
}

void lt_set_heads_as_pulled(lt_site *s, const lt_demand *demand);

/* The roots of the last sweep advance together, so the first of them sets the middle moment for the others. */
void lt_set_heads_as_root(double *middle, lt_site *s);

/* Sets the middle moment from the task's own region, whatever its readers have asked. */
void lt_restart_middle(lt_site *s);

/* The bytes of a task's buffer for one tile. A ring is as deep as `readers` need, or one granule without any. */
double lt_site_bytes(const lt_site *s, bool ring, const lt_demand *readers);

/* What one reader asks of one input. */
void lt_make_demand(const lt_analysis *analysis, const lt_site *reader, int input, lt_demand *ask);

void lt_merge_demand(lt_demand *demand, const lt_demand *ask);

#endif
