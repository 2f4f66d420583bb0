/* A keyed hash of a counter, as uniform random numbers. */
#ifndef LT_BACKENDS_CPU_KERNELS_HASH_H
#define LT_BACKENDS_CPU_KERNELS_HASH_H

#include <stdint.h>

#include "backends/cpu/kernels/dispatch.h"

/* A bijection in which every bit of `x` changes about half of the result's. The constants are Wellons's lowbias32. */
static inline uint32_t lt_mix32(uint32_t x) {
    x = (x ^ x >> 16) * 0x7feb352dU;
    x = (x ^ x >> 15) * 0x846ca68bU;
    return x ^ x >> 16;
}

/* In [0, 1). With half of the key between the two rounds, no key gives another's numbers in a simple new order. */
static inline float lt_uniform(uint64_t key, uint32_t counter) {
    uint32_t bits = lt_mix32(lt_mix32(counter + (uint32_t)key) ^ (uint32_t)(key >> 32));
    return (float)(int32_t)(bits >> 8) * 0x1p-24F;
}

typedef struct lt_hash_kernels {
    /* out[i] = lt_uniform(key, first + i * step) */
    void (*draw)(uint64_t key, uint32_t first, uint32_t step, float *out, int64_t count);
} lt_hash_kernels;

LT_DECLARE_TABLES(lt_hash_kernels, lt_hash_kernels);

#endif
