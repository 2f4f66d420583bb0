/* The step of an integer product on x86 without dot product instructions. It takes two 16-bit terms. The instruction
 * for bytes (vpmaddubsw) is of no use, since it adds two products in 16 bits and saturates. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_INTEGER_WORDS_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_INTEGER_WORDS_H

#include "backends/cpu/kernels/simd/vec_bytes.h"

#define TERMS 2
#define STEP_COST 1.4
typedef int16_t source;
typedef words step_terms;

VEC_INLINE step_terms broadcast_sources(const void *at) {
    int32_t pair;
    memcpy(&pair, at, sizeof pair);
    return words_set(pair);
}

/* The two instructions are one statement, so that all the steps of a tile can share one register for their products. */
VEC_INLINE words add_step(words sums, step_terms sources, step_terms weights) {
    words products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(sources), "v"(weights));
    return sums;
}

#endif
