/* Loads and stores of vectors whose elements are kept as float32, float16 or bfloat16. With a constant type they
 * compile to the plain instructions, and otherwise to a branch that is always predicted. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_TYPED_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_TYPED_H

#include <math.h>
#include <string.h>

#include "backends/cpu/kernels/convert.h"
#include "backends/cpu/kernels/simd/vec.h"
#include "base/elements.h"

#define F16_OVERFLOW 65520.0F /* The least magnitude that rounds to infinity in float16. */

/* `halves` has 16 bits for each lane, and `words` 32. The compiler offers the operators on both. */
#if VEC_LANES > 1
typedef uint32_t words __attribute__((vector_size(4 * VEC_LANES)));
typedef int32_t signed_words __attribute__((vector_size(4 * VEC_LANES)));
#define WORDS_OF(x) ((words)(x))
#define VEC_OF(bits) ((vec)(bits))
#define VEC_OF_INTEGERS(x) ((vec) __builtin_convertvector((signed_words)(x), vec))
#else
typedef uint32_t words;
#define WORDS_OF(x) ((vec_pun){.value = (x)}.bits)
#define VEC_OF(bits) vec_set_bits(bits)
#define VEC_OF_INTEGERS(x) ((float)(int32_t)(x))
#endif

/* HALVES_CUT narrows words to halves, and requires each word to be below 2^16. */
#if defined(LT_BUILD_AVX512)
typedef __m256i halves;
#define HALVES_EXTEND(x) ((words)_mm512_cvtepu16_epi32(x))
#define HALVES_EXTEND_SIGN(x) ((words)_mm512_cvtepi16_epi32(x))
#define HALVES_CUT(x) _mm512_cvtepi32_epi16((__m512i)(x))
#define VEC_OF_F16(x) _mm512_cvtph_ps(x)
#define F16_OF(x) _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)
#elif defined(LT_BUILD_AVX2)
typedef __m128i halves;
#define HALVES_OF_BITS(low, high) _mm_set_epi64x((long long)(high), (long long)(low))
#define HALVES_EXTEND(x) ((words)_mm256_cvtepu16_epi32(x))
#define HALVES_EXTEND_SIGN(x) ((words)_mm256_cvtepi16_epi32(x))
#define HALVES_CUT(x) _mm_packus_epi32(_mm256_castsi256_si128((__m256i)(x)), _mm256_extracti128_si256((__m256i)(x), 1))
#define VEC_OF_F16(x) _mm256_cvtph_ps(x)
#define F16_OF(x) _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)
#elif defined(LT_BUILD_NEON)
typedef uint16x4_t halves;
#define HALVES_OF_BITS(low, high) vcreate_u16(low)
#define HALVES_EXTEND(x) ((words)vmovl_u16(x))
#define HALVES_EXTEND_SIGN(x) ((words)vmovl_s16(vreinterpret_s16_u16(x)))
#define HALVES_CUT(x) vmovn_u32((uint32x4_t)(x))
#define VEC_OF_F16(x) vcvt_f32_f16(vreinterpret_f16_u16(x))
#define F16_OF(x) vreinterpret_u16_f16(vcvt_f16_f32(x))
#else
typedef uint16_t halves;
#define HALVES_OF_BITS(low, high) ((halves)(low))
#define HALVES_EXTEND(x) ((words)(x))
#define HALVES_EXTEND_SIGN(x) ((words)(int16_t)(x))
#define HALVES_CUT(x) ((halves)(x))
#define VEC_OF_F16(x) lt_float_of_f16(x)
#define F16_OF(x) lt_f16_of_float(x)
#endif

/* These two touch `count` elements only, which is below VEC_LANES. The other lanes load as zero. */
#if defined(LT_BUILD_AVX512)
VEC_INLINE halves halves_load_part(const void *from, int count) {
    return _mm256_maskz_loadu_epi16((__mmask16)((1U << count) - 1), from);
}

VEC_INLINE void halves_store_part(void *to, halves x, int count) {
    _mm256_mask_storeu_epi16(to, (__mmask16)((1U << count) - 1), x);
}
#else
/* Loads pieces of four, two and one elements, starting with the last piece. */
__attribute__((noinline, unused)) static halves halves_load_part(const void *from, int count) {
    uint64_t quarters[2] = {0}, rest = 0;
    uint32_t two = 0;
    if (count & 1)
        rest = ((const uint16_t *)from)[count - 1];
    if (count & 2)
        rest = rest << 32 | *(uint32_t *)memcpy(&two, (const uint16_t *)from + (count & 4), sizeof two);
    quarters[count >> 2] = rest;
    if (count & 4)
        memcpy(quarters, from, sizeof *quarters);
    return HALVES_OF_BITS(quarters[0], quarters[1]);
}

