#include "backends/cpu/kernels/functions.h"

#include <math.h>

#include "base/elements.h"
#include "base/integers.h"

#define BATCH 64

static double sign(double x) {
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return (x < 0 ? 0 : x) + log1p(exp(-fabs(x)));
}

static double swish(double x) {
    return x * sigmoid(x);
}

static double hard_swish(double x) {
    return x * fmin(fmax(x / 6 + 0.5, 0), 1);
}

static double gelu(double x) {
    return x == -INFINITY ? 0 : x * erfc(-x * sqrt(0.5)) / 2;
}

static double negate(double x) {
    return -x;
}

static double (*const real_unary[LT_FN_ADD])(double) = {
    [LT_FN_NEG] = negate,      [LT_FN_ABS] = fabs,          [LT_FN_SIGN] = sign,
    [LT_FN_FLOOR] = floor,     [LT_FN_CEIL] = ceil,         [LT_FN_ROUND] = nearbyint,
    [LT_FN_SQRT] = sqrt,       [LT_FN_EXP] = exp,           [LT_FN_LOG] = log,
    [LT_FN_SIGMOID] = sigmoid, [LT_FN_TANH] = tanh,         [LT_FN_ERF] = erf,
    [LT_FN_SIN] = sin,         [LT_FN_SOFTPLUS] = softplus, [LT_FN_COS] = cos,
    [LT_FN_TAN] = tan,         [LT_FN_ASIN] = asin,         [LT_FN_ACOS] = acos,
    [LT_FN_ATAN] = atan,       [LT_FN_SINH] = sinh,         [LT_FN_COSH] = cosh,
    [LT_FN_ASINH] = asinh,     [LT_FN_ACOSH] = acosh,       [LT_FN_ATANH] = atanh,
    [LT_FN_SWISH] = swish,     [LT_FN_GELU] = gelu,         [LT_FN_HARD_SWISH] = hard_swish,
    [LT_FN_EXPM1] = expm1,
};

static double real_modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double real_binary(lt_function function, double a, double b) {
    switch (function) {
    case LT_FN_ADD:
        return a + b;
    case LT_FN_SUB:
        return a - b;
    case LT_FN_MUL:
        return a * b;
    case LT_FN_DIV:
        return a / b;
    case LT_FN_MOD:
        return real_modulo(a, b);
    case LT_FN_FMOD:
        return fmod(a, b);
    case LT_FN_POW:
        return pow(a, b);
    case LT_FN_MIN:
        return a < b || isnan(a) ? a : b;
    case LT_FN_MAX:
        return a > b || isnan(a) ? a : b;
    case LT_FN_GATE:
        return b <= 0 ? 0 : a;
    case LT_FN_SURROGATE:
        return a;
    case LT_FN_EQUAL:
        return a == b;
    case LT_FN_LESS:
        return a < b;
    case LT_FN_LESS_EQUAL:
        return a <= b;
    default:
        return a > 0 ? a : a * b;
    }
}

static bool is_negative(lt_dtype dtype, lt_number x) {
    return dtype != LT_U64 && x.integer < 0;
}

static uint64_t integer_division(lt_function function, lt_dtype dtype, lt_number a, lt_number b) {
    if (b.bits == 0)
        return 0;
    if (dtype == LT_U64)
        return function == LT_FN_DIV ? a.bits / b.bits : a.bits % b.bits;
    if (b.integer == -1) /* This is the only divisor that can overflow. */
        return function == LT_FN_DIV ? 0 - a.bits : 0;
    if (function == LT_FN_DIV)
        return (uint64_t)(a.integer / b.integer);
    int64_t rest = a.integer % b.integer;
    return (uint64_t)(function == LT_FN_MOD && rest != 0 && (rest < 0) != (b.integer < 0) ? rest + b.integer : rest);
}

static uint64_t integer_power(lt_dtype dtype, lt_number base, lt_number exponent) {
    if (is_negative(dtype, exponent) && base.integer != 1 && base.integer != -1)
        return 0;
    uint64_t result = 1;
    for (; exponent.bits; exponent.bits >>= 1, base.bits *= base.bits)
        if (exponent.bits & 1)
            result *= base.bits;
    return result;
}

