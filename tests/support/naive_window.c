/* Pooling and resampling, a whole window at a time. */
#include <math.h>

#include "ops/window/pool.h"
#include "ops/window/resample.h"
#include "support/naive.h"

static double pooled(const lt_node *node, double *const *values, const int64_t *index) {
    const lt_pool_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    lt_region taps = {.rank = x->shape.rank};
    for (int axis = 0; axis < taps.rank; axis++)
        taps.hi[axis] = lt_max(attrs->axes[axis].taps, 1);
    double sum = 0, most = -INFINITY, divisor = 0;
    int64_t tap[LT_MAX_RANK] = {0}, at[LT_MAX_RANK];
    do {
        bool inside = true, padded = true;
        for (int axis = 0; axis < taps.rank; axis++) {
            const lt_window *w = &attrs->axes[axis];
            at[axis] = w->taps ? index[axis] * w->stride - w->pad_before + tap[axis] * w->dilation : index[axis];
            inside &= at[axis] >= 0 && at[axis] < x->shape.dims[axis];
            padded &= !w->taps || at[axis] < x->shape.dims[axis] + w->pad_after;
        }
        divisor += attrs->pooling == LT_POOL_MEAN ? inside : padded;
        if (inside) {
            double value = naive_at(values, x, at);
            sum += value;
            most = value > most || isnan(value) ? value : most;
        }
    } while (lt_region_next(&taps, taps.rank, tap));
    return attrs->pooling == LT_POOL_MAX ? most : attrs->pooling == LT_POOL_SUM ? sum : sum / fmax(divisor, 1);
}

void naive_pool(const lt_node *node, double *const *values, double *out) {
    for (int64_t position = 0, count = lt_shape_elements(&node->shape); position < count; position++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        out[position] = pooled(node, values, index);
        if (lt_dtype_is_byte(node->dtype))
            out[position] = fmax(out[position], node->dtype == LT_I8 ? INT8_MIN : 0);
    }
}

static double nearest(lt_filter filter, double position) {
    if (filter == LT_NEAREST_HALF_DOWN || filter == LT_NEAREST_HALF_UP)
        return filter == LT_NEAREST_HALF_UP ? floor(position + 0.5) : ceil(position - 0.5);
    return filter == LT_NEAREST_FLOOR ? floor(position) : ceil(position);
}

static double filter_at(const lt_resample_attrs *attrs, double x) {
    double a = attrs->cubic_a;
    if (attrs->filter == LT_LINEAR)
        return fmax(1 - x, 0);
    if (x <= 1)
        return (a + 2) * x * x * x - (a + 3) * x * x + 1;
    return x < 2 ? a * x * x * x - 5 * a * x * x + 8 * a * x - 4 * a : 0;
}

/* Interpolates along `axis` and the later axes. `at` holds the input index along the earlier axes. */
static double sampled(const lt_node *node, double *const *values, const double *positions, int axis, int64_t *at) {
    const lt_resample_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    if (axis == x->shape.rank)
        return naive_at(values, x, at);
    double position = positions[axis], widen = fmax(attrs->axes[axis].widen, 1), sum = 0, total = 0;
    int64_t last = x->shape.dims[axis] - 1;
    if (attrs->axes[axis].divisor == 0 || attrs->filter < LT_LINEAR) {
        at[axis] = lt_clamp((int64_t)nearest(attrs->filter, position), 0, last);
        return sampled(node, values, positions, axis + 1, at);
    }
    for (int64_t tap = (int64_t)floor(position - 2 * widen); (double)tap < position + 2 * widen; tap++) {
        double weight = filter_at(attrs, fabs((double)tap - position) / widen);
        at[axis] = lt_clamp(tap, 0, last);
        if (weight == 0 || (attrs->exclude_outside && at[axis] != tap))
            continue;
        sum += weight * sampled(node, values, positions, axis + 1, at);
        total += weight;
    }
    return sum / total;
}

void naive_resample(const lt_node *node, double *const *values, double *out) {
    const lt_resample_attrs *attrs = node->attrs;
    for (int64_t position = 0, count = lt_shape_elements(&node->shape); position < count; position++) {
        int64_t index[LT_MAX_RANK];
        double positions[LT_MAX_RANK];
        bool outside = false;
        naive_index(&node->shape, position, index);
        for (int axis = 0; axis < node->shape.rank; axis++) {
            const lt_resample_axis *along = &attrs->axes[axis];
            double i = (double)index[axis];
            positions[axis] = along->divisor != 0 ? (i * along->step + along->start) / along->divisor : i;
            outside |= positions[axis] < 0 || positions[axis] > (double)(node->inputs[0]->shape.dims[axis] - 1);
        }
        out[position] = outside && attrs->extrapolates ? attrs->outside : sampled(node, values, positions, 0, index);
    }
}
