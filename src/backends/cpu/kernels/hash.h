/* The inner loop of the random primitive. */
#ifndef LT_BACKENDS_CPU_KERNELS_HASH_H
#define LT_BACKENDS_CPU_KERNELS_HASH_H

#include <stdint.h>

#include "backends/cpu/kernels/dispatch.h"

typedef struct lt_hash_kernels {
    /* Sets out[i] to lt_uniform(key, first + i * step). */
    void (*draw)(uint64_t key, uint32_t first, uint32_t step, float *out, int64_t count);
} lt_hash_kernels;

LT_DECLARE_TABLES(lt_hash_kernels, lt_hash_kernels);

#endif