static uint64_t shift_right(lt_dtype dtype, lt_number a, lt_number b) {
    uint64_t fill = is_negative(dtype, a) ? UINT64_MAX : 0;
    return b.bits < 64 ? ((a.bits ^ fill) >> b.bits) ^ fill : fill;
}

static inline uint64_t integer_unary(lt_function function, lt_dtype dtype, lt_number x) {
    switch (function) {
    case LT_FN_NEG:
        return 0 - x.bits;
    case LT_FN_ABS:
        return is_negative(dtype, x) ? 0 - x.bits : x.bits;
    case LT_FN_SIGN:
        return is_negative(dtype, x) ? UINT64_MAX : x.bits != 0;
    case LT_FN_NOT:
        return dtype == LT_BOOL ? !x.bits : ~x.bits;
    default:
        return x.bits; /* The remaining functions round, which leaves an integer unchanged. */
    }
}

static inline uint64_t integer_binary(lt_function function, lt_dtype dtype, lt_number a, lt_number b) {
    switch (function) {
    case LT_FN_ADD:
        return a.bits + b.bits;
    case LT_FN_SUB:
        return a.bits - b.bits;
    case LT_FN_MUL:
        return a.bits * b.bits;
    case LT_FN_POW:
        return integer_power(dtype, a, b);
    case LT_FN_MIN:
        return lt_integer_less(dtype, a, b) ? a.bits : b.bits;
    case LT_FN_MAX:
        return lt_integer_less(dtype, a, b) ? b.bits : a.bits;
    case LT_FN_LEAKY:
        return is_negative(dtype, a) ? a.bits * b.bits : a.bits;
    case LT_FN_GATE:
        return is_negative(dtype, b) || b.bits == 0 ? 0 : a.bits;
    case LT_FN_SURROGATE:
        return a.bits;
    case LT_FN_AND:
        return a.bits & b.bits;
    case LT_FN_OR:
        return a.bits | b.bits;
    case LT_FN_XOR:
        return a.bits ^ b.bits;
    case LT_FN_SHIFT_LEFT:
        return b.bits < 64 ? a.bits << b.bits : 0;
    case LT_FN_SHIFT_RIGHT:
        return shift_right(dtype, a, b);
    case LT_FN_EQUAL:
        return a.bits == b.bits;
    case LT_FN_LESS:
        return lt_integer_less(dtype, a, b);
    case LT_FN_LESS_EQUAL:
        return !lt_integer_less(dtype, b, a);
    default:
        return integer_division(function, dtype, a, b);
    }
}

/* Leaves the results in `a`. Returns LT_F64 or another floating-point type if they are reals, and an integer type
 * otherwise. */
static lt_dtype compute(lt_function function, lt_dtype dtype, lt_number *a, const lt_number *b, int64_t count) {
    if (function == LT_FN_CAST)
        return dtype;
    bool unary = lt_function_arity(function) == 1;
    if (lt_dtype_is_float(dtype) || (function >= LT_FN_SQRT && function <= LT_FN_GELU)) {
        lt_convert(dtype, LT_F64, a, count);
        for (int64_t i = 0; i < count; i++)
            a[i].real = unary ? real_unary[function](a[i].real) : real_binary(function, a[i].real, b[i].real);
        return LT_F64;
    }
    for (int64_t i = 0; i < count; i++)
        a[i].bits = unary ? integer_unary(function, dtype, a[i]) : integer_binary(function, dtype, a[i], b[i]);
    return dtype;
}

void lt_apply(lt_function function, lt_dtype from, lt_dtype to, const void *const *operands, void *result,
              int64_t count) {
    const unsigned char *condition = function == LT_FN_SELECT ? *operands++ : NULL;
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t batch = lt_min(count - done, BATCH), offset = done * lt_dtype_bytes(from);
        lt_number a[BATCH], b[BATCH];
        lt_widen(from, (const char *)operands[0] + offset, a, batch);
        if (lt_function_arity(function) > 1)
            lt_widen(from, (const char *)operands[1] + offset, b, batch);
        if (condition)
            for (int64_t i = 0; i < batch; i++)
                a[i] = condition[done + i] ? a[i] : b[i];
        else
            lt_convert(compute(function, from, a, b, batch), to, a, batch);
        lt_narrow(to, a, (char *)result + done * lt_dtype_bytes(to), batch);
    }
}
