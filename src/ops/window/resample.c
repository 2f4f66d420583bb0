#include "ops/window/resample.h"

#include <math.h>

#include "ops/window/spread.h"

#define NEAR_PROBES 4 /* The number of outputs next to its guess that a search tries before it bisects. */

/* The constants for sampling along one axis of a node. */
typedef struct sampler {
    const lt_resample_attrs *attrs;
    double step, start, divisor, widen;
    double reach; /* The filter's radius: its weights are 0 from this distance on. */
    int64_t size; /* The size of the input. */
} sampler;

static bool is_nearest(lt_filter filter) {
    return filter < LT_LINEAR;
}

static sampler sampler_of(const lt_node *node, int axis) {
    const lt_resample_attrs *attrs = node->attrs;
    const lt_resample_axis *along = &attrs->axes[axis];
    double widen = along->widen > 1 && !is_nearest(attrs->filter) ? along->widen : 1;
    double reach = attrs->filter == LT_CUBIC ? 2 * widen : widen;
    return (sampler){attrs, along->step, along->start, along->divisor, widen, reach, node->inputs[0]->shape.dims[axis]};
}

static inline double position_of(const sampler *axis, int64_t output) {
    return ((double)output * axis->step + axis->start) / axis->divisor;
}

/* All positions far outside the input give the same result. Clamping them keeps them in the range of an integer. */
static inline double within_reach(const sampler *axis, double position) {
    double lowest = -axis->reach, highest = (double)(axis->size - 1) + axis->reach;
    return position < lowest ? lowest : position > highest ? highest : position;
}

/* This avoids floor and ceil, which may be library calls. */
static inline int64_t round_down(double x) {
    int64_t whole = (int64_t)x;
    return whole - (x < (double)whole);
}

static inline int64_t round_up(double x) {
    return -round_down(-x);
}

/* A position rounds up to the next index if its fraction is above this threshold. */
static double threshold_of(lt_filter filter) {
    static const double thresholds[] = {[LT_NEAREST_HALF_DOWN] = 0.5,
                                        [LT_NEAREST_HALF_UP] = 0x1.fffffffffffffp-2,
                                        [LT_NEAREST_FLOOR] = 1,
                                        [LT_NEAREST_CEIL] = 0};
    return thresholds[filter];
}

/* Finds the first and the last index under the filter. They may lie outside the input, and both are monotonic in
 * `position`. */
static inline void footprint(const sampler *axis, double position, int64_t *first, int64_t *last) {
    if (is_nearest(axis->attrs->filter)) {
        int64_t below = round_down(position);
        *first = *last = below + (position - (double)below > threshold_of(axis->attrs->filter));
    } else if (axis->reach == 1) {
        *first = round_down(position);
        *last = round_up(position);
    } else {
        *first = round_down(position - axis->reach) + 1;
        *last = round_up(position + axis->reach) - 1;
    }
}

static inline int64_t inside(const sampler *axis, int64_t index) {
    return lt_clamp(index, 0, axis->size - 1);
}

static int64_t most_taps(const sampler *axis) {
    return is_nearest(axis->attrs->filter) ? 1 : lt_clamp(axis->size, 1, round_up(2 * axis->reach));
}

static double filter_weight(const lt_resample_attrs *attrs, double distance) {
    double a = attrs->cubic_a, x = fabs(distance);
    if (attrs->filter == LT_LINEAR)
        return 1 - x;
    return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (x - 1) * (x - 2) * (x - 2);
}

/* The weights of taps beyond an edge are added to that of the edge, unless `exclude_outside` is set. */
static void weigh(const sampler *axis, double position, int64_t first, int64_t last, lt_taps taps, lt_weights weights) {
    double total = 0, before = 0, after = 0;
    for (int64_t index = first; index <= last; index++) {
        double weight = filter_weight(axis->attrs, ((double)index - position) / axis->widen);
        int64_t tap = index - taps.first;
        if (tap >= 0 && tap < taps.count)
            lt_set_weight(weights, tap, weight);
        else if (axis->attrs->exclude_outside)
            continue;
        else
            *(tap < 0 ? &before : &after) += weight;
        total += weight;
    }
    lt_set_weight(weights, 0, lt_weight_at(weights, 0) + before);
    lt_set_weight(weights, taps.count - 1, lt_weight_at(weights, taps.count - 1) + after);
    for (int64_t tap = 0; tap < taps.count; tap++)
        lt_set_weight(weights, tap, total != 0 ? lt_weight_at(weights, tap) / total : 1 / (double)taps.count);
}

