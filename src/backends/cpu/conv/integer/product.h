/* The CPU's integer product. blocking.h describes the window through which its kernels read the input. */
#ifndef LT_BACKENDS_CPU_CONV_INTEGER_PRODUCT_H
#define LT_BACKENDS_CPU_CONV_INTEGER_PRODUCT_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_integer_product;

#endif
