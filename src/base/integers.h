/* Small integer helpers. */
#ifndef LT_BASE_INTEGERS_H
#define LT_BASE_INTEGERS_H

#include <stdint.h>

#define LT_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define LT_KIB INT64_C(1024)
#define LT_MIB (1024 * LT_KIB)
#define LT_ALIGNMENT 64 /* the alignment of every buffer: a cache line, and the widest vector */

static inline int64_t lt_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t lt_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t lt_clamp(int64_t x, int64_t lo, int64_t hi) {
    return lt_min(lt_max(x, lo), hi);
}

/* These three take a dividend of either sign and a positive divisor. */
static inline int64_t lt_floor_div(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static inline int64_t lt_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}

static inline int64_t lt_round_up(int64_t a, int64_t multiple) {
    return lt_ceil_div(a, multiple) * multiple;
}

/* Neither number may be negative. */
static inline int64_t lt_gcd(int64_t a, int64_t b) {
    while (b > 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
