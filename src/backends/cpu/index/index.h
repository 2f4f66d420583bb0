/* The CPU's kernels for the indexing primitives. */
#ifndef LT_BACKENDS_CPU_INDEX_INDEX_H
#define LT_BACKENDS_CPU_INDEX_INDEX_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_gather, lt_cpu_scatter, lt_cpu_top_indices, lt_cpu_true_positions;

#endif
