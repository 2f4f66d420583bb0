/* The ladder lists the ways of holding a graph's tensors that are worth a search, from the fastest to the leanest. It
 * does not depend on the budget, and with a spill directory it only gains rungs. That is why neither more memory nor a
 * disk makes a plan worse. */
#ifndef LT_PLAN_RESIDENCY_LADDER_H
#define LT_PLAN_RESIDENCY_LADDER_H

#include "plan/residency/descent.h"
#include "plan/residency/unroll.h"

/* No arena is tried below this size, since the program's own code is larger. */
#define LT_LEAST_ARENA_BYTES 1.5e6

/* Three descents give all their stops, one also its relaxed states, and two give their last stop. */
#define LT_MAX_RUNGS (4 * LT_MAX_STOPS + 2)

typedef struct lt_rung {
    lt_residency choice; /* Without `rounds`, the graph stays as it was given. */
    bool duplicates;     /* True if the moves are for the graph that lt_duplicate_producers makes. */
    bool spills;         /* True if the tensors that the moves do not place may be spilled too. */
    bool relaxed;        /* True if another rung has the same peak, and holds less elsewhere. */
    double slowdown;     /* The estimated time with unlimited room, as a multiple of the given graph's. */
    double least_bytes;  /* The smallest arena that the rung is meant for. */
} lt_rung;

/* The graph as it was given, with every tensor stored. */
extern const lt_rung lt_plain_rung;

typedef struct lt_ladder {
    lt_rung *rungs; /* In ascending order of `slowdown`. */
    int count;
} lt_ladder;

typedef struct lt_ladder_options {
    bool may_spill, pauses;
    lt_poll poll;
} lt_ladder_options;

/* The ladder lies in `zone`, and does not refer to the analysis. */
lt_status lt_ladder_make(const lt_analysis *analysis, const lt_ladder_options *options, lt_zone *zone,
                         lt_ladder *ladder, lt_error *error);

/* Unrolls a rung that has rounds. `given` is the graph that the ladder was made for. */
lt_status lt_unroll_rung(const lt_graph *given, const lt_rung *rung, lt_unrolled *result, lt_error *error);

#endif
