/* The analysis of a graph that comes before any search: which axes advance together, how long each node takes at
 * best, and where a stage may begin. */
#ifndef LT_PLAN_SEARCH_ANALYSIS_H
#define LT_PLAN_SEARCH_ANALYSIS_H

#include "plan/plan.h"

/* A lane is a number that corresponding axes of different tensors share, whatever transposes lie between them. Lane
 * 0 is the outermost axis, which is usually the batch. The last axis of a convolution is in LT_LANE_CHANNELS. */
#define LT_LANE_CHANNELS LT_MAX_RANK

/* An axis that is shorter than this is not worth streaming along. */
#define LT_SHORT_AXIS 8

/* For each axis of a node's domain, the axis of one input that advances with it, or LT_NO_AXIS. */
typedef struct lt_link {
    int16_t axis[LT_MAX_RANK];
} lt_link;

typedef struct lt_facts {
    lt_link *links; /* There is one for each input. */
    uint8_t lanes[LT_MAX_RANK];
    /* The id of the last reader, or the node's own id if there is none. A handed output counts as read by the node
     * that its handover waits for. */
    int last_reader;
    lt_port port;    /* The port of a leaf or an output. Other nodes have LT_NO_SLOT. */
    bool feeds_data; /* True if the node is the same in every run, and has a reader that is not. */
    double seconds;  /* The time of the best algorithm, with the whole node in one step. */
    /* For a cheap node on a narrow branch, such as the statistics of a layer norm: the wide tensor that the branch came
     * from, if that has to wait for it. The further the node runs ahead, the longer is that tensor's ring. */
    const lt_node *waiting;
    uint64_t signature; /* A hash that is equal for nodes that cost the same. */
} lt_facts;

typedef struct lt_analysis {
    const lt_graph *graph;
    const lt_machine *machine;
    int64_t edge_count;     /* The number of operands of all nodes together. */
    lt_facts *facts;        /* For each node. */
    double typical_seconds; /* The mean time of a node, weighted by time. */
    double ideal_seconds;   /* The sum of the best times of all nodes that depend on the data. */
    int64_t keepable_bytes; /* The size of the weights that a plan could keep between runs. */
    int64_t total_bytes;    /* The size of all tensors together. */

    /* The cuts are the ids of the nodes at which a stage may begin. The last cut is the number of nodes. */
    int *cuts;
    int cut_count;
    int forward_cuts; /* The index of the cut after the forward outputs, where a run may pause. */
} lt_analysis;

lt_status lt_analyse(const lt_graph *graph, const lt_machine *machine, lt_zone *zone, lt_analysis *analysis,
                     lt_error *error);

/* The index of the first cut after a node. */
int lt_cut_after(const lt_analysis *analysis, int id);

#endif
