/* A draft is a candidate stage. It grows backwards from its last node, one node at a time, so that a node's readers are
 * always placed before it, and at every length it knows roughly its bytes and its time.
 *
 * A node joins the sweep of its earliest reader if it can stream to it. Otherwise it opens a sweep that runs before all
 * those so far, and is held whole for the tile. Sweeps are numbered backwards here: 0 runs last. */
#ifndef LT_PLAN_SEARCH_DRAFT_H
#define LT_PLAN_SEARCH_DRAFT_H

#include "plan/search/pacing.h"
#include "plan/search/schedule.h"

/* Where tensors that outlive a stage go. */
typedef struct lt_policy {
    int64_t spill_above; /* bytes; less for a tensor that waits long for its last reader */
    bool keep_weights;
} lt_policy;

/* How one task runs. */
typedef struct lt_placement {
    lt_home home;
    int sweep;
    int axis;
    int tile_axes[LT_TILE_AXES];
    bool root, hoisted, gathers;
    lt_pace pace;
} lt_placement;

/* Ring depths are estimated at two moments of a sweep: its first step, and one in the middle. */
#define LT_MOMENTS 2

/* What the readers in the draft ask of a tensor. */
typedef struct lt_demand {
    int generation;   /* of the draft that last touched it */
    lt_region region; /* in a typical tile */
    double tiles;     /* in which it is read */
    int earliest_sweep, latest_sweep;
    int axis; /* along which the readers in the earliest sweep stream it, if they agree */
    int tile_axes[LT_TILE_AXES];
    int64_t back[LT_MOMENTS], front[LT_MOMENTS]; /* the slices that they need at each moment */
    int algorithm;
    int last_load;
    lt_placement placement; /* once the node has joined */
} lt_demand;

/* Each reader of a tensor in a file has a ring of its own: reading twice is cheaper than holding on. */
typedef struct lt_load {
    int reader, input;
    int previous; /* load of the same tensor, or -1 */
    bool dropped; /* its producer has joined since */
    double bytes;
    lt_placement placement;
} lt_load;

typedef struct lt_draft {
    const lt_survey *survey;
    lt_pacer *pacer;
    lt_policy policy;
    lt_schedule schedule;
    lt_tiling tiling;
    int first, end; /* the ids of its nodes */
    int generation;

    lt_demand *demands; /* by id */
    lt_load *loads;
    int load_count;
    struct lt_sweep_draft *sweeps;
    int sweep_count;
    int open_count; /* of the tensors that the draft reads and might yet compute */
    double middle;  /* how far through the last sweep its middle moment is */

    double seconds;
    double store_bytes;   /* that it adds to the arena for later stages */
    double lasting_bytes; /* held through all its sweeps */
    double sweep_bytes;   /* of the largest sweep */
} lt_draft;

lt_status lt_draft_make(lt_pacer *pacer, lt_zone *zone, lt_draft *draft, lt_error *error);

/* Starts an empty draft that ends before node `end`. False if the schedule's tiles do not suit that node. */
bool lt_draft_start(lt_draft *draft, int end, const lt_schedule *schedule);

/* Adds the nodes down to `first`. */
void lt_draft_grow(lt_draft *draft, int first);

/* Besides the stores of earlier stages. */
static inline double lt_draft_bytes(const lt_draft *draft) {
    return draft->store_bytes + draft->lasting_bytes + draft->sweep_bytes;
}

/* The home of a tensor whose stage ends before node `end`. */
lt_home lt_home_of(const lt_survey *survey, const lt_policy *policy, const lt_node *node, int end);

#endif
