/* What pooling, resampling and RoI align tell a replayer. */
#include "ops/detection.h"
#include "ops/replay.h"
#include "ops/separable.h"
#include "ops/window.h"

#define FLOAT ((int64_t)sizeof(float))
#define INDEX ((int64_t)sizeof(int64_t))

#define MOST_TAPS 4096 /* of one output along one axis */

/* ---- Filters ---- */

static void describe_axis(const lt_separable *filter, const lt_node *node, int axis, lt_describer *to) {
    int64_t most = filter->axes[axis].taps;
    for (int64_t output = 0; output < node->shape.dims[axis]; output++) {
        lt_taps taps;
        float weights[MOST_TAPS];
        weights[0] = 1;
        filter->find_taps(filter, node, axis, output, 1, &taps, weights);
        for (int64_t tap = taps.count; tap < most; tap++)
            weights[tap] = 0;
        lt_describe_integer(to, "firsts", taps.first);
        to->numbers(to, "weights", LT_F32, weights, most);
    }
}

/* A filter that is too wide gets no tables, and the replayer refuses it. */
void lt_describe_taps(const lt_separable *filter, const lt_node *node, lt_describer *to) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (filter->axes[axis].taps > MOST_TAPS)
            return;
    lt_describe_integer(to, "weighs", filter->combination == LT_COMBINE_SUM);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        lt_describe_integer(to, "taps", filter->axes[axis].taps);
        if (filter->axes[axis].taps)
            describe_axis(filter, node, axis, to);
    }
}

/* The values before and after one axis, one tap's share, and a few vectors of indices. */
int64_t lt_axiswise_temporaries(const lt_node *node, const lt_region *region) {
    lt_region need;
    node->op->needs(node, region, 0, &need);
    lt_shape before = lt_region_extent(&need), after = lt_region_extent(region);
    int64_t elements = 1, longest = 0;
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t length = lt_max(before.dims[axis], after.dims[axis]);
        elements *= length;
        longest = lt_max(longest, length);
    }
    return (3 * elements - lt_shape_elements(&after)) * lt_replay_element_bytes(node->dtype) + 4 * INDEX * longest;
}

/* ---- Pooling ---- */

static void describe_pool(const lt_node *node, lt_describer *to) {
    static const char *const poolings[] = {
        [LT_POOL_MAX] = "max", [LT_POOL_SUM] = "sum", [LT_POOL_MEAN] = "mean", [LT_POOL_MEAN_PADDED] = "mean_padded"};
    const lt_pool_attrs *attrs = node->attrs;
    to->word(to, "pooling", poolings[attrs->pooling]);
    for (const lt_window *window = attrs->axes; window < attrs->axes + node->shape.rank; window++) {
        lt_describe_integer(to, "taps", window->taps);
        lt_describe_integer(to, "strides", window->stride);
        lt_describe_integer(to, "dilations", window->dilation);
        lt_describe_integer(to, "pads", window->pad_before);
        lt_describe_integer(to, "pads_after", window->pad_after);
    }
}

/* Of the input under a box of windows, with its padding. */
static int64_t covered_elements(const lt_pool_attrs *attrs, const lt_region *windows) {
    if (lt_region_empty(windows))
        return 0;
    int64_t elements = 1;
    for (int axis = 0; axis < windows->rank; axis++) {
        const lt_window *window = &attrs->axes[axis];
        int64_t count = windows->hi[axis] - windows->lo[axis];
        elements *= window->taps ? (count - 1) * window->stride + lt_window_span(window) : count;
    }
    return elements;
}

/* The padded input, and the same after one axis. */
static int64_t pool_temporaries(const lt_node *node, const lt_region *region) {
    return 2 * FLOAT * covered_elements(node->attrs, region);
}

/* The padded input and its gradient; for each window, its maximum's index and its gradient. */
static int64_t max_pool_gradient_temporaries(const lt_node *node, const lt_region *region) {
    lt_region windows;
    node->op->needs(node, region, 1, &windows);
    return 2 * FLOAT * covered_elements(node->attrs, &windows) + (INDEX + FLOAT) * lt_needed_elements(node, region, 1);
}

const lt_replay lt_replay_pool = {describe_pool, pool_temporaries};
const lt_replay lt_replay_max_pool_gradient = {describe_pool, max_pool_gradient_temporaries};

/* ---- RoI align ---- */

/* The gradient's attributes begin with these. */
static void describe_roi(const lt_node *node, lt_describer *to) {
    const lt_roi_align_attrs *attrs = node->attrs;
    lt_describe_integer(to, "bins", attrs->height);
    lt_describe_integer(to, "bins", attrs->width);
    lt_describe_integer(to, "samples", attrs->samples);
    lt_describe_real(to, "scale", attrs->scale);
    lt_describe_integer(to, "half_pixel", attrs->half_pixel);
    lt_describe_integer(to, "maximum", attrs->maximum);
}

/* A dense operand, the boxes with their owners, and the result with whole images. */
static int64_t roi_bytes(const lt_node *node, const lt_region *region, int64_t images) {
    int64_t result = images * node->shape.dims[1] * node->shape.dims[2] * (region->hi[3] - region->lo[3]);
    return FLOAT * (lt_needed_elements(node, region, 0) + 2 * lt_needed_elements(node, region, 1) + result);
}

static int64_t roi_temporaries(const lt_node *node, const lt_region *region) {
    return roi_bytes(node, region, region->hi[0] - region->lo[0]);
}

static int64_t roi_gradient_temporaries(const lt_node *node, const lt_region *region) {
    return roi_bytes(node, region, node->shape.dims[0]);
}

const lt_replay lt_replay_roi_align = {describe_roi, roi_temporaries};
const lt_replay lt_replay_roi_gradient = {describe_roi, roi_gradient_temporaries};
