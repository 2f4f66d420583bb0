/* The CPU's kernels for reductions and the cumulative sum. */
#ifndef LT_BACKENDS_CPU_REDUCE_REDUCE_H
#define LT_BACKENDS_CPU_REDUCE_REDUCE_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_reduce, lt_cpu_cumulative_sum;

#endif
