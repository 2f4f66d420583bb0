/* A precedent is what a search has chosen for one graph, without any size: which nodes are computed again, where the
 * stages end, and their schedules. Every such choice is right for any graph of the same structure, and is usually about
 * as fast. So a model's next shape can follow a precedent (see follow.h), and need not be searched for. */
#ifndef LT_PLAN_PRECEDENT_H
#define LT_PLAN_PRECEDENT_H

#include "plan/workbench.h"

/* What is compared to tell how far a precedent suits a graph. */
typedef struct lt_likeness {
    uint64_t structure; /* A hash of the primitives, edges and ports. It leaves out all sizes. */
    int node_count;
    double weight_bytes, data_bytes;
} lt_likeness;

/* What a full search has achieved, to judge other shapes' plans by. A slowdown is the time of the work on the data, as
 * a multiple of the best times of its nodes. */
typedef struct lt_yardstick {
    double slowdown, roomy_slowdown;
    double pressure; /* The graph's `data_bytes` for each byte of the limit. */
    double search_seconds;
    int64_t planning_bytes;
} lt_yardstick;

typedef struct lt_precedent {
    struct lt_precedent *next;
    lt_zone zone; /* It holds the precedent itself too. */
    lt_likeness likeness;
    lt_yardstick yardstick;

    /* NULL if the graph ran as it was given. Otherwise, for each of `copy_count` nodes, the id of the given node that
     * it copies and then the ids of its operands. The ids of the outputs come last. */
    int *copies;
    int copy_count;
    lt_residence *residences;
    uint8_t *algorithms; /* As in lt_policy, for the products whose packed weights were kept. */

    int64_t spill_above;
    bool keep_weights;
    lt_partition partition;
    int64_t working_bytes, own_bytes; /* The plan's arena without the kept tensors, and its memory beside the arena. */
} lt_precedent;

/* The precedents for the graphs of one model on one machine. Zero all but `heap` to start. */
typedef struct lt_precedents {
    lt_heap *heap;
    lt_precedent *newest;
    bool in_use; /* While this is set, none is dropped. */

    /* How many plans have been made, and how often any has run, which the owner counts. The more often a plan runs, the
     * more a search is worth. */
    int64_t plans, runs;
} lt_precedents;

lt_likeness lt_likeness_of(const lt_graph *graph);

/* Adds the choices behind the workbench's plan, which is the candidate's. `given` is the graph before any node was
 * copied. It first frees the workbench's analysis, which is larger, so it never raises the peak. */
lt_status lt_add_precedent(lt_precedents *precedents, const lt_graph *given, lt_workbench *bench,
                           const lt_candidate *candidate, const lt_yardstick *yardstick, lt_error *error);

/* Appends the precedent's copies of the nodes of `given`, which has its structure, to the empty graph `result`. */
lt_status lt_copy_as_precedent(const lt_precedent *precedent, const lt_graph *given, lt_graph *result, lt_error *error);

/* Drops the oldest precedents until the rest take at most `bytes`, and returns what they take. */
int64_t lt_limit_precedents(lt_precedents *precedents, int64_t bytes);

#endif
