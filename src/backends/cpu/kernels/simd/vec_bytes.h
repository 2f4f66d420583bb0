/* Loads and stores that convert between bytes in memory and vectors of 32-bit words. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_BYTES_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_BYTES_H

#include "backends/cpu/kernels/simd/vec_typed.h"

#if VEC_LANES > 1
#define INTEGERS_OF(x) ((words) __builtin_convertvector(x, signed_words))
#else
#define INTEGERS_OF(x) ((words)(int32_t)(x))
#endif

VEC_INLINE words words_set(int32_t x) {
    return WORDS_OF(vec_set_bits((uint32_t)x));
}

/* Loading extends with zeros. Storing keeps each word's lowest byte. */
#if defined(LT_BUILD_AVX512)
VEC_INLINE words words_of_bytes(const void *from) {
    return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

VEC_INLINE void store_low_bytes(void *to, words x) {
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)x));
}
#elif defined(LT_BUILD_AVX2)
VEC_INLINE words words_of_bytes(const void *from) {
    return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
}

VEC_INLINE void store_low_bytes(void *to, words x) {
    __m256i low = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}
#elif defined(LT_BUILD_NEON)
VEC_INLINE words words_of_bytes(const void *from) {
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (words)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

VEC_INLINE void store_low_bytes(void *to, words x) {
    uint16x4_t low = vmovn_u32((uint32x4_t)x);
    uint32_t bytes = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(low, low))), 0);
    memcpy(to, &bytes, sizeof bytes);
}
#else
VEC_INLINE words words_of_bytes(const void *from) {
    return *(const uint8_t *)from;
}

VEC_INLINE void store_low_bytes(void *to, words x) {
    *(uint8_t *)to = (uint8_t)x;
}
#endif

/* Code size counts towards the memory budget, so a partial load or store is inlined only if it is a single
 * instruction. */
#if defined(LT_BUILD_AVX512)
VEC_INLINE words words_of_bytes_part(const void *from, int64_t count) {
    return (words)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), from));
}

VEC_INLINE void store_low_bytes_part(void *to, words x, int64_t count) {
    _mm_mask_storeu_epi8(to, (__mmask16)((1U << count) - 1), _mm512_cvtepi32_epi8((__m512i)x));
}
#else
__attribute__((noinline, unused)) static words words_of_bytes_part(const void *from, int64_t count) {
    uint8_t bytes[VEC_LANES] = {0};
    return words_of_bytes(memcpy(bytes, from, (size_t)count));
}

__attribute__((noinline, unused)) static void store_low_bytes_part(void *to, words x, int64_t count) {
    uint8_t bytes[VEC_LANES];
    store_low_bytes(bytes, x);
    memcpy(to, bytes, (size_t)count);
}
#endif

/* These two accept any positive count, and touch at most that many bytes. */
VEC_INLINE words words_of_bytes_upto(const void *from, int64_t count) {
    return VEC_LANES == 1 || count >= VEC_LANES ? words_of_bytes(from) : words_of_bytes_part(from, count);
}

VEC_INLINE void store_low_bytes_upto(void *to, words x, int64_t count) {
    if (VEC_LANES == 1 || count >= VEC_LANES)
        store_low_bytes(to, x);
    else
        store_low_bytes_part(to, x, count);
}

#endif
