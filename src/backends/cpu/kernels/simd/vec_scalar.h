/* Vectors of one float, in plain C. This header also defines the meaning of each operation. Include it only through
 * vec.h. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_SCALAR_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_SCALAR_H

#include <math.h>

#define VEC_LANES 1
#define VEC_REGISTERS 16

typedef float vec;
typedef bool vec_mask;

typedef union vec_pun {
    float value;
    uint32_t bits;
} vec_pun;

VEC_INLINE vec vec_zero(void) {
    return 0;
}

VEC_INLINE vec vec_set(float x) {
    return x;
}

VEC_INLINE vec vec_set_bits(uint32_t bits) {
    return (vec_pun){.bits = bits}.value;
}

/* No address needs to be aligned. */
VEC_INLINE vec vec_load(const float *from) {
    return *from; /* NOLINT(clang-analyzer-core.uninitialized.UndefReturn): it cannot tell what a loop has filled */
}

VEC_INLINE void vec_store(float *to, vec x) {
    *to = x;
}

/* These two touch `count` floats only, from 0 to VEC_LANES. The other lanes load as zero. */
VEC_INLINE vec vec_load_part(const float *from, int count) {
    return count > 0 ? *from : 0;
}

VEC_INLINE void vec_store_part(float *to, vec x, int count) {
    if (count > 0)
        *to = x;
}

VEC_INLINE vec vec_add(vec a, vec b) {
    return a + b;
}

VEC_INLINE vec vec_sub(vec a, vec b) {
    return a - b;
}

VEC_INLINE vec vec_mul(vec a, vec b) {
    return a * b;
}

VEC_INLINE vec vec_div(vec a, vec b) {
    return a / b;
}

/* a * b + c. The vector instruction sets round once, and this one may round twice. */
VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}

/* Like vec_fma, but forces the result into the register of `sum`. Otherwise GCC spills a tile that fills all the
 * registers. */
VEC_INLINE vec vec_accumulate(vec sum, vec a, vec b) {
    return vec_fma(a, b, sum);
}

VEC_INLINE vec vec_accumulate_scaled(vec sum, float a, vec b) {
    return vec_accumulate(sum, vec_set(a), b);
}

/* c - a * b */
VEC_INLINE vec vec_fnma(vec a, vec b, vec c) {
    return c - a * b;
}

VEC_INLINE vec vec_sqrt(vec x) {
    return sqrtf(x);
}

/* Both give `b` if either operand is NaN, so vec_max(bound, x) keeps a NaN in x. */
VEC_INLINE vec vec_min(vec a, vec b) {
    return a < b ? a : b;
}

VEC_INLINE vec vec_max(vec a, vec b) {
    return a > b ? a : b;
}

/* The maximum of two operands whose sign bits are clear. NaN counts as larger than infinity, so it is never lost. */
VEC_INLINE vec vec_max_magnitude(vec a, vec b) {
    return (vec_pun){a}.bits > (vec_pun){b}.bits ? a : b;
}

/* Rounds to the nearest whole number, with ties to even. */
VEC_INLINE vec vec_round(vec x) {
    return nearbyintf(x);
}

VEC_INLINE vec vec_floor(vec x) {
    return floorf(x);
}

VEC_INLINE vec vec_ceil(vec x) {
    return ceilf(x);
}

VEC_INLINE vec vec_and(vec a, vec b) {
    return vec_set_bits((vec_pun){a}.bits & (vec_pun){b}.bits);
}

VEC_INLINE vec vec_or(vec a, vec b) {
    return vec_set_bits((vec_pun){a}.bits | (vec_pun){b}.bits);
}

VEC_INLINE vec vec_xor(vec a, vec b) {
    return vec_set_bits((vec_pun){a}.bits ^ (vec_pun){b}.bits);
}

/* Shifts the bits left by 23. */
VEC_INLINE vec vec_bits_to_exponent(vec x) {
    return vec_set_bits((vec_pun){x}.bits << 23);
}

/* Shifts the bits right by 23, filling with zeros. */
VEC_INLINE vec vec_exponent_to_bits(vec x) {
    return vec_set_bits((vec_pun){x}.bits >> 23);
}

/* Comparisons with NaN are false. */
VEC_INLINE vec_mask vec_eq(vec a, vec b) {
    return a == b;
}

VEC_INLINE vec_mask vec_lt(vec a, vec b) {
    return a < b;
}

VEC_INLINE vec_mask vec_le(vec a, vec b) {
    return a <= b;
}

VEC_INLINE vec_mask vec_mask_and(vec_mask a, vec_mask b) {
    return a && b;
}

VEC_INLINE vec_mask vec_mask_or(vec_mask a, vec_mask b) {
    return a || b;
}

VEC_INLINE vec_mask vec_mask_not(vec_mask mask) {
    return !mask;
}

VEC_INLINE bool vec_mask_any(vec_mask mask) {
    return mask;
}

VEC_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false) {
    return mask ? if_true : if_false;
}

/* Lane i is the lane of x that lane i of `lanes` names, or unspecified if there is no such lane. */
VEC_INLINE vec vec_permute(vec x, vec lanes) {
    (void)lanes;
    return x;
}

VEC_INLINE float vec_sum_lanes(vec x) {
    return x;
}

/* The maximum over all lanes. It is unspecified if a lane is NaN. */
VEC_INLINE float vec_max_lanes(vec x) {
    return x;
}

/* Transposes a square of VEC_LANES rows in place. */
VEC_INLINE void vec_transpose(vec *rows) {
    (void)rows;
}

#endif
