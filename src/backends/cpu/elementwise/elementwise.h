/* The CPU's kernels for the elementwise primitives. That of the map primitive is in map.h. */
#ifndef LT_BACKENDS_CPU_ELEMENTWISE_ELEMENTWISE_H
#define LT_BACKENDS_CPU_ELEMENTWISE_ELEMENTWISE_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_random, lt_cpu_iota;

/* This kernel serves both the type check and the range check. */
extern const lt_kernel lt_cpu_check;

#endif
