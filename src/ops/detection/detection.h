/* The primitives of object detectors: non-maximum suppression, and RoI align with its gradient. Each builder's tensors
 * are its node's inputs, in order. */
#ifndef LT_OPS_DETECTION_DETECTION_H
#define LT_OPS_DETECTION_DETECTION_H

#include "graph/graph.h"

#define LT_ROI_MAX_SAMPLES 1024

typedef struct lt_suppress_attrs {
    int64_t limit;   /* The most boxes to keep for each class. It is no more than the number of boxes. */
    float overlap;   /* A box is dropped if its intersection over union with a kept box is above this, and above 0. */
    float score;     /* Only boxes that score above this are candidates. */
    int64_t centred; /* True if a box is a centre and a size. Otherwise it is two opposite corners, in any order. */
} lt_suppress_attrs;

/* As in ONNX's RoiAlign, a box is cut into a grid of bins, and each bin pools a grid of bilinear samples. */
typedef struct lt_roi_align_attrs {
    int64_t height, width; /* The numbers of bins, which are the sizes of the output. */

    /* The number of samples along each axis of a bin, up to LT_ROI_MAX_SAMPLES. 0 means the bin's size, rounded up. */
    int64_t samples;

    float scale; /* The factor from the boxes' coordinates to the feature map's. */

    /* True if the scaled coordinates are shifted by -0.5. Otherwise a box is made at least one pixel wide and high. */
    int16_t half_pixel;

    /* False for the mean of the samples. True for ONNX's maximum, which is over the four weighted corners of every
     * sample and not over their sums. */
    int16_t maximum;
} lt_roi_align_attrs;

/* The gradient of the features, for a RoI align that takes the mean. Its inputs are the gradient of the bins, the boxes
 * and their owners. */
typedef struct lt_roi_gradient_attrs {
    lt_roi_align_attrs sampling;
    lt_shape features; /* The shape of the features, and so of the output. */
} lt_roi_gradient_attrs;

extern const lt_op lt_op_suppress, lt_op_roi_align, lt_op_roi_align_gradient;

/* Greedy non-maximum suppression of float32 boxes [samples, n, 4] with scores [samples, classes, n]. Returns int64
 * [samples, classes, limit]: the indices of the kept boxes, best first, padded with -1. */
lt_node *lt_suppress(lt_graph *graph, lt_node *boxes, lt_node *scores, const lt_suppress_attrs *attrs);

/* Pools features [samples, height, width, channels] over boxes [n, 4], each of which is (x1, y1, x2, y2). Both are
 * float32, or both float64. The int64 vector `owners` gives the sample that each box lies in, and an owner that is out
 * of range fails the run. Returns [n, attrs->height, attrs->width, channels]. A box that is not finite gives zeros. */
lt_node *lt_roi_align(lt_graph *graph, lt_node *features, lt_node *boxes, lt_node *owners,
                      const lt_roi_align_attrs *attrs);

#endif
