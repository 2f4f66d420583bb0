/* Elementary functions of vectors, accurate to a few units in the last place. All of them propagate NaN. The
 * polynomials are minimax fits for relative error. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_MATH_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_MATH_H

#include <math.h>

#include "backends/cpu/kernels/simd/vec.h"
#include "base/integers.h"

/* ln 2 in two parts, for Cody and Waite's range reduction. The high part's product with any exponent is exact. */
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F

VEC_INLINE vec vec_min_or_nan(vec a, vec b) {
    return vec_select(vec_eq(a, a), vec_min(a, b), a);
}

VEC_INLINE vec vec_max_or_nan(vec a, vec b) {
    return vec_select(vec_eq(a, a), vec_max(a, b), a);
}

/* Horner's rule. The coefficient of the highest power comes first. */
VEC_INLINE vec vec_polynomial(vec x, const float *coefficients, int count) {
    vec sum = vec_set(coefficients[0]);
    VEC_UNROLL
    for (int i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_set(coefficients[i]));
    return sum;
}

/* Splits e^x into 2^n (1 + f), and returns f. */
VEC_INLINE vec vec_exp_parts(vec x, vec *n) {
    static const float tail[] = {0.0013882526F, 0.00836656243F, 0.0416672006F, 0.166665435F, 0.49999997F};
    *n = vec_round(vec_mul(x, vec_set(1.44269504F)));
    vec r = vec_fnma(*n, vec_set(LN2_LOW), vec_fnma(*n, vec_set(LN2_HIGH), x));
    return vec_fma(vec_mul(r, r), vec_polynomial(r, tail, LT_COUNT(tail)), r);
}

/* Results below 2e-38 are 0, since subnormal numbers slow some processors a hundredfold. */
VEC_INLINE vec vec_exp(vec x) {
    vec n, f = vec_exp_parts(vec_min(vec_set(89), vec_max(vec_set(-87.5F), x)), &n);
    /* Unlike 2^n, 2^(n-1) is finite for the largest n. For the smallest n it comes out as 0. */
    vec half_scale = vec_bits_to_exponent(vec_add(n, vec_set(0x1p23F + 126)));
    return vec_mul(vec_fma(f, vec_set(2), vec_set(2)), half_scale);
}

/* e^x - 1, for |x| up to 80. */
VEC_INLINE vec vec_expm1_moderate(vec x) {
    vec n, f = vec_exp_parts(x, &n), scale = vec_pow2(n);
    return vec_fma(scale, f, vec_sub(scale, vec_set(1)));
}

VEC_INLINE vec vec_expm1(vec x) {
    vec n, f = vec_exp_parts(vec_min(vec_set(89), vec_max(vec_set(-20), x)), &n);
    /* 2^n overflows for the largest n, so half of the result is computed and then doubled. */
    vec half_scale = vec_pow2(vec_sub(n, vec_set(1)));
    return vec_mul(vec_fma(half_scale, f, vec_sub(half_scale, vec_set(0.5F))), vec_set(2));
}

/* log(1 + x) = 2 atanh(x / (2 + x)), for x from -1/2 to 1. */
VEC_INLINE vec vec_log1p(vec x) {
    static const float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    vec s = vec_div(x, vec_add(x, vec_set(2)));
    return vec_mul(s, vec_polynomial(vec_mul(s, s), series, LT_COUNT(series)));
}

VEC_INLINE vec vec_log(vec x) {
    vec_mask subnormal = vec_lt(x, vec_set(0x1p-126F));
    vec normal = vec_mul(x, vec_select(subnormal, vec_set(0x1p23F), vec_set(1)));
    vec n = vec_sub(vec_exponent(normal), vec_select(subnormal, vec_set(23), vec_zero())), m = vec_mantissa(normal);
    vec_mask high = vec_lt(vec_set(1.41421356F), m);
    n = vec_select(high, vec_add(n, vec_set(1)), n);
    m = vec_select(high, vec_mul(m, vec_set(0.5F)), m);
    vec y = vec_fma(n, vec_set(LN2_HIGH), vec_fma(n, vec_set(LN2_LOW), vec_log1p(vec_sub(m, vec_set(1)))));
    vec not_positive = vec_select(vec_eq(x, vec_zero()), vec_set(-INFINITY), vec_set(NAN));
    return vec_select(vec_lt(vec_zero(), x), vec_select(vec_eq(x, vec_set(INFINITY)), x, y), not_positive);
}

VEC_INLINE vec vec_sigmoid(vec x) {
    return vec_div(vec_set(1), vec_add(vec_set(1), vec_exp(vec_neg(x))));
}

VEC_INLINE vec vec_tanh(vec x) {
    vec e = vec_expm1_moderate(vec_min(vec_set(20), vec_abs(vec_add(x, x))));
    return vec_copysign(vec_div(e, vec_add(e, vec_set(2))), x);
}

