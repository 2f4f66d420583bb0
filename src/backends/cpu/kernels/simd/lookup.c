/* Looks up a vector of bytes at once, with the instructions that shuffle bytes. */
#include "backends/cpu/kernels/lookup.h"

#include <string.h>

#include "backends/cpu/kernels/simd/vec.h"
#include "base/integers.h"

#define PIECE 16
#define HALF (LT_TABLE_SIZE / 2)

#if VEC_LANES > 1
typedef uint8_t bytes __attribute__((vector_size(4 * VEC_LANES)));
typedef int8_t signed_bytes __attribute__((vector_size(4 * VEC_LANES)));
#else
typedef uint8_t bytes;
#endif

#if defined(LT_BUILD_AVX512) || defined(LT_BUILD_AVX2)
/* A shuffle selects from a piece of 16 bytes by an index's low bits, and gives 0 for a negative index. */
VEC_INLINE bytes shuffled(const uint8_t *piece, bytes indices) {
#if defined(LT_BUILD_AVX512)
    return (bytes)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)piece)), (__m512i)indices);
#else
    return (bytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)piece)),
                                      (__m256i)indices);
#endif
}

/* Each piece is stored as its exclusive or with the piece before, and the upper half as that with the lower half. */
static void prepare(lt_byte_table *table) {
    for (int i = 0; i < LT_TABLE_SIZE; i += HALF) {
        memcpy(table->prepared + i, table->values + i, PIECE);
        for (int k = i + PIECE; k < i + HALF; k++)
            table->prepared[k] = table->values[k] ^ table->values[k - PIECE];
    }
    for (int i = 0; i < HALF; i++)
        table->prepared[HALF + i] ^= table->prepared[i];
}

/* The index falls by 16 for each piece, so the pieces up to the code's own answer, and all but that one cancel. */
VEC_INLINE bytes look_up_vector(const lt_byte_table *table, bytes codes) {
    bytes indices = codes & (HALF - 1), lower = {0}, upper = {0};
    VEC_UNROLL
    for (int i = 0; i < HALF; i += PIECE, indices -= PIECE) {
        lower ^= shuffled(table->prepared + i, indices);
        upper ^= shuffled(table->prepared + HALF + i, indices);
    }
    return lower ^ (upper & (bytes)((signed_bytes)codes < 0));
}
#else
static void prepare(lt_byte_table *table) {
    (void)table;
}

VEC_INLINE bytes look_up_vector(const lt_byte_table *table, bytes codes) {
#if defined(LT_BUILD_NEON)
    /* The instruction selects from 64 bytes, and gives 0 for a larger index. */
    enum { QUARTER = HALF / 2 };
    bytes results = {0};
    VEC_UNROLL
    for (int i = 0; i < LT_TABLE_SIZE; i += QUARTER, codes -= QUARTER) {
        const uint8_t *at = table->values + i;
        uint8x16x4_t quarter = {{vld1q_u8(at), vld1q_u8(at + 16), vld1q_u8(at + 32), vld1q_u8(at + 48)}};
        results |= (bytes)vqtbl4q_u8(quarter, (uint8x16_t)codes);
    }
    return results;
#else
    return table->values[codes];
#endif
}
#endif

/* The last vector is moved back so that it ends with the row, and overlaps the one before. */
static void look_up(const lt_byte_table *restrict table, const uint8_t *codes, uint8_t *results, int64_t count) {
    const int64_t last = count - (int64_t)sizeof(bytes);
    for (int64_t i = 0; last < 0 && i < count; i++)
        results[i] = table->values[codes[i]];
    for (int64_t i = 0; last >= 0 && i < count; i += sizeof(bytes)) {
        bytes x;
        memcpy(&x, codes + lt_min(i, last), sizeof x);
        x = look_up_vector(table, x);
        memcpy(results + lt_min(i, last), &x, sizeof x);
    }
}

const lt_lookup_kernels LT_THIS_ISA(lt_lookup_kernels) = {prepare, look_up};
