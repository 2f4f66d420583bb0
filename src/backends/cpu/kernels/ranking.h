/* Keeps the best few of a stream of values, in a heap with the worst of them on top. */
#ifndef LT_BACKENDS_CPU_KERNELS_RANKING_H
#define LT_BACKENDS_CPU_KERNELS_RANKING_H

#include <stdbool.h>
#include <stdint.h>

#include "lowtide.h"

typedef struct lt_ranked {
    uint64_t key; /* larger is better; of equal keys the lower index */
    int64_t index;
} lt_ranked;

/* Start one with `entries`, their `capacity`, which is at least 1, and which end is `largest`. */
typedef struct lt_ranking {
    lt_ranked *entries;
    int64_t capacity, count;
    bool largest;
} lt_ranking;

/* Offers `count` values that lie `stride` bytes apart, with indices from `first` on, above all that came before.
 * NaN is larger than any number, and the two zeros are equal. */
void lt_ranking_offer(lt_ranking *ranking, lt_dtype dtype, const char *values, int64_t stride, int64_t first,
                      int64_t count);

/* Puts the entries in order, best first. Nothing more may be offered. */
void lt_ranking_sort(lt_ranking *ranking);

#endif