/* erf(x) = 1 - e^(x p(x)), where p fits log(erfc(x)) / x. One formula then serves from 0 to 4, where erf reaches 1. */
VEC_INLINE vec vec_erf(vec x) {
    static const float p[] = {6.186272e-06F, -9.06768546e-05F, 0.00054041564F, -0.00150865281F, 1.62088745e-05F,
                              0.0192213021F, -0.102792971F,    -0.636618137F,  -1.12837923F};
    vec a = vec_min(vec_set(4), vec_abs(x));
    return vec_copysign(vec_expm1_moderate(vec_mul(a, vec_polynomial(a, p, LT_COUNT(p)))), x);
}

VEC_INLINE vec vec_softplus(vec x) {
    return vec_add(vec_max(vec_zero(), x), vec_log1p(vec_exp(vec_neg(vec_abs(x)))));
}

/* Up to this, the count of quarter turns has 12 bits, so its products with the leading parts of pi / 2 are exact. */
#define LARGEST_ANGLE 4096

/* For a whole n. */
VEC_INLINE vec_mask vec_is_odd(vec n) {
    vec half = vec_mul(n, vec_set(0.5F));
    return vec_lt(vec_floor(half), half);
}

/* sin(a + quarters * pi / 2), for an angle from 0 to LARGEST_ANGLE. These two polynomials are Taylor's. */
VEC_INLINE vec vec_shifted_sin(vec a, float quarters) {
    static const float half_pi[] = {0x1.922p0F, -0x1.2aep-18F, -0x1.deap-31F, 0x1.184698p-44F};
    static const float odd[] = {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6};
    static const float even[] = {-1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1};
    vec n = vec_round(vec_mul(a, vec_set(0.636619772F))), r = a;
    VEC_UNROLL
    for (int i = 0; i < LT_COUNT(half_pi); i++)
        r = vec_fnma(n, vec_set(half_pi[i]), r);
    vec square = vec_mul(r, r), quadrant = vec_add(n, vec_set(quarters));
    vec y = vec_select(vec_is_odd(quadrant), vec_polynomial(square, even, LT_COUNT(even)),
                       vec_fma(vec_mul(r, square), vec_polynomial(square, odd, LT_COUNT(odd)), r));
    return vec_select(vec_is_odd(vec_floor(vec_mul(quadrant, vec_set(0.5F)))), vec_neg(y), y);
}

/* The gated activations. In the negative tail, their absolute error is bounded but their relative error is not. The
 * same is true of the formulas that they replace. */

/* Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits. */
#define EXPONENT_ROUNDER (0x1.8p23F + 127)

/* 2^f, for f from -1/2 to 1/2. */
VEC_INLINE vec vec_exp2_fraction(vec f) {
    static const float p[] = {0.00132647424F, 0.00967151765F, 0.0555073358F, 0.240222424F, 0.693147004F, 1};
    return vec_polynomial(f, p, LT_COUNT(p));
}

/* factor * sigmoid(x). At the lower bound the power of two is infinite, so the far tail is exactly 0. */
VEC_INLINE vec vec_gated(vec factor, vec x) {
    vec bounded = vec_min(vec_set(87), vec_max(vec_set(-89), x)), rate = vec_set(-1.44269504F);
    vec n = vec_fma(bounded, rate, vec_set(EXPONENT_ROUNDER));
    vec f = vec_fma(bounded, rate, vec_sub(vec_set(EXPONENT_ROUNDER), n));
    return vec_div(factor, vec_fma(vec_exp2_fraction(f), vec_bits_to_exponent(n), vec_set(1)));
}

VEC_INLINE vec vec_swish(vec x) {
    return vec_gated(x, x);
}

VEC_INLINE vec vec_hard_swish(vec x) {
    return vec_mul(x, vec_min(vec_set(1), vec_max(vec_zero(), vec_fma(x, vec_set(1.0F / 6), vec_set(0.5F)))));
}

/* max(x, 0) - |x| 2^p(|x|), where p fits the logarithm of the normal distribution's tail. p(13) rounds to -127, whose
 * power of two is 0 here, so the far tail is exactly 0. */
VEC_INLINE vec vec_gelu(vec x) {
    static const float p[] = {
        2.38614793e-05F, -0.000689340115F, 0.00782349985F, -0.0530276597F, -0.459041536F, -1.15112185F, -1};
    vec a = vec_min(vec_set(13), vec_abs(x)), power = vec_polynomial(a, p, LT_COUNT(p));
    vec n = vec_add(power, vec_set(EXPONENT_ROUNDER)), f = vec_add(power, vec_sub(vec_set(EXPONENT_ROUNDER), n));
    return vec_fnma(vec_mul(a, vec_bits_to_exponent(n)), vec_exp2_fraction(f), vec_max(vec_zero(), x));
}

#endif
