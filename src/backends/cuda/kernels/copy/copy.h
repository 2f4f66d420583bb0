/* The card's kernels for the primitives of ops/copy, and the copies that other parts of the backend use. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COPY_COPY_H
#define LT_BACKENDS_CUDA_KERNELS_COPY_COPY_H

#include "backends/cuda/device/device.h"
#include "backends/cuda/kernels/common/arguments.h"

extern const lt_kernel lt_cuda_reshape, lt_cuda_transpose, lt_cuda_slice, lt_cuda_unslice, lt_cuda_concat;
extern const lt_kernel lt_cuda_fused_copy;

/* Copies the indices below `extent` in one launch, whatever the two layouts are. The types may differ if both widen to
 * float32. The call gives the device, and the node in whose name an overflow is reported. */
lt_status lt_cuda_copy(const lt_call *call, const lt_shape *extent, const lt_cuda_view *to, const lt_cuda_view *from,
                       lt_error *error);

/* The same for a region of two views that are indexed as the whole tensor is. */
lt_status lt_cuda_copy_region(const lt_call *call, const lt_region *region, const lt_view *to, lt_dtype to_type,
                              const lt_view *from, lt_dtype from_type, lt_error *error);

/* Does what lt_space.slide describes, in one launch. */
lt_status lt_cuda_slide(lt_cuda_device *device, char *data, int64_t rows, int64_t pitch, int64_t shift, int64_t bytes,
                        lt_error *error);

#endif
