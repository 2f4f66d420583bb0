/* Convolutions and matrix products in float64, as plain loops. */
#ifndef LT_BACKENDS_CPU_PRODUCT_DOUBLE_PRODUCT_H
#define LT_BACKENDS_CPU_PRODUCT_DOUBLE_PRODUCT_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_double_conv, lt_cpu_double_matmul;

#endif
