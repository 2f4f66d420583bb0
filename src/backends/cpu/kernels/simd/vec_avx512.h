/* Vectors for AVX-512. Include this header only through vec.h. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_AVX512_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_AVX512_H

#include <immintrin.h>

#define VEC_LANES 16
#define VEC_REGISTERS 32

typedef __m512 vec;
typedef __mmask16 vec_mask;

VEC_INLINE vec vec_zero(void) {
    return _mm512_setzero_ps();
}

VEC_INLINE vec vec_set(float x) {
    return _mm512_set1_ps(x);
}

VEC_INLINE vec vec_set_bits(uint32_t bits) {
    return _mm512_castsi512_ps(_mm512_set1_epi32((int)bits));
}

VEC_INLINE vec vec_load(const float *from) {
    return _mm512_loadu_ps(from);
}

VEC_INLINE void vec_store(float *to, vec x) {
    _mm512_storeu_ps(to, x);
}

VEC_INLINE vec vec_load_part(const float *from, int count) {
    return _mm512_maskz_loadu_ps((vec_mask)((1U << count) - 1), from);
}

VEC_INLINE void vec_store_part(float *to, vec x, int count) {
    _mm512_mask_storeu_ps(to, (vec_mask)((1U << count) - 1), x);
}

VEC_INLINE vec vec_add(vec a, vec b) {
    return _mm512_add_ps(a, b);
}

VEC_INLINE vec vec_sub(vec a, vec b) {
    return _mm512_sub_ps(a, b);
}

VEC_INLINE vec vec_mul(vec a, vec b) {
    return _mm512_mul_ps(a, b);
}

VEC_INLINE vec vec_div(vec a, vec b) {
    return _mm512_div_ps(a, b);
}

VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

VEC_INLINE vec vec_accumulate(vec sum, vec a, vec b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

VEC_INLINE vec vec_accumulate_scaled(vec sum, float a, vec b) {
    return vec_accumulate(sum, vec_set(a), b);
}

VEC_INLINE vec vec_fnma(vec a, vec b, vec c) {
    return _mm512_fnmadd_ps(a, b, c);
}

VEC_INLINE vec vec_sqrt(vec x) {
    return _mm512_sqrt_ps(x);
}

VEC_INLINE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}

VEC_INLINE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}

VEC_INLINE vec vec_max_magnitude(vec a, vec b) {
    return _mm512_castsi512_ps(_mm512_max_epi32(_mm512_castps_si512(a), _mm512_castps_si512(b)));
}

VEC_INLINE vec vec_round(vec x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_floor(vec x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_ceil(vec x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_and(vec a, vec b) {
    return _mm512_and_ps(a, b);
}

VEC_INLINE vec vec_or(vec a, vec b) {
    return _mm512_or_ps(a, b);
}

VEC_INLINE vec vec_xor(vec a, vec b) {
    return _mm512_xor_ps(a, b);
}

VEC_INLINE vec vec_bits_to_exponent(vec x) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23));
}

VEC_INLINE vec vec_exponent_to_bits(vec x) {
    return _mm512_castsi512_ps(_mm512_srli_epi32(_mm512_castps_si512(x), 23));
}

VEC_INLINE vec_mask vec_eq(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

VEC_INLINE vec_mask vec_lt(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

VEC_INLINE vec_mask vec_le(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}

VEC_INLINE vec_mask vec_mask_and(vec_mask a, vec_mask b) {
    return a & b;
}

VEC_INLINE vec_mask vec_mask_or(vec_mask a, vec_mask b) {
    return a | b;
}

VEC_INLINE vec_mask vec_mask_not(vec_mask mask) {
    return (vec_mask)~mask;
}

VEC_INLINE bool vec_mask_any(vec_mask mask) {
    return mask != 0;
}

VEC_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false) {
    return _mm512_mask_blend_ps(mask, if_false, if_true);
}

VEC_INLINE vec vec_permute(vec x, vec lanes) {
    return _mm512_permutexvar_ps(_mm512_cvttps_epi32(lanes), x);
}

VEC_INLINE float vec_sum_lanes(vec x) {
    return _mm512_reduce_add_ps(x);
}

VEC_INLINE float vec_max_lanes(vec x) {
    return _mm512_reduce_max_ps(x);
}

VEC_INLINE void vec_transpose(vec *rows) {
    vec pairs[16], quads[16];
    VEC_UNROLL
    for (int i = 0; i < 16; i += 2) {
        pairs[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
    }
    VEC_UNROLL
    for (int i = 0; i < 16; i += 2) {
        int from = (i & 12) + (i >> 1 & 1);
        quads[i] = _mm512_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[i + 1] = _mm512_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    VEC_UNROLL
    for (int i = 0; i < 4; i++) {
        vec upper_even = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88);
        vec upper_odd = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xdd);
        vec lower_even = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88);
        vec lower_odd = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xdd);
        rows[i] = _mm512_shuffle_f32x4(upper_even, lower_even, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(upper_odd, lower_odd, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(upper_even, lower_even, 0xdd);
        rows[i + 12] = _mm512_shuffle_f32x4(upper_odd, lower_odd, 0xdd);
    }
}

#endif
