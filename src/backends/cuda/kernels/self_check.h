/* Compares a few tiny kernels with the CPU's, so that a card or a compiler that lowtide has never met cannot be
 * silently wrong. */
#ifndef LT_BACKENDS_CUDA_KERNELS_SELF_CHECK_H
#define LT_BACKENDS_CUDA_KERNELS_SELF_CHECK_H

#include "backends/cuda/device/device.h"

/* Fails with LT_ERROR_SYSTEM if the two differ. Once a card has passed, later calls in the process do nothing. It
 * uses the device's workspace. The device's context must be current. */
lt_status lt_cuda_self_check(lt_cuda_device *device, lt_error *error);

#endif
