/* A vector of VEC_LANES floats, for the instruction set that this file is being compiled for. Every header below
 * defines the same names, and vec_scalar.h says what each one means. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_H

#include <stdbool.h>
#include <stdint.h>

#include "base/sanitizer.h"

/* Kernels rely on inlining and unrolling to keep small arrays of vectors in registers. With a sanitizer's checks in
 * every copy, that would take minutes to compile. Clang gets no count, because it would then unroll before it knows the
 * loop's bounds. */
#if defined(LT_ASAN) || defined(LT_QUICK_BUILD)
#define VEC_INLINE static inline
#define VEC_UNROLL
#elif defined(__clang__)
#define VEC_INLINE static inline __attribute__((always_inline))
#define VEC_UNROLL _Pragma("clang loop unroll(full)")
#else
#define VEC_INLINE static inline __attribute__((always_inline))
#define VEC_UNROLL _Pragma("GCC unroll 32")
#endif

/* Hides a loop's counter from the compiler. It would otherwise work out the final values of the loop's pointers
 * beforehand, which takes longer than a short loop does. */
#define VEC_HIDE(counter) __asm__("" : "+r"(counter))

#if defined(LT_BUILD_AVX512)
#include "backends/cpu/kernels/simd/vec_avx512.h"
#elif defined(LT_BUILD_AVX2)
#include "backends/cpu/kernels/simd/vec_avx2.h"
#elif defined(LT_BUILD_NEON)
#include "backends/cpu/kernels/simd/vec_neon.h"
#else
#include "backends/cpu/kernels/simd/vec_scalar.h"
#endif

/* These two accept any count, and clamp it to [0, VEC_LANES]. */
VEC_INLINE vec vec_load_upto(const float *from, int64_t count) {
    return count >= VEC_LANES ? vec_load(from) : count > 0 ? vec_load_part(from, (int)count) : vec_zero();
}

VEC_INLINE void vec_store_upto(float *to, vec x, int64_t count) {
    if (count >= VEC_LANES)
        vec_store(to, x);
    else if (count > 0)
        vec_store_part(to, x, (int)count);
}

VEC_INLINE vec vec_neg(vec x) {
    return vec_xor(x, vec_set(-0.0F));
}

VEC_INLINE vec vec_abs(vec x) {
    return vec_and(x, vec_set_bits(0x7fffffff));
}

VEC_INLINE vec vec_copysign(vec magnitude, vec sign) {
    return vec_or(vec_abs(magnitude), vec_and(sign, vec_set(-0.0F)));
}

VEC_INLINE vec_mask vec_is_nan(vec x) {
    return vec_mask_not(vec_eq(x, x));
}

/* 2 to the power n, for a whole n from -126 to 127. Adding 2^23 leaves the biased exponent in the lowest bits. */
VEC_INLINE vec vec_pow2(vec n) {
    return vec_bits_to_exponent(vec_add(n, vec_set(0x1p23F + 127)));
}

/* A positive normal x is vec_mantissa(x), from 1 to below 2, times 2 to the power vec_exponent(x). */
VEC_INLINE vec vec_exponent(vec x) {
    return vec_sub(vec_or(vec_exponent_to_bits(x), vec_set(0x1p23F)), vec_set(0x1p23F + 127));
}

VEC_INLINE vec vec_mantissa(vec x) {
    return vec_or(vec_and(x, vec_set_bits(0x007fffff)), vec_set(1.0F));
}

#endif
