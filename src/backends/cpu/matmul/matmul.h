/* The CPU's matrix product, which is the direct algorithm with one tap. */
#ifndef LT_BACKENDS_CPU_MATMUL_MATMUL_H
#define LT_BACKENDS_CPU_MATMUL_MATMUL_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_matmul;

#endif
