#include "backends/script/window.h"

#include "backends/script/sizes.h"
#include "ops/window/spread.h"
#include "ops/window/window.h"

#define MOST_TAPS 4096 /* The widest table of weights for one output along one axis. */

/* ---- Pools ---- */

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

/* The number of input elements under a box of windows, including the padding. */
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

/* The replayer holds the padded input, and the result of pooling that along one axis. */
static int64_t pool_temporaries(const lt_node *node, const lt_region *region) {
    return 2 * lt_max(LT_FLOAT_BYTES, lt_dtype_bytes(node->dtype)) * covered_elements(node->attrs, region);
}

const lt_replay lt_replay_pool = {describe_pool, pool_temporaries};

/* The replayer holds the padded input and its gradient. For each window it holds an index and a gradient. */
static int64_t max_pool_gradient_temporaries(const lt_node *node, const lt_region *region) {
    lt_region windows;
    node->op->needs(node, region, 1, &windows);
    return 2 * LT_FLOAT_BYTES * covered_elements(node->attrs, &windows) +
           (LT_WIDE_BYTES + LT_FLOAT_BYTES) * lt_needed_elements(node, region, 1);
}

const lt_replay lt_replay_max_pool_gradient = {describe_pool, max_pool_gradient_temporaries};

/* ---- Filters that are given to the replayer as tables of weights ---- */

/* A row of a table has a weight for every input that the taps span, with zeros between dilated taps. */
static int64_t table_width(const lt_separable_axis *axis) {
    return axis->taps ? (axis->taps - 1) * axis->dilation + 1 : 0;
}

static void describe_axis(const lt_separable *filter, const lt_node *node, int axis, lt_describer *to) {
    const lt_separable_axis *along = &filter->axes[axis];
    bool doubles = node->dtype == LT_F64;
    for (int64_t output = 0; output < node->shape.dims[axis]; output++) {
        lt_taps taps;
        double room[MOST_TAPS];
        lt_weights weights = {room, doubles};
        lt_set_weight(weights, 0, 1);
        filter->find_taps(filter, node, axis, output, 1, &taps, weights);
        for (int64_t place = table_width(along) - 1; place >= 0; place--) {
            int64_t tap = place / along->dilation;
            bool is_tap = place % along->dilation == 0 && tap < taps.count;
            lt_set_weight(weights, place, is_tap ? lt_weight_at(weights, tap) : 0);
        }
        lt_describe_integer(to, "firsts", taps.first);
        to->numbers(to, "weights", doubles ? LT_F64 : LT_F32, room, table_width(along));
    }
}

/* For each output along each axis, the script gives the first tap and a row of weights. A filter that is too wide gets
 * no tables, and the replayer then refuses it. */
static void describe_taps(const lt_separable *filter, const lt_node *node, lt_describer *to) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (table_width(&filter->axes[axis]) > MOST_TAPS)
            return;
    lt_describe_integer(to, "weighs", filter->combination == LT_TAPS_SUM);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        lt_describe_integer(to, "taps", table_width(&filter->axes[axis]));
        if (filter->axes[axis].taps)
            describe_axis(filter, node, axis, to);
    }
}

/* Tables cannot express extrapolation, so such a node gets none either. */
static void describe_resample(const lt_node *node, lt_describer *to) {
    lt_separable filter = lt_resample_filter(node);
    if (!((const lt_resample_attrs *)node->attrs)->extrapolates)
        describe_taps(&filter, node, to);
}

const lt_replay lt_replay_resample = {describe_resample, lt_axiswise_temporaries};

static void describe_spread(const lt_node *node, lt_describer *to) {
    lt_adjoint_filter self;
    lt_spread_filter(node, &self);
    describe_taps(&self.filter, node, to);
}

const lt_replay lt_replay_spread = {describe_spread, lt_axiswise_temporaries};
