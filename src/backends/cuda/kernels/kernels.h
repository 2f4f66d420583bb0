/* lowtide's own kernels for the card, which NVRTC compiles at run time. Each family has a folder, as in src/ops. There
 * a .cu file is CUDA C, its namesake in C prices and launches it, and arguments.h is what passes between the two. */
#ifndef LT_BACKENDS_CUDA_KERNELS_KERNELS_H
#define LT_BACKENDS_CUDA_KERNELS_KERNELS_H

#include "backends/cuda/device/device.h"

/* Every primitive has one. None of them uses cuDNN or cuBLAS. */
const lt_kernel *lt_cuda_own_kernel(lt_op_kind kind);

/* Writes the error for a fault that a kernel of this node has recorded, other than an overflow. */
lt_status lt_cuda_explain_fault(const lt_node *node, const lt_cuda_fault *fault, lt_error *error);

#endif
