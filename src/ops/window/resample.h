/* The resample primitive resizes its only input along any axes, as ONNX's Resize does. The nearest filters take any
 * type, and the others take floating-point types. 16-bit floats give float32. */
#ifndef LT_OPS_WINDOW_RESAMPLE_H
#define LT_OPS_WINDOW_RESAMPLE_H

#include "ops/window/separable.h"

/* The four nearest filters differ in how they round a position to an index. */
typedef enum lt_filter {
    LT_NEAREST_HALF_DOWN,
    LT_NEAREST_HALF_UP,
    LT_NEAREST_FLOOR,
    LT_NEAREST_CEIL,
    LT_LINEAR,
    LT_CUBIC
} lt_filter;

/* Output index i samples the input at the position (i * step + start) / divisor, which is computed in double precision.
 * If all three are whole numbers, a position that lies halfway between two indices comes out exactly. */
typedef struct lt_resample_axis {
    int64_t size; /* The size of the output. */
    double step, start;
    double divisor; /* 0 leaves the axis unchanged. */
    double widen;   /* For antialiasing. If this is above 1, the filter is stretched by this factor and normalised. */
} lt_resample_axis;

typedef struct lt_resample_attrs {
    lt_filter filter;
    int exclude_outside; /* True if taps outside the input get no weight. Otherwise they repeat the edge. */
    int extrapolates;    /* True if a position outside [0, input size - 1] gives the value `outside`. */
    float outside;
    double cubic_a; /* The parameter of Keys's cubic convolution, usually -0.75 or -0.5. */
    lt_resample_axis axes[LT_MAX_RANK];
} lt_resample_attrs;

extern const lt_op lt_op_resample;

lt_node *lt_resample(lt_graph *graph, lt_node *x, const lt_resample_attrs *attrs);

/* Describes a resample node as a separable filter. */
lt_separable lt_resample_filter(const lt_node *node);

#endif
