/* The card's kernels for the reductions and the scans. */
#ifndef LT_BACKENDS_CUDA_KERNELS_REDUCE_REDUCE_H
#define LT_BACKENDS_CUDA_KERNELS_REDUCE_REDUCE_H

#include "graph/backend.h"

extern const lt_kernel lt_cuda_reduce; /* It serves fused sums too. */
extern const lt_kernel lt_cuda_cumulative_sum, lt_cuda_true_positions;

#endif