static lt_taps taps_anywhere(const sampler *axis, double position, lt_weights weights) {
    if (axis->attrs->extrapolates && (position < 0 || position > (double)(axis->size - 1)))
        return (lt_taps){0, 0};
    position = within_reach(axis, position);
    int64_t first, last;
    footprint(axis, position, &first, &last);
    lt_taps taps = {inside(axis, first), inside(axis, last) - inside(axis, first) + 1};
    if (taps.count == 1)
        lt_set_weight(weights, 0, 1);
    else
        weigh(axis, position, first, last, taps, weights);
    return taps;
}

/* Taps are found again for every streamed row, so nearest and linear filters have a fast path inside the input. */
static void find_taps(const lt_separable *filter, const lt_node *node, int number, int64_t first, int64_t count,
                      lt_taps *taps, lt_weights weights) {
    (void)filter;
    const sampler axis = sampler_of(node, number);

    bool nearest = is_nearest(axis.attrs->filter);
    double end = axis.reach == 1 ? (double)(axis.size - 1) : 0;
    double threshold = nearest ? threshold_of(axis.attrs->filter) : 0;
    for (int64_t i = 0, most = most_taps(&axis); i < count; i++, weights = lt_weights_from(weights, most)) {
        double position = position_of(&axis, first + i);
        if (position < 0 || position >= end) {
            taps[i] = taps_anywhere(&axis, position, weights);
            continue;
        }
        int64_t below = (int64_t)position;
        double fraction = position - (double)below;
        if (nearest) {
            taps[i] = (lt_taps){below + (fraction > threshold), 1};
            lt_set_weight(weights, 0, 1);
        } else {
            taps[i] = (lt_taps){below, 1 + (fraction > 0)};
            lt_set_weight(weights, 0, 1 - fraction);
            lt_set_weight(weights, 1, fraction);
        }
    }
}

static lt_status check_axis(const lt_node *node, int axis, lt_error *error) {
    const lt_resample_axis *along = &((const lt_resample_attrs *)node->attrs)->axes[axis];
    sampler ready = sampler_of(node, axis);
    if (along->size == 0)
        return LT_OK;
    if (ready.size == 0)
        return lt_fail(error, LT_ERROR_DATA, "axis %d is empty, so there is nothing to resample", axis);
    if (!isfinite(position_of(&ready, 0)) || !isfinite(position_of(&ready, along->size)) || isnan(along->widen))
        return lt_fail(error, LT_ERROR_DATA, "the positions to sample on axis %d are not finite", axis);
    if (ready.widen > 4 * (double)ready.size)
        return lt_fail(error, LT_ERROR_DATA, "the filter on axis %d is far wider than the input", axis);
    return LT_OK;
}

static lt_status resample_infer(lt_node *node, lt_error *error) {
    const lt_resample_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    if (x->shape.rank == 0)
        return lt_fail(error, LT_ERROR_DATA, "a scalar cannot be resampled");
    if (!lt_dtype_is_float(x->dtype) && !is_nearest(attrs->filter))
        return lt_fail(error, LT_ERROR_DATA, "interpolation takes a floating-point type, not %s",
                       lt_dtype_text(x->dtype));
    node->dtype = lt_dtype_widens(x->dtype) ? LT_F32 : x->dtype;
    node->shape = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (attrs->axes[axis].divisor == 0)
            continue;
        LT_TRY(check_axis(node, axis, error));
        node->shape.dims[axis] = attrs->axes[axis].size;
    }
    return LT_OK;
}

