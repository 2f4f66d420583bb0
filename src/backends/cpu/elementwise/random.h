/* Draws the numbers of the random primitive, for its own kernel and for those that fuse a dropout. */
#ifndef LT_BACKENDS_CPU_ELEMENTWISE_RANDOM_H
#define LT_BACKENDS_CPU_ELEMENTWISE_RANDOM_H

#include "backends/cpu/kernels/hash.h"

/* The inner loop counts in 32 bits. The high bits of a position go into the key, which therefore seldom changes. */
typedef struct lt_generator {
    const lt_hash_kernels *kernels;
    int64_t seed;
    uint64_t stream;

    /* These start as zeros. */
    uint64_t key;
    int64_t last_position; /* The last position for which `key` is valid. */
} lt_generator;

/* Draws the numbers at `count` positions that lie `step` apart. */
void lt_draw_row(lt_generator *g, int64_t position, int64_t step, float *out, int64_t count);

#endif
