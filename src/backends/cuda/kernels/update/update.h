/* The optimiser on the card. All addresses are the card's. These functions queue their work and do not wait for it. */
#ifndef LT_BACKENDS_CUDA_KERNELS_UPDATE_UPDATE_H
#define LT_BACKENDS_CUDA_KERNELS_UPDATE_UPDATE_H

#include "backends/cuda/device/device.h"

#define LT_CUDA_SQUARES_SCRATCH_BYTES (8 * LT_KIB)

/* Applies the rule to `count` elements in one launch. `not_finite` is a uint32, which gets the bit 1 if a weight or a
 * moment is no longer finite. */
lt_status lt_cuda_update(lt_cuda_device *device, const lt_update_rule *rule, lt_cu_address gradient,
                         lt_cu_address weight, const lt_cu_address moments[LT_MAX_MOMENTS], int64_t count,
                         lt_cu_address not_finite, lt_error *error);

/* Adds the squares of `count` float32 elements to the double at `sum`, in an order that depends only on `count`. */
lt_status lt_cuda_add_squares(lt_cuda_device *device, lt_cu_address values, int64_t count, lt_cu_address sum,
                              lt_cu_address scratch, lt_error *error);

int lt_cuda_squares_launches(int64_t count);

#endif
