/* The CPU's convolution. It hands each call to the direct, the depthwise or the Winograd algorithm. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_H
#define LT_BACKENDS_CPU_CONV_CONV_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_conv;

#endif
