/* The card's kernels for attention and its gradient. */
#ifndef LT_BACKENDS_CUDA_KERNELS_ATTENTION_ATTENTION_H
#define LT_BACKENDS_CUDA_KERNELS_ATTENTION_ATTENTION_H

#include "graph/backend.h"

extern const lt_kernel lt_cuda_attention, lt_cuda_attention_gradient;

#endif
