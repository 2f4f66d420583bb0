/* The card's kernels for gather, scatter and top_indices. */
#ifndef LT_BACKENDS_CUDA_KERNELS_INDEX_INDEX_H
#define LT_BACKENDS_CUDA_KERNELS_INDEX_INDEX_H

#include "graph/backend.h"

extern const lt_kernel lt_cuda_gather, lt_cuda_scatter, lt_cuda_top_indices;

#endif
