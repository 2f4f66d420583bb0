/* The arguments of the detectors' kernels. ops/detection/detection.h has the meaning of the attributes. */
#ifndef LT_BACKENDS_CUDA_KERNELS_DETECTION_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_DETECTION_ARGUMENTS_H

#include "backends/cuda/kernels/index/arguments.h"

/* A block takes one class of one sample. The views count from the region's corner, but from box 0. */
typedef struct lt_cuda_suppress_arguments {
    lt_cuda_box classes;
    lt_cuda_view output, boxes, scores, sorted;
    int64_t *kept; /* Room for `end` numbers of boxes for each block. */
    int64_t count, first, end;
    float overlap, score;
    int32_t centred;
} lt_cuda_suppress_arguments;

/* The box is the region. `input` is the features, or the gradient of the bins, and counts from the region's first
 * channel. The other inputs count from 0. */
typedef struct lt_cuda_roi_arguments {
    lt_cuda_box box;
    lt_cuda_view output, input, boxes, owners;
    lt_cuda_reporter reporter;
    int64_t first[3];    /* The region's corner. */
    int64_t features[3]; /* Their samples, height and width. */
    int64_t bins[3];     /* The boxes, and the height and width of each. */
    int64_t samples;
    float scale;
    int32_t half_pixel, maximum;
} lt_cuda_roi_arguments;

#endif