static void resample_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    const lt_resample_attrs *attrs = node->attrs;
    *need = *region;
    for (int number = 0; number < region->rank; number++) {
        if (attrs->axes[number].divisor == 0)
            continue;
        if (region->lo[number] >= region->hi[number]) {
            need->lo[number] = need->hi[number] = 0;
            continue;
        }
        sampler axis = sampler_of(node, number);
        int64_t first[2], last[2];
        footprint(&axis, within_reach(&axis, position_of(&axis, region->lo[number])), &first[0], &last[0]);
        footprint(&axis, within_reach(&axis, position_of(&axis, region->hi[number] - 1)), &first[1], &last[1]);
        need->lo[number] = inside(&axis, lt_min(first[0], first[1]));
        need->hi[number] = inside(&axis, lt_max(last[0], last[1])) + 1;
    }
}

lt_separable lt_resample_filter(const lt_node *node) {
    const lt_resample_attrs *attrs = node->attrs;
    bool copies = is_nearest(attrs->filter) && node->dtype == node->inputs[0]->dtype;
    lt_separable filter = {copies ? LT_TAPS_COPY : LT_TAPS_SUM, attrs->outside, .find_taps = find_taps};
    for (int number = 0; number < node->shape.rank; number++) {
        if (attrs->axes[number].divisor == 0)
            continue;
        sampler axis = sampler_of(node, number);
        int64_t most = node->shape.dims[number] ? most_taps(&axis) : 1;
        double pace = fabs(axis.step / axis.divisor);
        filter.axes[number] = (lt_separable_axis){most, 1, most, pace < (double)axis.size ? pace : (double)axis.size};
    }
    return filter;
}

static bool resample_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    const lt_resample_attrs *old = node->attrs;
    lt_resample_attrs *reordered = attrs;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        reordered->axes[axis] = axis < rank ? old->axes[axis_of[axis]] : (lt_resample_axis){0};
    lt_separable filter = lt_resample_filter(node);
    return lt_separable_can_reorder(&filter, node, rank, axis_of);
}

/* True if an output's first tap is at the input `index` or beyond. With `last`, it tests the last tap instead. */
static bool reaches(const sampler *axis, int64_t output, bool last, int64_t index) {
    int64_t ends[2];
    footprint(axis, within_reach(axis, position_of(axis, output)), &ends[0], &ends[1]);
    return inside(axis, ends[last]) >= index;
}

/* Returns the output at which `reaches` changes its answer. The search starts from a guess that inverts position_of. */
static int64_t turning_point(const sampler *axis, int64_t outputs, bool rising, bool last, int64_t index) {
    double position = last ? (double)index - axis->reach : (double)(index - 1) + axis->reach;
    double guess = (position * axis->divisor - axis->start) / axis->step;
    int64_t lo = 0, hi = outputs, probe = guess > 0 ? (guess < (double)outputs ? (int64_t)guess : outputs) : 0;
    for (int tries = 1; lo < hi; tries++) {
        probe = tries <= NEAR_PROBES ? lt_clamp(probe, lo, hi - 1) : lo + (hi - lo) / 2;
        if (reaches(axis, probe, last, index) == rising)
            hi = probe;
        else
            lo = probe + 1;
    }
    return lo;
}

static lt_taps find_readers(const lt_node *node, int number, int64_t lo, int64_t hi) {
    sampler axis = sampler_of(node, number);
    bool rising = axis.step / axis.divisor >= 0;
    int64_t enters = turning_point(&axis, node->shape.dims[number], rising, true, lo);
    int64_t leaves = turning_point(&axis, node->shape.dims[number], rising, false, hi);
    return rising ? (lt_taps){enters, leaves - enters} : (lt_taps){leaves, enters - leaves};
}

static lt_node *resample_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)input;
    static const lt_spreadable samples = {&lt_op_resample, lt_resample_filter, find_readers};
    return lt_spread(graph, &samples, node, gradient);
}

const lt_op lt_op_resample = {
    .kind = LT_OP_RESAMPLE,
    .name = "resample",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_resample_attrs),
    .infer = resample_infer,
    .needs = resample_needs,
    .grad = resample_grad,
    .reorder = resample_reorder,
};

lt_node *lt_resample(lt_graph *graph, lt_node *x, const lt_resample_attrs *attrs) {
    return lt_graph_add(graph, &lt_op_resample, attrs, &x, 1);
}
