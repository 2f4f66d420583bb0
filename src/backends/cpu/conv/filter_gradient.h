/* The CPU's gradient of a convolution's weights, by direct sums or by Winograd's method. */
#ifndef LT_BACKENDS_CPU_CONV_FILTER_GRADIENT_H
#define LT_BACKENDS_CPU_CONV_FILTER_GRADIENT_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_filter_gradient;

#endif
