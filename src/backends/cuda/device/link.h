/* Moves tensors between the host and the card while the kernels run. Each direction has a stream of its own.
 *
 * The card copies to and from pinned memory, and its own, by itself. Any other storage, be it memory, a file or a
 * callback, passes through a few pinned buffers, which the host fills ahead of the card and empties behind it. All
 * these functions need the device's context to be current. */
#ifndef LT_BACKENDS_CUDA_DEVICE_LINK_H
#define LT_BACKENDS_CUDA_DEVICE_LINK_H

#include "backends/cuda/device/device.h"

/* The host's memory that the buffers take. */
#define LT_CUDA_STAGING_BYTES (16 * LT_MIB)

/* Call lt_cuda_close_link after a failure too. */
lt_status lt_cuda_open_link(lt_cuda_device *device, lt_error *error);
void lt_cuda_close_link(lt_cuda_device *device);

/* As lt_block_resize, for a block that is pinned. No copy may be under way. */
bool lt_cuda_resize_pinned(lt_cuda_device *device, lt_heap *heap, lt_resizable_block *block, int64_t bytes);

/* These are the functions of lt_device and lt_space. The two that cannot fail leave that to lt_cuda_finish_copies. */
int lt_cuda_mark(lt_cuda_device *device);
lt_status lt_cuda_start_copy(lt_cuda_device *device, const lt_copy *copy, lt_error *error);
void lt_cuda_follow_copy(lt_cuda_device *device, lt_direction direction);

/* Queues a copy among the kernels, so that it needs no marks and overlaps nothing. */
lt_status lt_cuda_copy_in_order(lt_cuda_device *device, lt_direction direction, const lt_transfer *transfer,
                                lt_error *error);

/* Waits until all kernels and copies have ended, and all that was saved has reached its storage. */
lt_status lt_cuda_finish_copies(lt_cuda_device *device, lt_error *error);

/* Where a function that cannot fail records its failure, or NULL if an earlier one is waiting there. */
lt_error *lt_cuda_later_error(const lt_cuda_device *device);

#endif