__attribute__((noinline, unused)) static void halves_store_part(void *to, halves x, int count) {
    memcpy(to, &x, (size_t)count * sizeof(uint16_t));
}
#endif

/* These two take any count, as vec_load_upto does. */
VEC_INLINE halves halves_load(const void *from, int64_t count) {
    if (count < VEC_LANES)
        return halves_load_part(from, count > 0 ? (int)count : 0);
    halves x;
    memcpy(&x, from, sizeof x);
    return x;
}

VEC_INLINE void halves_store(void *to, halves x, int64_t count) {
    if (count >= VEC_LANES)
        memcpy(to, &x, sizeof x);
    else if (count > 0)
        halves_store_part(to, x, (int)count);
}

/* Each lane's bfloat16, in the low half of its word. Ties go to even. */
VEC_INLINE words bf16_words_of(vec x) {
    words bits = WORDS_OF(vec_select(vec_eq(x, x), x, vec_set(NAN)));
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

VEC_INLINE halves bf16_of(vec x) {
#if defined(VEC_WITH_BF16_INSTRUCTIONS) && defined(LT_BUILD_AVX512)
    halves result;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(result) : "v"(x));
    return result;
#else
    words bits = bf16_words_of(x);
    return HALVES_CUT(bits);
#endif
}

/* Sets the flag if one of the first `count` magnitudes overflows. The other lanes are not stored, and may hold
 * anything. */
__attribute__((noinline, unused)) static void note_overflow(atomic_bool *overflowed, const float *sizes,
                                                            int64_t count) {
    for (int i = 0; overflowed && i < VEC_LANES && i < count; i++)
        if (sizes[i] >= F16_OVERFLOW && sizes[i] < INFINITY)
            atomic_store_explicit(overflowed, true, memory_order_relaxed);
}

VEC_INLINE halves f16_of(vec x, int64_t count, atomic_bool *overflowed) {
    halves result = F16_OF(x);
    if (__builtin_expect(vec_mask_any(vec_le(vec_set(F16_OVERFLOW), vec_abs(x))), 0)) {
        float sizes[VEC_LANES];
        vec_store(sizes, vec_abs(x));
        note_overflow(overflowed, sizes, count);
    }
    return result;
}

VEC_INLINE vec widened(lt_dtype dtype, halves x) {
    return dtype == LT_F16 ? VEC_OF_F16(x) : VEC_OF(HALVES_EXTEND(x) << 16);
}

/* Code size counts towards the memory budget, so a load that takes more than a few instructions is not inlined. */
__attribute__((noinline, unused)) static vec load_apart(lt_dtype dtype, const uint16_t *from, int64_t count) {
    return widened(dtype, halves_load(from, count));
}

/* Loads up to `count` elements of an array, starting at `index`. */
VEC_INLINE vec vec_load_as(lt_dtype dtype, const void *array, int64_t index, int64_t count) {
    if (dtype == LT_F32)
        return vec_load_upto((const float *)array + index, count);
    const uint16_t *from = (const uint16_t *)array + index;
    bool apart = VEC_LANES == 1 || (VEC_LANES < 16 && count < VEC_LANES);
    return apart ? load_apart(dtype, from, count) : widened(dtype, halves_load(from, count));
}

VEC_INLINE void vec_store_as(lt_narrowing as, void *array, int64_t index, vec x, int64_t count) {
    if (as.dtype == LT_F32)
        vec_store_upto((float *)array + index, x, count);
    else
        halves_store((uint16_t *)array + index, as.dtype == LT_F16 ? f16_of(x, count, as.overflowed) : bf16_of(x),
                     count);
}

/* Loads weights from a panel in the format LT_PANEL_SCALED, without applying their columns' scales. */
VEC_INLINE vec vec_load_scaled(const void *integers, vec anchor) {
    return vec_sub(VEC_OF(WORDS_OF(anchor) + HALVES_EXTEND_SIGN(halves_load(integers, VEC_LANES))), anchor);
}

/* Calls `function` with the type as a constant, after its other arguments. */
#define WITH_TYPE(function, dtype, ...)                                                                                \
    ((dtype) == LT_F32   ? function(__VA_ARGS__, LT_F32)                                                               \
     : (dtype) == LT_F16 ? function(__VA_ARGS__, LT_F16)                                                               \
                         : function(__VA_ARGS__, LT_BF16))

/* Like WITH_TYPE, for a large function. To save code size, the two 16-bit types share one copy and branch inside it. */
#define WITH_HALVES_APART(function, dtype, ...)                                                                        \
    ((dtype) == LT_F32 ? function(__VA_ARGS__, LT_F32) : function(__VA_ARGS__, (dtype) == LT_F16 ? LT_F16 : LT_BF16))

#endif
