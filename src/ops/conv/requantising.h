/* How an integer product turns its scaled sums into 8-bit results. */
#ifndef LT_OPS_CONV_REQUANTISING_H
#define LT_OPS_CONV_REQUANTISING_H

#include <stdint.h>

/* A range of whole numbers. A value is rounded to the nearest whole number, and then limited to the range. */
typedef struct lt_bounds {
    float low, high;
} lt_bounds;

/* A scaled sum is rounded within `bounds`, and `zero` is added. With a residual r there is a step in between: the
 * rounded value v becomes v * own_scale + (r - residual_zero) * residual_scale, rounded within `sum_bounds`. */
typedef struct lt_requantising {
    lt_bounds bounds;
    float own_scale, residual_scale, residual_zero;
    lt_bounds sum_bounds;
    int32_t zero;
} lt_requantising;

#endif
