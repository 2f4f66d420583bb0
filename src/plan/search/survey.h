/* What the planner learns about a graph before it searches. */
#ifndef LT_PLAN_SEARCH_SURVEY_H
#define LT_PLAN_SEARCH_SURVEY_H

#include "plan/plan.h"

/* A lane says which axes of different tensors correspond: 0 is the outermost, as a rule samples, and the last axis of
 * a convolution is LT_LANE_CHANNELS. A transposed tensor keeps its source's lanes. */
#define LT_LANE_CHANNELS LT_MAX_RANK

/* For each axis of a node's domain, the axis of one input that advances with it, or LT_NO_AXIS. */
typedef struct lt_link {
    int16_t axis[LT_MAX_RANK];
} lt_link;

typedef struct lt_facts {
    lt_link *links; /* one for each input */
    uint8_t lanes[LT_MAX_RANK];
    int last_reader;   /* its id, or the node's own; for a handed output, the node that it waits for */
    lt_port port;      /* of a leaf or an output; else LT_NO_SLOT */
    bool feeds_data;   /* the same in every run, with a reader that is not */
    double seconds;    /* at best, in one step */
    uint64_t likeness; /* equal for nodes that cost the same */
} lt_facts;

typedef struct lt_survey {
    const lt_graph *graph;
    const lt_machine *machine;
    lt_facts *facts;        /* by id */
    double typical_seconds; /* of the nodes where the time goes */
    double ideal_seconds;   /* of all nodes on the data, at best */
    int64_t keepable_bytes; /* of the weights in files that are the same in every run */
    int64_t total_bytes;    /* of all tensors */

    /* Where the search may cut: a stage may start at each of these ids, and the last is the number of nodes. */
    int *cuts;
    int cut_count;
    int forward_cuts; /* the cut after the forward outputs, where a run may pause */
} lt_survey;

lt_status lt_survey_make(const lt_graph *graph, const lt_machine *machine, lt_zone *zone, lt_survey *survey,
                         lt_error *error);

/* The first cut after a node. */
int lt_cut_after(const lt_survey *survey, int id);

static inline uint64_t lt_hash_with(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}

#endif
