/* The CPU's algorithms for a convolution. The kernels of its packing node and of its filter gradient use the same
 * list. */
#ifndef LT_BACKENDS_CPU_CONV_ALGORITHMS_H
#define LT_BACKENDS_CPU_CONV_ALGORITHMS_H

#include "backends/cpu/conv/winograd/transform.h"

enum {
    LT_CONV_DIRECT,
    LT_CONV_WINOGRAD,
    LT_CONV_WINOGRAD_SMALL,
    LT_CONV_WINOGRAD_ROWS,
    LT_CONV_WINOGRAD_LARGE, /* From here on, the gradient of the filters does not have them. */
    LT_CONV_WINOGRAD_LONG,
    LT_CONV_WINOGRAD_VOLUME,
    LT_CONV_ALGORITHMS
};

extern const char *const lt_conv_algorithms[LT_CONV_ALGORITHMS + 1];

/* Chooses the transform of any algorithm but LT_CONV_DIRECT. Returns false if the algorithm does not apply. */
bool lt_conv_winograd(const lt_product *product, int algorithm, lt_winograd *winograd);

#endif
