/* Copies and sums the rows of an integer product, for the type `source` that the including file defines. The inner
 * loops have fixed lengths, so that compilers vectorise them. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_INTEGER_SOURCES_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_INTEGER_SOURCES_H

#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/kernels/simd/vec.h"

#define LONG_CHUNK (VEC_LANES == 16 ? 64 : 32)
#define SHORT_CHUNK 8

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
    else if (copy->channels >= SHORT_CHUNK)
        copy_in_chunks(*copy, SHORT_CHUNK);
    else
        copy_in_chunks(*copy, 1);
}

/* Adds the whole chunks from term `k` on to `lanes`, and returns where they end. */
VEC_INLINE int64_t add_chunks(const source *terms, int64_t k, int64_t end, uint32_t *restrict lanes, int length) {
    for (; k + length <= end; k += length)
        for (int i = 0; i < length; i++)
            lanes[i] += (uint32_t)terms[k + i];
    return k;
}

static void sum_rows(const lt_integer_gemm *gemm, int32_t *sums) {
    enum { LANES = 16 };
    for (int64_t row = 0; row < gemm->rows; row++) {
        uint32_t lanes[LANES] = {0}, fewer[SHORT_CHUNK] = {0}, sum = 0;
        for (int64_t segment = 0; segment < gemm->segments; segment++) {
            const source *terms = (const source *)(gemm->sources[row] + segment * gemm->segment_stride);
            int64_t k = add_chunks(terms, 0, gemm->length, lanes, LANES);
            k = add_chunks(terms, k, gemm->length, fewer, SHORT_CHUNK);
            add_chunks(terms, k, gemm->length, &sum, 1);
        }
        for (int i = 0; i < SHORT_CHUNK; i++)
            sum += lanes[i] + lanes[SHORT_CHUNK + i] + fewer[i];
        sums[row] = (int32_t)sum;
    }
}

#endif
