/* Copies a box of a tensor between the arena and pinned or other memory of the card, in as few calls of the driver as
 * its layout allows. */
#ifndef LT_BACKENDS_CUDA_DEVICE_BOXES_H
#define LT_BACKENDS_CUDA_DEVICE_BOXES_H

#include "backends/cuda/device/driver.h"
#include "graph/space.h"

typedef struct lt_cuda_box_copy {
    const lt_cuda_driver *driver;
    lt_cu_stream stream;
    lt_direction direction;
    const lt_view *card, *host; /* Only the card's view may have a ring. */
    bool within_card;           /* True if `host` is a view of the card's memory too. */
    int element_bytes;
} lt_cuda_box_copy;

/* Queues the copy of a region that is not empty. */
lt_status lt_cuda_copy_box(const lt_cuda_box_copy *copy, const lt_region *region, lt_error *error);

#endif
