/* A draft is a candidate stage. It grows backwards from its last node, one node at a time, so a node's readers are
 * always placed before the node. At every length the draft has an estimate of its bytes and its time.
 *
 * A node joins the sweep of its earliest reader if it can stream to that reader. Otherwise it opens a new sweep that
 * runs before all the others, and is held whole for the tile. A draft numbers its sweeps backwards: sweep 0 runs
 * last. */
#ifndef LT_PLAN_SEARCH_DRAFT_H
#define LT_PLAN_SEARCH_DRAFT_H

#include "plan/search/demand.h"
#include "plan/search/overwriting.h"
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
