/* Copies and sums the rows of an integer product, for the type `source` that the including file defines. The inner
 * loops have fixed lengths, so that compilers vectorise them. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_INTEGER_SOURCES_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_INTEGER_SOURCES_H

#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/kernels/simd/vec.h"

#define LONG_CHUNK (VEC_LANES == 16 ? 64 : 32)

VEC_INLINE void copy_chunk(const uint8_t *restrict from, source *restrict to, uint8_t flip, int length) {
    for (int i = 0; i < length; i++)
        to[i] = (source)(from[i] ^ flip);
}

/* A pixel's last chunk is moved back so that it ends with the pixel, and overlaps the chunk before. */
VEC_INLINE void copy_in_chunks(lt_source_copy copy, int length) {
    for (; copy.pixels > 0; copy.pixels--, copy.from += copy.from_stride, copy.to += copy.to_stride) {
        int64_t last = copy.channels - length;
        for (int64_t i = 0; i < last; i += length)
            copy_chunk(copy.from + i, (source *)copy.to + i, copy.flip, length);
        copy_chunk(copy.from + last, (source *)copy.to + last, copy.flip, length);
    }
}

static void copy_sources(const lt_source_copy *copy) {
    if (copy->channels >= LONG_CHUNK)
        copy_in_chunks(*copy, LONG_CHUNK);
    else if (copy->channels >= 8)
        copy_in_chunks(*copy, 8);
    else
        copy_in_chunks(*copy, 1);
}

__attribute__((unused)) static void sum_rows(const lt_integer_gemm *gemm, int32_t *sums) {
    for (int64_t row = 0; row < gemm->rows; row++) {
        uint32_t sum = 0;
        for (int64_t segment = 0; segment < gemm->segments; segment++) {
            const source *terms = (const source *)(gemm->sources[row] + segment * gemm->segment_stride);
            int64_t k = 0;
            for (; k + LONG_CHUNK <= gemm->length; k += LONG_CHUNK)
                for (int i = 0; i < LONG_CHUNK; i++)
                    sum += (uint32_t)terms[k + i];
            for (; k < gemm->length; k++)
                sum += (uint32_t)terms[k];
        }
        sums[row] = (int32_t)sum;
    }
}

#endif
