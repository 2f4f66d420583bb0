/* Writes a choice out as a graph: round after round, each with its own copies of the tensors that it computes. */
#ifndef LT_PLAN_RESIDENCY_UNROLL_H
#define LT_PLAN_RESIDENCY_UNROLL_H

#include "plan/residency/lifetimes.h"
#include "plan/search/draft.h"

/* A state of lt_lifetimes, as the moves that lead to it. */
typedef struct lt_residency {
    const lt_rounds *rounds;
    const lt_move *moves;
    int move_count;
} lt_residency;

/* A graph, with what the search should know of it. */
typedef struct lt_unrolled {
    lt_graph graph;
    lt_residence *residences; /* As in lt_policy. The tensors that a later round reads are placed. */
    uint8_t *landmarks;       /* As in lt_search_options. They are the starts of the rounds. */
} lt_unrolled;

/* `result->graph` must be initialised and empty, and owns all of the result. It keeps the guarantees of lt_optimise. */
lt_status lt_unroll(const lt_graph *graph, const lt_residency *choice, lt_unrolled *result, lt_error *error);

#endif
