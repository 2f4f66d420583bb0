/* The card's kernel for a foreign call. The callback gets the card's addresses, and queues its work on the stream. */
#ifndef LT_BACKENDS_CUDA_KERNELS_FOREIGN_FOREIGN_H
#define LT_BACKENDS_CUDA_KERNELS_FOREIGN_FOREIGN_H

#include "graph/backend.h"

extern const lt_kernel lt_cuda_foreign;

#endif
