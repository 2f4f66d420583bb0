/* Resizing along any axes. Nearest takes any type; the other filters take floating-point types. */
#ifndef LT_OPS_WINDOW_RESAMPLE_H
#define LT_OPS_WINDOW_RESAMPLE_H

#include "graph/backend.h"

typedef enum lt_filter {
    LT_NEAREST_HALF_DOWN,
    LT_NEAREST_HALF_UP,
    LT_NEAREST_FLOOR,
    LT_NEAREST_CEIL,
    LT_LINEAR,
    LT_CUBIC
} lt_filter;

/* Output index i samples the input at (i * step + start) / divisor, in double precision. With whole numbers in all
 * three, ties fall exactly. An axis with divisor 0 is left alone. */
typedef struct lt_resample_axis {
    int64_t size; /* of the output */
    double step, start, divisor;
    double widen; /* above 1, the filter is stretched this much and normalised, against aliasing */
} lt_resample_axis;

typedef struct lt_resample_attrs {
    lt_filter filter;
    int exclude_outside; /* taps outside the input get no weight, instead of repeating the edge */
    int extrapolates;    /* samples outside [0, input size - 1] give `outside` */
    float outside;
    double cubic_a;
    lt_resample_axis axes[LT_MAX_RANK];
} lt_resample_attrs;

extern const lt_op lt_op_resample;

lt_node *lt_resample(lt_graph *graph, lt_node *x, const lt_resample_attrs *attrs);

#endif
