/* The cost model of one task: which algorithm it uses and how much it does in a step, at a given price of memory. */
#ifndef LT_PLAN_SEARCH_PACING_H
#define LT_PLAN_SEARCH_PACING_H

#include "plan/search/survey.h"

/* Prices of memory in time, from nearly free to dear. One price holds for all the tasks of a stage. */
#define LT_PRICES 6

#define LT_ANY_ALGORITHM (-1)

typedef struct lt_pace_query {
    const lt_node *node;
    lt_action action;
    lt_shape extent; /* in one tile */
    int axis;
    double tiles;  /* in which it runs */
    int algorithm; /* its reader's, for a packing node */
    bool saves;    /* its results go to a file */
    bool stored;   /* it writes into a whole tensor, so its granule costs no bytes of its own */
    bool weights_kept;
} lt_pace_query;

typedef struct lt_pace {
    int64_t granule;
    float seconds; /* in all tiles */
    float scratch_bytes, element_bytes;
    int algorithm;
} lt_pace;

/* Remembers answers, since the search asks the same questions again and again. */
typedef struct lt_pacer {
    const lt_survey *survey;
    struct lt_pace_entry *entries;
    uint64_t mask;
} lt_pacer;

lt_status lt_pacer_make(const lt_survey *survey, lt_zone *zone, lt_pacer *pacer, lt_error *error);
lt_pace lt_pace_for(lt_pacer *pacer, const lt_pace_query *query, int price);

/* The time to write bytes to the spill file and read them back, in long runs. */
double lt_spill_seconds(const lt_machine *machine, double bytes);

#endif
