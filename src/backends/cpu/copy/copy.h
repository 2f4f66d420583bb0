/* The CPU's kernels for the primitives that rearrange elements. */
#ifndef LT_BACKENDS_CPU_COPY_COPY_H
#define LT_BACKENDS_CPU_COPY_COPY_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_transpose, lt_cpu_slice, lt_cpu_unslice, lt_cpu_concat;

/* This kernel serves both reshape and detach. */
extern const lt_kernel lt_cpu_reshape;

#endif
