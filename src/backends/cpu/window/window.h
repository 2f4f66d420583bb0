/* The CPU's kernels for the primitives that slide a window over their input. */
#ifndef LT_BACKENDS_CPU_WINDOW_WINDOW_H
#define LT_BACKENDS_CPU_WINDOW_WINDOW_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_pool, lt_cpu_max_pool_gradient, lt_cpu_resample, lt_cpu_spread;

#endif
