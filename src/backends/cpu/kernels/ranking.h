/* Top-k selection over a stream of values. It uses a binary heap with the worst kept value at the root. */
#ifndef LT_BACKENDS_CPU_KERNELS_RANKING_H
#define LT_BACKENDS_CPU_KERNELS_RANKING_H

#include <stdbool.h>
#include <stdint.h>

#include "lowtide.h"

typedef struct lt_ranked {
    uint64_t key; /* A larger key is better. Of equal keys, the lower index is better. */
    int64_t index;
} lt_ranked;

/* To start, set `entries`, their `capacity` of at least 1, and `largest`, which is true if larger values are better. */
typedef struct lt_ranking {
    lt_ranked *entries;
    int64_t capacity, count;
    bool largest;
} lt_ranking;

/* Offers `count` values that lie `stride` bytes apart. Their indices start at `first`, which must be above all earlier
 * indices. NaN is larger than any number, and -0 equals +0. */
void lt_ranking_offer(lt_ranking *ranking, lt_dtype dtype, const char *values, int64_t stride, int64_t first,
                      int64_t count);

/* Sorts the entries, best first. No more values may be offered afterwards. */
void lt_ranking_sort(lt_ranking *ranking);

#endif
