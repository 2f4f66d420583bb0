#include "backends/script/detection.h"

#include "backends/script/sizes.h"
#include "ops/detection/detection.h"

/* This serves the gradient too, because its attributes begin with an lt_roi_align_attrs. */
static void describe_roi(const lt_node *node, lt_describer *to) {
    const lt_roi_align_attrs *attrs = node->attrs;
    lt_describe_integer(to, "bins", attrs->height);
    lt_describe_integer(to, "bins", attrs->width);
    lt_describe_integer(to, "samples", attrs->samples);
    lt_describe_real(to, "scale", attrs->scale);
    lt_describe_integer(to, "half_pixel", attrs->half_pixel);
    lt_describe_integer(to, "maximum", attrs->maximum);
}

/* The replayer holds a contiguous copy of the first input, the boxes joined with their owners, and a result of `images`
 * whole images. */
static int64_t roi_bytes(const lt_node *node, const lt_region *region, int64_t images) {
    int64_t result = images * node->shape.dims[1] * node->shape.dims[2] * (region->hi[3] - region->lo[3]);
    return lt_dtype_bytes(node->dtype) *
           (lt_needed_elements(node, region, 0) + 2 * lt_needed_elements(node, region, 1) + result);
}

static int64_t roi_temporaries(const lt_node *node, const lt_region *region) {
    return roi_bytes(node, region, region->hi[0] - region->lo[0]);
}

const lt_replay lt_replay_roi_align = {describe_roi, roi_temporaries};

static int64_t roi_gradient_temporaries(const lt_node *node, const lt_region *region) {
    return roi_bytes(node, region, node->shape.dims[0]);
}

const lt_replay lt_replay_roi_align_gradient = {describe_roi, roi_gradient_temporaries};
