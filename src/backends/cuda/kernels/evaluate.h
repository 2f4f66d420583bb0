/* Computes a small constant on the card, one whole node at a time, for comparing the card with the CPU. */
#ifndef LT_BACKENDS_CUDA_KERNELS_EVALUATE_H
#define LT_BACKENDS_CUDA_KERNELS_EVALUATE_H

#include "backends/cuda/device/device.h"

/* `node` may depend only on leaves in memory. Its dense elements are put in `zone`. It uses lowtide's own kernels,
 * works in the device's workspace, and waits for the stream. The device's context must be current. */
lt_status lt_cuda_evaluate(lt_cuda_device *device, const lt_node *node, lt_zone *zone, void **elements,
                           lt_error *error);

#endif
