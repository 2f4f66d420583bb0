/* Vectors for 64-bit Arm. Include this header only through vec.h. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_NEON_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_NEON_H

#include <arm_neon.h>

#define VEC_LANES 4
#define VEC_REGISTERS 32

typedef float32x4_t vec;
typedef uint32x4_t vec_mask;

VEC_INLINE vec vec_zero(void) {
    return vdupq_n_f32(0);
}

VEC_INLINE vec vec_set(float x) {
    return vdupq_n_f32(x);
}

VEC_INLINE vec vec_set_bits(uint32_t bits) {
    return vreinterpretq_f32_u32(vdupq_n_u32(bits));
}

VEC_INLINE vec vec_load(const float *from) {
    return vld1q_f32(from);
}

VEC_INLINE void vec_store(float *to, vec x) {
    vst1q_f32(to, x);
}

VEC_INLINE vec vec_load_part(const float *from, int count) {
    if (count == VEC_LANES)
        return vec_load(from);
    vec x = vec_zero();
    if (count > 0)
        x = vld1q_lane_f32(from, x, 0);
    if (count > 1)
        x = vld1q_lane_f32(from + 1, x, 1);
    if (count > 2)
        x = vld1q_lane_f32(from + 2, x, 2);
    return x;
}

VEC_INLINE void vec_store_part(float *to, vec x, int count) {
    if (count > 0)
        vst1q_lane_f32(to, x, 0);
    if (count > 1)
        vst1q_lane_f32(to + 1, x, 1);
    if (count > 2)
        vst1q_lane_f32(to + 2, x, 2);
    if (count > 3)
        vst1q_lane_f32(to + 3, x, 3);
}

VEC_INLINE vec vec_add(vec a, vec b) {
    return vaddq_f32(a, b);
}

VEC_INLINE vec vec_sub(vec a, vec b) {
    return vsubq_f32(a, b);
}

VEC_INLINE vec vec_mul(vec a, vec b) {
    return vmulq_f32(a, b);
}

VEC_INLINE vec vec_div(vec a, vec b) {
    return vdivq_f32(a, b);
}

VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}

VEC_INLINE vec vec_accumulate(vec sum, vec a, vec b) {
    return vec_fma(a, b, sum);
}

VEC_INLINE vec vec_accumulate_scaled(vec sum, float a, vec b) {
    /* Without `volatile`, GCC hoists so many loads above this that it spills registers. */
    __asm__ volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(b), "w"(a));
    return sum;
}

VEC_INLINE vec vec_fnma(vec a, vec b, vec c) {
    return vfmsq_f32(c, a, b);
}

VEC_INLINE vec vec_sqrt(vec x) {
    return vsqrtq_f32(x);
}

VEC_INLINE vec vec_min(vec a, vec b) {
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

VEC_INLINE vec vec_max(vec a, vec b) {
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

VEC_INLINE vec vec_max_magnitude(vec a, vec b) {
    return vreinterpretq_f32_u32(vmaxq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}

VEC_INLINE vec vec_round(vec x) {
    return vrndnq_f32(x);
}

VEC_INLINE vec vec_floor(vec x) {
    return vrndmq_f32(x);
}

VEC_INLINE vec vec_ceil(vec x) {
    return vrndpq_f32(x);
}

VEC_INLINE vec vec_and(vec a, vec b) {
    return vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}

VEC_INLINE vec vec_or(vec a, vec b) {
    return vreinterpretq_f32_u32(vorrq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}

VEC_INLINE vec vec_xor(vec a, vec b) {
    return vreinterpretq_f32_u32(veorq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}

VEC_INLINE vec vec_bits_to_exponent(vec x) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23));
}

VEC_INLINE vec vec_exponent_to_bits(vec x) {
    return vreinterpretq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(x), 23));
}

VEC_INLINE vec_mask vec_eq(vec a, vec b) {
    return vceqq_f32(a, b);
}

VEC_INLINE vec_mask vec_lt(vec a, vec b) {
    return vcltq_f32(a, b);
}

VEC_INLINE vec_mask vec_le(vec a, vec b) {
    return vcleq_f32(a, b);
}

VEC_INLINE vec_mask vec_mask_and(vec_mask a, vec_mask b) {
    return vandq_u32(a, b);
}

VEC_INLINE vec_mask vec_mask_or(vec_mask a, vec_mask b) {
    return vorrq_u32(a, b);
}

VEC_INLINE vec_mask vec_mask_not(vec_mask mask) {
    return vmvnq_u32(mask);
}

VEC_INLINE bool vec_mask_any(vec_mask mask) {
    return vmaxvq_u32(mask) != 0;
}

VEC_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false) {
    return vbslq_f32(mask, if_true, if_false);
}

VEC_INLINE vec vec_permute(vec x, vec lanes) {
    uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), vcvtq_u32_f32(lanes), 0x04040404);
    return vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(x), vreinterpretq_u8_u32(bytes)));
}

VEC_INLINE float vec_sum_lanes(vec x) {
    return vaddvq_f32(x);
}

VEC_INLINE float vec_max_lanes(vec x) {
    return vmaxvq_f32(x);
}

VEC_INLINE void vec_transpose(vec *rows) {
    vec even_low = vzip1q_f32(rows[0], rows[2]), even_high = vzip2q_f32(rows[0], rows[2]);
    vec odd_low = vzip1q_f32(rows[1], rows[3]), odd_high = vzip2q_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(even_low, odd_low);
    rows[1] = vzip2q_f32(even_low, odd_low);
    rows[2] = vzip1q_f32(even_high, odd_high);
    rows[3] = vzip2q_f32(even_high, odd_high);
}

#endif
