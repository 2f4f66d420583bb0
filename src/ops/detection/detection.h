/* The primitives of object detectors. Suppression takes float32, and RoI align float64 too. */
#ifndef LT_OPS_DETECTION_DETECTION_H
#define LT_OPS_DETECTION_DETECTION_H

#include "graph/backend.h"

typedef struct lt_suppress_attrs {
    int64_t limit;   /* boxes for each class; at most the number of boxes */
    float overlap;   /* a box goes if its intersection over union with a better one is above this */
    float score;     /* only boxes that score above this take part */
    int64_t centred; /* boxes are centre and size, not two opposite corners */
} lt_suppress_attrs;

/* Non-maximum suppression of boxes [samples, n, 4] with scores [samples, classes, n]. Gives int64
 * [samples, classes, limit]: the boxes kept, best first, then -1. */
lt_node *lt_suppress(lt_graph *graph, lt_node *boxes, lt_node *scores, const lt_suppress_attrs *attrs);

typedef struct lt_roi_align_attrs {
    int64_t height, width; /* of the output */
    int64_t samples;       /* along each axis of a bin; 0 adapts to the bin's size; at most 1024 */
    float scale;           /* from box coordinates to the feature map's */
    int16_t half_pixel;
    int16_t maximum; /* instead of the mean; as in ONNX, of the weighted corners that the samples would sum */
} lt_roi_align_attrs;

typedef struct lt_roi_gradient_attrs {
    lt_roi_align_attrs sampling;
    lt_shape features;
} lt_roi_gradient_attrs;

/* Samples features [samples, height, width, channels] in boxes [n, 4], each in the sample that the int64 vector
 * `owners` names. Gives [n, attrs->height, attrs->width, channels]. A box that is not finite gives zeros. */
lt_node *lt_roi_align(lt_graph *graph, lt_node *features, lt_node *boxes, lt_node *owners,
                      const lt_roi_align_attrs *attrs);

#endif
