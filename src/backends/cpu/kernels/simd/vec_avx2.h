/* Vectors for AVX2 with FMA. Include this header only through vec.h. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_AVX2_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_AVX2_H

#include <immintrin.h>

#define VEC_LANES 8
#define VEC_REGISTERS 16

typedef __m256 vec;
typedef __m256 vec_mask;

VEC_INLINE vec vec_zero(void) {
    return _mm256_setzero_ps();
}

VEC_INLINE vec vec_set(float x) {
    return _mm256_set1_ps(x);
}

VEC_INLINE vec vec_set_bits(uint32_t bits) {
    return _mm256_castsi256_ps(_mm256_set1_epi32((int)bits));
}

VEC_INLINE vec vec_load(const float *from) {
    return _mm256_loadu_ps(from);
}

VEC_INLINE void vec_store(float *to, vec x) {
    _mm256_storeu_ps(to, x);
}

VEC_INLINE vec vec_load_part(const float *from, int count) {
    __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes));
}

VEC_INLINE void vec_store_part(float *to, vec x, int count) {
    /* A masked store is microcoded on AMD processors, and slower than these branches. */
    if (count == VEC_LANES) {
        vec_store(to, x);
        return;
    }
    __m128 half = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(to, half);
        half = _mm256_extractf128_ps(x, 1);
        to += 4;
    }
    if (count & 2) {
        _mm_storel_pi((__m64 *)to, half);
        half = _mm_movehl_ps(half, half);
        to += 2;
    }
    if (count & 1)
        _mm_store_ss(to, half);
}

VEC_INLINE vec vec_add(vec a, vec b) {
    return _mm256_add_ps(a, b);
}

VEC_INLINE vec vec_sub(vec a, vec b) {
    return _mm256_sub_ps(a, b);
}

VEC_INLINE vec vec_mul(vec a, vec b) {
    return _mm256_mul_ps(a, b);
}

VEC_INLINE vec vec_div(vec a, vec b) {
    return _mm256_div_ps(a, b);
}

VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

VEC_INLINE vec vec_accumulate(vec sum, vec a, vec b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

VEC_INLINE vec vec_accumulate_scaled(vec sum, float a, vec b) {
    return vec_accumulate(sum, vec_set(a), b);
}

VEC_INLINE vec vec_fnma(vec a, vec b, vec c) {
    return _mm256_fnmadd_ps(a, b, c);
}

VEC_INLINE vec vec_sqrt(vec x) {
    return _mm256_sqrt_ps(x);
}

VEC_INLINE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}

VEC_INLINE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}

VEC_INLINE vec vec_max_magnitude(vec a, vec b) {
    return _mm256_castsi256_ps(_mm256_max_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
}

VEC_INLINE vec vec_round(vec x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_floor(vec x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_ceil(vec x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_and(vec a, vec b) {
    return _mm256_and_ps(a, b);
}

VEC_INLINE vec vec_or(vec a, vec b) {
    return _mm256_or_ps(a, b);
}

VEC_INLINE vec vec_xor(vec a, vec b) {
    return _mm256_xor_ps(a, b);
}

VEC_INLINE vec vec_bits_to_exponent(vec x) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}

VEC_INLINE vec vec_exponent_to_bits(vec x) {
    return _mm256_castsi256_ps(_mm256_srli_epi32(_mm256_castps_si256(x), 23));
}

VEC_INLINE vec_mask vec_eq(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

VEC_INLINE vec_mask vec_lt(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

VEC_INLINE vec_mask vec_le(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LE_OQ);
}

VEC_INLINE vec_mask vec_mask_and(vec_mask a, vec_mask b) {
    return vec_and(a, b);
}

VEC_INLINE vec_mask vec_mask_or(vec_mask a, vec_mask b) {
    return vec_or(a, b);
}

VEC_INLINE vec_mask vec_mask_not(vec_mask mask) {
    return vec_xor(mask, vec_set_bits(0xffffffff));
}

VEC_INLINE bool vec_mask_any(vec_mask mask) {
    return _mm256_movemask_ps(mask) != 0;
}

VEC_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false) {
    return _mm256_blendv_ps(if_false, if_true, mask);
}

VEC_INLINE vec vec_permute(vec x, vec lanes) {
    return _mm256_permutevar8x32_ps(x, _mm256_cvttps_epi32(lanes));
}

VEC_INLINE float vec_sum_lanes(vec x) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

VEC_INLINE float vec_max_lanes(vec x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

VEC_INLINE void vec_transpose(vec *rows) {
    vec pairs[8], quads[8];
    VEC_UNROLL
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    VEC_UNROLL
    for (int i = 0; i < 8; i += 2) {
        int from = (i & 4) + (i >> 1 & 1);
        quads[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    VEC_UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#endif
