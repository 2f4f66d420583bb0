/* The card's kernels for the primitives of ops/detection. */
#ifndef LT_BACKENDS_CUDA_KERNELS_DETECTION_DETECTION_H
#define LT_BACKENDS_CUDA_KERNELS_DETECTION_DETECTION_H

#include "graph/backend.h"

extern const lt_kernel lt_cuda_suppress;
extern const lt_kernel lt_cuda_roi_align; /* It serves the gradient too. */

#endif
