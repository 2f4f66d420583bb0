/* Divides a graph into rounds. A round is a run of nodes that can stream together: none of them waits long for another.
 * A new round starts after a barrier, where the halos add up to a fair part of the tensors, and at the backward pass:
 *
 *   round 0:  y = conv(x);  m = mean(y)
 *   round 1:  z = y - m
 *
 * A tensor that only its own round reads needs no more than a ring. One that a later round reads, like `y` here, must
 * be stored, spilled or computed again. Rounds only guide that choice. The search still cuts stages wherever it likes.
 */
#ifndef LT_PLAN_RESIDENCY_ROUNDS_H
#define LT_PLAN_RESIDENCY_ROUNDS_H

#include "plan/search/analysis.h"

#define LT_NO_ROUND (-1)

/* What a round waits for, from the weakest to the strongest. */
typedef enum lt_wait {
    LT_WAITS_FOR_HALOS,  /* Nothing but long rings. One sweep could span this round and the one before. */
    LT_WAITS_FOR_SAMPLE, /* A barrier within each sample. One stage could span both rounds, a sample at a time. */
    LT_WAITS_FOR_BATCH   /* A barrier over all samples, or the pause before the backward pass. */
} lt_wait;

typedef struct lt_round {
    lt_wait wait;
    float lag; /* How far its last node trails its first, as a share of the streamed axis. */
} lt_round;

/* In which rounds a node may be computed. */
typedef enum lt_recurrence {
    LT_STREAMED, /* In its own round, and in any later one that reads it. */
    LT_PINNED,   /* In its own round only. It is a barrier, or is computed from barriers alone. */
    LT_SHARED,   /* In the first round that reads it. It is a leaf, or a small constant. */
    LT_PRIVATE   /* In every round that reads it. It is a packing node, or a large constant. */
} lt_recurrence;

/* What the choice needs to know of a tensor. The times are for all of the tensor. */
typedef struct lt_tensor_facts {
    int round; /* LT_NO_ROUND for a shared or private node that is no output. */
    lt_recurrence recurrence;
    /* True for a tensor that takes next to no memory, and whose copies are not chosen: a constant, a leaf, or a small
     * pinned tensor. The time and the nodes of a private one count towards its reader's. */
    bool inert;
    bool output;
    bool handed;       /* True for an output that the plan holds until it hands it over. */
    bool until_end;    /* True if that is only at the end of the run. */
    const float *lags; /* For each input, the share of it that one slice reads beyond its own part. */
    float slice;       /* The share of the tensor that one slice is. */
    int64_t bytes;     /* What holding it takes: 0 for a constant, and for a tensor in the caller's memory. */
    int nodes;
    float compute_seconds;
    float store_seconds, spill_seconds; /* The time of one write or one read. */
} lt_tensor_facts;

typedef struct lt_rounds {
    lt_round *items;
    int count;
    lt_tensor_facts *tensors; /* For each node. */
    int64_t samples;          /* The size of the batch. */
} lt_rounds;

typedef struct lt_round_options {
    bool pauses;
    bool duplicated; /* True if lt_duplicate_producers has run, so that readers out of step wait for nothing. */
} lt_round_options;

/* The result lies in `zone`, and refers neither to the analysis nor to its graph. */
lt_status lt_find_rounds(const lt_analysis *analysis, lt_round_options options, lt_zone *zone, lt_rounds *rounds,
                         lt_error *error);

#endif
