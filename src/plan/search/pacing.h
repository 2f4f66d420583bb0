/* Chooses the pace of one task: its algorithm, and its granule. Large granules run faster and need deeper rings, so
 * the choice minimises the time plus the bytes multiplied by a price of memory. */
#ifndef LT_PLAN_SEARCH_PACING_H
#define LT_PLAN_SEARCH_PACING_H

#include "plan/search/analysis.h"

/* The number of prices, which go from nearly free to dear. One price holds for all the tasks of a stage. */
#define LT_PRICES 6

#define LT_ANY_ALGORITHM (-1)

typedef struct lt_pace_query {
    const lt_node *node;
    lt_action action;
    lt_shape extent; /* The extent that the task covers in one tile. */
    int axis;
    double tiles;  /* The number of tiles in which the task runs. */
    int algorithm; /* For a packing node, the algorithm of its reader. Otherwise LT_ANY_ALGORITHM. */
    bool saves;    /* True if each result is copied out of the arena. */
    bool stored;   /* True if the task writes into a whole tensor, so that its granule costs no bytes of its own. */
    bool weights_kept;
    int teams; /* 0 or 1, or the number of teams that share the tiles. Times are then for one team that runs them all.
                */
} lt_pace_query;

typedef struct lt_pace {
    int64_t granule;
    float seconds; /* The total over all tiles. */
    float scratch_bytes, element_bytes;
    int algorithm;
} lt_pace;

/* Remembers answers, since the search asks the same questions again and again. */
typedef struct lt_pacer {
    const lt_analysis *analysis;
    struct lt_pace_entry *entries;
    uint64_t mask;
} lt_pacer;

lt_status lt_pacer_make(const lt_analysis *analysis, lt_zone *zone, lt_pacer *pacer, lt_error *error);

/* The same, with a table for building one plan and not for a search. */
lt_status lt_pacer_make_small(const lt_analysis *analysis, lt_zone *zone, lt_pacer *pacer, lt_error *error);

lt_pace lt_pace_for(lt_pacer *pacer, const lt_pace_query *query, int price);

/* The time to spill this many bytes and to read them back, in long contiguous pieces. */
double lt_spill_seconds(const lt_machine *machine, double bytes);

#endif
