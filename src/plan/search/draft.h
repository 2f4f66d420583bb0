/* A draft is a candidate stage. It grows backwards from its last node, one node at a time, so a node's readers are
 * always placed before the node. At every length the draft has an estimate of its bytes and its time.
 *
 * A node joins the sweep of its earliest reader if it can stream to that reader. Otherwise it opens a new sweep that
 * runs before all the others, and is held whole for the tile. A draft numbers its sweeps backwards: sweep 0 runs
 * last. */
#ifndef LT_PLAN_SEARCH_DRAFT_H
#define LT_PLAN_SEARCH_DRAFT_H

#include "plan/search/overwriting.h"
#include "plan/search/pacing.h"
#include "plan/search/schedule.h"

/* Where a tensor waits for later stages. */
typedef enum lt_residence {
    LT_UNPLACED, /* Its size decides. */
    LT_STORED,
    LT_SPILLED
} lt_residence;

/* Decides where the tensors go that outlive a stage. */
typedef struct lt_policy {
    const lt_residence *residences; /* Optional. It is indexed by a node's `origin`. */
    int64_t spill_above;            /* An unplaced tensor of more bytes is spilled. With INT64_MAX, nothing is. */
    bool keep_weights;
    const uint8_t *algorithms; /* Optional. For each node, 0 or 1 + the algorithm that it takes if weights are kept. */
} lt_policy;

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

/* Each reader of a tensor in a file has a ring of its own: reading twice is cheaper than holding on. */
typedef struct lt_load {
    int reader, input;
    int previous; /* The previous load of the same tensor, or -1. */
    bool dropped; /* True if the tensor's producer has joined the draft since, so that no load is needed. */
    double bytes;
    lt_placement placement;
} lt_load;

typedef struct lt_draft {
    const lt_analysis *analysis;
    lt_pacer *pacer;
    lt_policy policy;
    lt_schedule schedule;
    lt_tiling tiling;
    int first, end; /* The draft has the nodes with first <= id < end. */
    int generation;

    lt_demand *demands; /* For each node. */
    lt_load *loads;
    int load_count;
    struct lt_sweep_draft *sweeps;
    int sweep_count;
    int open_count; /* The number of tensors that the draft reads, and would compute if it grew further. */
    double middle;  /* How far through the last sweep its middle moment lies, from 0 to 1. */

    /* True if the stage has teams, but its tiles cannot run at the same time. It stays so however the draft grows. */
    bool entangled;

    lt_overwriters overwriters;
    int64_t overwritable_bytes; /* The largest input so far that a result could overwrite. */

    double seconds;
    double store_bytes;   /* What the stage leaves in the arena for later stages. */
    double lasting_bytes; /* What the stage holds through all its sweeps. */
    double sweep_bytes;   /* What its largest sweep holds on top of those. */
} lt_draft;

lt_status lt_draft_make(lt_pacer *pacer, lt_zone *zone, lt_draft *draft, lt_error *error);

/* Starts an empty draft that ends before node `end`. False if the schedule's tiles do not suit that node. */
bool lt_draft_start(lt_draft *draft, int end, const lt_schedule *schedule);

/* Adds the nodes down to `first`. */
void lt_draft_grow(lt_draft *draft, int first);

/* The arena that the stage needs, apart from what earlier stages have stored. */
static inline double lt_draft_bytes(const lt_draft *draft) {
    return draft->store_bytes + draft->lasting_bytes + draft->sweep_bytes;
}

/* The home of a tensor whose stage ends before node `end`. */
lt_home lt_home_of(const lt_analysis *analysis, const lt_policy *policy, const lt_node *node, int end);

#endif
