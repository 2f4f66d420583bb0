/* A `wide` holds the lanes of one vector in double precision, for accumulating sums. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_VEC_WIDE_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_VEC_WIDE_H

#include <string.h>

#include "backends/cpu/kernels/simd/vec.h"

/* `doubles` is one register, on which the compiler offers the arithmetic operators. */
#if defined(LT_BUILD_AVX512)
typedef __m512d doubles;
#define DOUBLES_LOW(x) _mm512_cvtps_pd(_mm512_castps512_ps256(x))
#define DOUBLES_HIGH(x) _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))
#define DOUBLES_FMA(a, b, c) _mm512_fmadd_pd(a, b, c)
#elif defined(LT_BUILD_AVX2)
typedef __m256d doubles;
#define DOUBLES_LOW(x) _mm256_cvtps_pd(_mm256_castps256_ps128(x))
#define DOUBLES_HIGH(x) _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))
#define DOUBLES_FMA(a, b, c) _mm256_fmadd_pd(a, b, c)
#elif defined(LT_BUILD_NEON)
typedef float64x2_t doubles;
#define DOUBLES_LOW(x) vcvt_f64_f32(vget_low_f32(x))
#define DOUBLES_HIGH(x) vcvt_high_f64_f32(x)
#define DOUBLES_FMA(a, b, c) vfmaq_f64(c, a, b)
#else
typedef double doubles;
#define DOUBLES_LOW(x) (double)(x)
#define DOUBLES_HIGH(x) 0.0
#define DOUBLES_FMA(a, b, c) ((a) * (b) + (c))
#endif

typedef struct wide {
    doubles low, high;
} wide;

VEC_INLINE wide wide_from(vec x) {
    return (wide){DOUBLES_LOW(x), DOUBLES_HIGH(x)};
}

VEC_INLINE wide wide_add(wide a, wide b) {
    return (wide){a.low + b.low, a.high + b.high};
}

VEC_INLINE wide wide_sub(wide a, wide b) {
    return (wide){a.low - b.low, a.high - b.high};
}

VEC_INLINE wide wide_fma(wide a, wide b, wide c) {
    return (wide){DOUBLES_FMA(a.low, b.low, c.low), DOUBLES_FMA(a.high, b.high, c.high)};
}

/* Writes VEC_LANES doubles. */
VEC_INLINE void wide_store(double *to, wide x) {
    doubles low = x.low, high = x.high;
    memcpy(to, &low, sizeof low);
    if (VEC_LANES > 1)
        memcpy(to + VEC_LANES / 2, &high, sizeof high);
}

VEC_INLINE double wide_sum_lanes(wide x) {
    double lanes[(VEC_LANES + 1) / 2];
    doubles both = x.low + x.high;
    memcpy(lanes, &both, sizeof both);
    double sum = lanes[0];
    VEC_UNROLL
    for (int i = 1; i < VEC_LANES / 2; i++)
        sum += lanes[i];
    return sum;
}

#endif
