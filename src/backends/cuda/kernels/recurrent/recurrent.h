#ifndef LT_BACKENDS_CUDA_KERNELS_RECURRENT_RECURRENT_H
#define LT_BACKENDS_CUDA_KERNELS_RECURRENT_RECURRENT_H

#include "graph/backend.h"

/* It serves both a recurrent layer and its gradient. */
extern const lt_kernel lt_cuda_recurrent;

#endif
