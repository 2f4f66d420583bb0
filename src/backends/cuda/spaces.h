/* The card's memory and the host's pinned memory, as spaces. */
#ifndef LT_BACKENDS_CUDA_SPACES_H
#define LT_BACKENDS_CUDA_SPACES_H

#include "backends/cuda/device/device.h"

/* Fills in the device's two spaces, and the functions of its `interface` that concern memory. */
void lt_cuda_provide_spaces(lt_cuda_device *device);

#endif
