/* The functions of ops/elementwise/function.h, under their names there. CUDA's float functions are the accurate ones.
 */
#include "backends/cuda/kernels/common/elements.cuh"

#define UNARY(name, value)                                                                                             \
    template <class T> INLINE T name(T a) {                                                                            \
        return value;                                                                                                  \
    }
#define BINARY(name, value)                                                                                            \
    template <class T> INLINE T name(T a, T b) {                                                                       \
        return value;                                                                                                  \
    }
#define FROM_LIBRARY(name, function)                                                                                   \
    INLINE float name(float a) {                                                                                       \
        return function##f(a);                                                                                         \
    }                                                                                                                  \
    INLINE double name(double a) {                                                                                     \
        return function(a);                                                                                            \
    }
#define FOR_ALL_NUMBERS                                                                                                \
    BINARY(MIN, a < b || a != a ? a : b)                                                                               \
    BINARY(MAX, a > b || a != a ? a : b)                                                                               \
    BINARY(GATE, b <= 0 ? 0 : a)                                                                                       \
    BINARY(SURROGATE, ((void)b, a))                                                                                    \
    BINARY(EQUAL, a == b)                                                                                              \
    BINARY(LESS, a < b)                                                                                                \
    BINARY(LESS_EQUAL, a <= b)

/* T is float or double. */
namespace reals {
FOR_ALL_NUMBERS
FROM_LIBRARY(ABS, fabs)
FROM_LIBRARY(FLOOR, floor)
FROM_LIBRARY(CEIL, ceil)
FROM_LIBRARY(ROUND, rint)
FROM_LIBRARY(SQRT, sqrt)
FROM_LIBRARY(EXP, exp)
FROM_LIBRARY(EXPM1, expm1)
FROM_LIBRARY(LOG, log)
FROM_LIBRARY(LOG1P, log1p)
FROM_LIBRARY(TANH, tanh)
FROM_LIBRARY(ERF, erf)
FROM_LIBRARY(ERFC, erfc)
FROM_LIBRARY(SIN, sin)
FROM_LIBRARY(COS, cos)
FROM_LIBRARY(TAN, tan)
FROM_LIBRARY(ASIN, asin)
FROM_LIBRARY(ACOS, acos)
FROM_LIBRARY(ATAN, atan)
FROM_LIBRARY(SINH, sinh)
FROM_LIBRARY(COSH, cosh)
FROM_LIBRARY(ASINH, asinh)
FROM_LIBRARY(ACOSH, acosh)
FROM_LIBRARY(ATANH, atanh)
UNARY(NEG, -a)
UNARY(SIGN, a > 0 ? 1 : a < 0 ? -1 : a)
UNARY(SIGMOID, 1 / (1 + EXP(-a)))
UNARY(SOFTPLUS, (a < 0 ? 0 : a) + LOG1P(EXP(-ABS(a))))
UNARY(SWISH, a / (1 + EXP(-a)))
UNARY(HARD_SWISH, a *clamped<T>(a / 6 + (T)0.5, 0, 1))
UNARY(GELU, a == -(T)infinity() ? 0 : a * (ERFC(a * (T)-0.70710678118654752440) / 2))
BINARY(ADD, a + b)
BINARY(SUB, a - b)
BINARY(MUL, (a * b))
BINARY(DIV, a / b)
BINARY(FMOD, (same<T, float> ? (T)fmodf((float)a, (float)b) : (T)fmod((double)a, (double)b)))
BINARY(LEAKY, a > 0 ? a : a * b)

/* Nearly every power in a network is a square. */
BINARY(POW, (b == 2 ? a * a : same<T, float> ? (T)powf((float)a, (float)b) : (T)pow((double)a, (double)b)))

template <class T> INLINE T MOD(T a, T b) {
    const T rest = FMOD(a, b);
    return rest == 0 ? (b < 0 ? -(T)0 : (T)0) : (rest < 0) != (b < 0) ? rest + b : rest;
}
} // namespace reals

/* T is i64, or u64 for that type alone. A result is cut to its own type afterwards. */
namespace integers {
template <class T> INLINE bool is_negative(T a) {
    return same<T, i64> && (i64)a < 0;
}

/* The one divisor that can overflow. */
template <class T> INLINE bool is_minus_one(T a) {
    return same<T, i64> && (i64)a == -1;
}

FOR_ALL_NUMBERS
UNARY(NEG, 0 - (u64)a)
UNARY(ABS, is_negative(a) ? NEG(a) : a)
UNARY(SIGN, is_negative(a) ? -1 : a != 0)
UNARY(FLOOR, a)
UNARY(CEIL, a)
UNARY(ROUND, a)
UNARY(NOT, ~a)
BINARY(ADD, (u64)a + (u64)b)
BINARY(SUB, (u64)a - (u64)b)
BINARY(MUL, ((u64)a * (u64)b))
BINARY(DIV, b == 0 ? 0 : is_minus_one(b) ? NEG(a) : a / b)
BINARY(FMOD, b == 0 || is_minus_one(b) ? 0 : a % b)
BINARY(LEAKY, is_negative(a) ? MUL(a, b) : a)
BINARY(AND, (a & b))
BINARY(OR, a | b)
BINARY(XOR, a ^ b)
BINARY(SHIFT_LEFT, (u64)b < 64 ? (u64)a << b : 0)
BINARY(SHIFT_RIGHT, (u64)b < 64 ? a >> b : -(T)is_negative(a))

template <class T> INLINE T MOD(T a, T b) {
    const T rest = FMOD(a, b);
    return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

template <class T> INLINE T POW(T a, T b) {
    if (is_negative(b) && a != 1 && !is_minus_one(a))
        return 0;
    u64 result = 1;
    for (u64 base = a, exponent = b; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}
} // namespace integers
