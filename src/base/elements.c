#include "base/elements.h"

#include <math.h>
#include <string.h>

#define DOUBLE_FRACTION_BITS 52
#define DOUBLE_BIAS 1023

/* float16 and bfloat16 differ only in where the 15 bits after the sign divide into exponent and fraction. */
#define F16_FRACTION_BITS 10
#define BF16_FRACTION_BITS 7

static inline int short_bias(int fraction_bits) {
    return (1 << (14 - fraction_bits)) - 1;
}

static inline double power_of_two(int exponent) {
    return (lt_number){.bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_FRACTION_BITS}.real;
}

static inline double from_short(uint16_t bits, int fraction_bits) {
    int bias = short_bias(fraction_bits);
    int exponent = (bits & 0x7fff) >> fraction_bits;
    int fraction = bits & ((1 << fraction_bits) - 1);
    lt_number result;
    if (exponent > 2 * bias)
        result.real = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        result.real = fraction * power_of_two(1 - bias - fraction_bits);
    else
        result.real = (fraction + (1 << fraction_bits)) * power_of_two(exponent - bias - fraction_bits);
    result.bits |= (uint64_t)(bits >> 15) << 63;
    return result.real;
}

static inline uint16_t to_short(lt_number x, int fraction_bits) {
    int bias = short_bias(fraction_bits);
    uint64_t sign = x.bits >> 63 << 15, infinity = (uint64_t)(2 * bias + 1) << fraction_bits;
    int exponent = (int)(x.bits >> DOUBLE_FRACTION_BITS & 0x7ff) - DOUBLE_BIAS;
    if (exponent > bias)
        return (uint16_t)(sign | infinity | (isnan(x.real) ? 1U << (fraction_bits - 1) : 0));
    if (exponent < 1 - bias)
        exponent = 1 - bias;
    /* Adding a number whose last place is the result's rounds to even, and leaves the significand in the low bits.
     * Its leading one, or a carry out of it, then counts towards the exponent. */
    lt_number offset = {.real = power_of_two(exponent + DOUBLE_FRACTION_BITS - fraction_bits)};
    lt_number sum = {.real = fabs(x.real) + offset.real};
    return (uint16_t)(sign | (((uint64_t)(exponent + bias - 1) << fraction_bits) + (sum.bits - offset.bits)));
}

float lt_float_of_f16(uint16_t bits) {
    return (float)from_short(bits, F16_FRACTION_BITS);
}

uint16_t lt_f16_of_float(float x) {
    return to_short((lt_number){.real = x}, F16_FRACTION_BITS);
}

#define WIDEN(type, field, value)                                                                                      \
    for (int64_t i = 0; i < count; i++) {                                                                              \
        type x;                                                                                                        \
        memcpy(&x, (const char *)from + i * (int64_t)sizeof x, sizeof x);                                              \
        to[i].field = (value);                                                                                         \
    }                                                                                                                  \
    return

void lt_widen(lt_dtype dtype, const void *from, lt_number *to, int64_t count) {
    switch (dtype) {
    case LT_F32:
        WIDEN(float, real, x);
    case LT_F16:
        WIDEN(uint16_t, real, from_short(x, F16_FRACTION_BITS));
    case LT_BF16:
        WIDEN(uint16_t, real, from_short(x, BF16_FRACTION_BITS));
    case LT_I8:
        WIDEN(int8_t, integer, (int64_t)x);
    case LT_I16:
        WIDEN(int16_t, integer, x);
    case LT_I32:
        WIDEN(int32_t, integer, x);
    case LT_U8:
        WIDEN(uint8_t, integer, x);
    case LT_U16:
        WIDEN(uint16_t, integer, x);
    case LT_U32:
        WIDEN(uint32_t, integer, x);
    case LT_BOOL:
        WIDEN(uint8_t, integer, x != 0);
    default:
        WIDEN(uint64_t, bits, x);
    }
}

#define NARROW(type, value)                                                                                            \
    for (int64_t i = 0; i < count; i++) {                                                                              \
        type x = (type)(value);                                                                                        \
        memcpy((char *)to + i * (int64_t)sizeof x, &x, sizeof x);                                                      \
    }                                                                                                                  \
    return

void lt_narrow(lt_dtype dtype, const lt_number *from, void *to, int64_t count) {
    switch (dtype) {
    case LT_F32:
        NARROW(float, from[i].real);
    case LT_F16:
        NARROW(uint16_t, to_short(from[i], F16_FRACTION_BITS));
    case LT_BF16:
        NARROW(uint16_t, to_short(from[i], BF16_FRACTION_BITS));
    case LT_I8:
    case LT_U8:
        NARROW(uint8_t, from[i].bits);
    case LT_I16:
    case LT_U16:
        NARROW(uint16_t, from[i].bits);
    case LT_I32:
    case LT_U32:
        NARROW(uint32_t, from[i].bits);
    case LT_BOOL:
        NARROW(uint8_t, from[i].bits != 0);
    default:
        NARROW(uint64_t, from[i].bits);
    }
}

static void reals_to_integers(lt_dtype dtype, lt_number *numbers, int64_t count) {
    bool is_signed = dtype == LT_I8 || dtype == LT_I16 || dtype == LT_I32 || dtype == LT_I64;
    int value_bits = (int)lt_dtype_bytes(dtype) * 8 - is_signed;
    double above = power_of_two(value_bits), lowest = is_signed ? -above : 0;
    for (int64_t i = 0; i < count; i++) {
        double x = numbers[i].real;
        if (dtype == LT_BOOL)
            numbers[i].integer = x != 0;
        else if (x >= above)
            numbers[i].bits = UINT64_MAX >> (64 - value_bits);
        else if (x >= 0x1p63)
            numbers[i].bits = (uint64_t)x;
        else
            numbers[i].integer = isnan(x) ? 0 : (int64_t)(x < lowest ? lowest : x);
    }
}

/* Rounds to odd: if the result will be rounded again, the bits that a double cannot hold become a sticky bit. */
static double integer_to_real(lt_number x, bool is_signed, bool rounds_again) {
    const uint64_t lost = 0x7ff;
    bool negative = is_signed && x.integer < 0;
    uint64_t magnitude = negative ? 0 - x.bits : x.bits;
    if (magnitude >> 53 == 0)
        return (double)x.integer;
    if (rounds_again && magnitude & lost)
        magnitude = (magnitude & ~lost) | (lost + 1);
    return negative ? -(double)magnitude : (double)magnitude;
}

void lt_convert(lt_dtype from, lt_dtype to, lt_number *numbers, int64_t count) {
    if (lt_dtype_is_float(from) == lt_dtype_is_float(to))
        return;
    if (lt_dtype_is_float(from)) {
        reals_to_integers(to, numbers, count);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        numbers[i].real = integer_to_real(numbers[i], from != LT_U64, to != LT_F64);
}

void lt_store_real(lt_dtype dtype, double value, void *to) {
    lt_number number = {.real = value};
    lt_convert(LT_F64, dtype, &number, 1);
    lt_narrow(dtype, &number, to, 1);
}
