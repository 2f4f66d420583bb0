/* Elements of any type, widened to 64 bits and narrowed again. Arrays are dense, and need no alignment. */
#ifndef LT_BASE_ELEMENTS_H
#define LT_BASE_ELEMENTS_H

#include "base/dtype.h"

/* Signed integers are sign-extended, and others zero-extended. So only a uint64 can read as a negative `integer`. */
typedef union lt_number {
    double real;
    int64_t integer;
    uint64_t bits;
} lt_number;

static inline bool lt_integer_less(lt_dtype dtype, lt_number a, lt_number b) {
    return dtype == LT_U64 ? a.bits < b.bits : a.integer < b.integer;
}

/* Widens without loss: floating-point types set `real`, and the others `integer`. */
void lt_widen(lt_dtype dtype, const void *from, lt_number *to, int64_t count);

/* The inverse of lt_widen. Reals round to nearest, and integers wrap. */
void lt_narrow(lt_dtype dtype, const lt_number *from, void *to, int64_t count);

/* Turns what lt_widen gave for one type into what lt_narrow takes for another, as a cast does. */
void lt_convert(lt_dtype from, lt_dtype to, lt_number *numbers, int64_t count);

float lt_float_of_f16(uint16_t bits);
uint16_t lt_f16_of_float(float x);

/* Casts one value. */
void lt_store_real(lt_dtype dtype, double value, void *to);

#endif
