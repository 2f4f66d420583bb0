/* The choice among storing, spilling and computing again, for every tensor and between any two rounds, with a model of
 * what the choice costs.
 *
 * At first every tensor is computed once, and stored until its last reader. A drop says that one tensor must not be
 * held into one round. The first reader from that round on then gets a new copy, which makes that round read the
 * tensor's operands too. Dropping `y` before round 3 of this example costs one more convolution:
 *
 *   round       0   1   2   3   4            0   1   2   3   4
 *   x           C---r                        C---r-----------r        C: computed    r: read    -: held
 *   y=conv(x)       C---r-------r     ->         C---r       C
 *
 * A copy that nothing reads is not computed, so a drop before a tensor's first reader only delays it. */
#ifndef LT_PLAN_RESIDENCY_LIFETIMES_H
#define LT_PLAN_RESIDENCY_LIFETIMES_H

#include "plan/residency/rounds.h"

/* As the round of a move, this stands for spilling the tensor wherever it is held. Nothing is held into round 0. */
#define LT_SPILL_MOVE 0

/* Making a move a second time takes it back. */
typedef struct lt_move {
    int node;
    int round; /* The round before which the tensor is dropped, or LT_SPILL_MOVE. */
} lt_move;

/* An output that is held to the end of the run is read by no node that could have a copy instead. */
static inline bool lt_may_drop(const lt_tensor_facts *tensor) {
    return tensor->recurrence == LT_STREAMED && tensor->bytes > 0 && !tensor->until_end;
}

static inline bool lt_may_spill(const lt_tensor_facts *tensor) {
    return !tensor->inert && tensor->bytes > 0;
}

/* One copy of a tensor: the rounds in which it is computed and last read. */
typedef struct lt_lifetime {
    int first, last;
    int reads; /* The number of later rounds that read it. */
} lt_lifetime;

/* A copy that a move has made last longer. */
typedef struct lt_prolonging {
    lt_move drop;  /* The move that would stop that. */
    bool was_held; /* False if only the round that computes the copy read it before. */
} lt_prolonging;

/* Guesses at the stages that the search will choose, which decide what a held tensor takes. */
typedef enum lt_staging {
    LT_SHORT_STAGES,  /* Each round is a stage, so a held tensor is whole. */
    LT_LONG_STAGES,   /* A stage ends only where it must, and takes one sample at a time. Halos only lengthen rings. */
    LT_NARROW_STRIPS, /* The same, but in strips so narrow that rings take nothing. */
} lt_staging;

typedef struct lt_lifetimes {
    const lt_graph *graph;
    const lt_rounds *rounds;
    lt_staging staging;
    struct lt_tensor_state *tensors;
    struct lt_round_state *states; /* For each round. */
    int *readers;
    uint64_t *sets;    /* A few sets of rounds for each node, such as those that read it. */
    uint64_t *members; /* For each round, the set of the nodes that it computes. */
    int words, member_words;

    /* The totals are whole numbers, so that taking a move back restores them exactly. */
    double ticks_per_second;
    int64_t ticks;
    int64_t *changes; /* For each round, how many more KiB it holds than the round before. */
    int nodes;        /* About the number of nodes in the unrolled graph. */

    lt_prolonging *prolonged; /* What the last move has done to other tensors. */
    int prolonged_count;
} lt_lifetimes;

/* Starts with no move made. */
lt_status lt_lifetimes_make(const lt_graph *graph, const lt_rounds *rounds, lt_staging staging, lt_zone *zone,
                            lt_lifetimes *lifetimes, lt_error *error);

/* lt_may_drop or lt_may_spill must allow the move. Inert tensors do not follow the move. */
void lt_make_move(lt_lifetimes *lifetimes, lt_move move);

/* Brings the inert tensors up to date, and returns the exact number of copies of all nodes. */
int lt_settle_inert(const lt_lifetimes *lifetimes);

bool lt_is_spilled(const lt_lifetimes *lifetimes, int node);

/* Each of these returns the first such round from `round` on, or the number of rounds if there is none. */
int lt_next_read(const lt_lifetimes *lifetimes, int node, int round);
int lt_next_copy(const lt_lifetimes *lifetimes, int node, int round);
int lt_next_drop(const lt_lifetimes *lifetimes, int node, int round);

/* Advances to the tensor's next copy, and returns false after the last. Start with lt_no_lifetime. */
bool lt_next_lifetime(const lt_lifetimes *lifetimes, int node, lt_lifetime *life);
static const lt_lifetime lt_no_lifetime = {LT_NO_ROUND, LT_NO_ROUND, 0};

/* Widens `life` to the rounds in which the copy takes memory, and returns the share of its bytes that it takes. */
double lt_held_share(const lt_lifetimes *lifetimes, lt_staging staging, lt_lifetime *life);

/* Fills in the bytes that each round takes: its held tensors, and a share of its rings for one sample. */
void lt_round_bytes(const lt_lifetimes *lifetimes, double ring_share, double *bytes);

/* The most bytes of held tensors in any round, for any staging. It goes through all tensors. `scratch` has room for
 * one number more than there are rounds. */
double lt_most_held(const lt_lifetimes *lifetimes, lt_staging staging, double *scratch);

/* The same for short stages, if new tensors take the memory of the largest ones that their round reads for the last
 * time, where the sizes agree. It needs 1 + LT_FREED_SIZES times the scratch. */
#define LT_FREED_SIZES 2
double lt_most_held_overwriting(const lt_lifetimes *lifetimes, double *scratch);

#endif
