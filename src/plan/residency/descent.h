/* Trades time for memory, one tensor at a time. It starts with every tensor stored, and raises the price of memory step
 * by step. At each price it makes every move that pays. The states that it passes through go from the fastest to the
 * leanest, and a few of them are kept as stops. */
#ifndef LT_PLAN_RESIDENCY_DESCENT_H
#define LT_PLAN_RESIDENCY_DESCENT_H

#include "plan/residency/lifetimes.h"
#include "plan/search/search.h"

#define LT_MAX_STOPS 16

typedef struct lt_descent_options {
    lt_staging staging;
    bool may_spill;
    bool modest; /* True to leave out the highest prices, which take most of the time and save the last few percent. */
    double first_slowdown; /* The first stop may cost this much time. With 0, it is the state before any move. */
    double most_slowdown;
    int most_nodes;
    double least_bytes; /* Every round is taken to need this much anyway. */
    bool overwrites;    /* True if stages may store their results over their inputs. */
    bool relaxes;       /* True to look for the stops' relaxed states too. */
    lt_poll poll;
} lt_descent_options;

typedef struct lt_stop {
    int move_count;     /* The state is the one after this many of the descent's moves. */
    double slowdown;    /* The model's time, as a multiple of that with every tensor stored. */
    double bytes;       /* The most that a round takes, with a share of its rings. */
    double held_bytes;  /* The most that a round holds apart from rings. */
    double least_bytes; /* The same for short stages, if they overwrite their inputs; or else infinite. */
} lt_stop;

/* Each stop is clearly leaner than the one before. */
typedef struct lt_descent {
    lt_move *moves;
    int move_count, move_capacity;
    lt_stop stops[LT_MAX_STOPS];
    int stop_count;

    /* For each stop, a state that takes no more memory at its peak, but holds more in the other rounds and so is
     * clearly faster. Its `move_count` is 0 if there is none. */
    lt_stop relaxed[LT_MAX_STOPS];
} lt_descent;

/* The moves lie in `zone`. */
lt_status lt_descend(const lt_graph *graph, const lt_rounds *rounds, const lt_descent_options *options, lt_zone *zone,
                     lt_descent *descent, lt_error *error);

#endif
