#include "ops/window/pool.h"

#include <math.h>

#include "ops/window/spread.h"
#include "ops/window/window.h"

/* The limit on a window's taps, stride, dilation and padding, so that multiplying one by an index cannot overflow. */
#define MAX_WINDOW_NUMBER (INT64_C(1) << 31)

static bool is_within(int64_t value, int64_t lowest) {
    return value >= lowest && value <= MAX_WINDOW_NUMBER;
}

static bool is_valid(const lt_window *window) {
    return is_within(window->taps, 1) && is_within(window->stride, 1) && is_within(window->dilation, 1) &&
           is_within(window->pad_before, -MAX_WINDOW_NUMBER) && is_within(window->pad_after, -MAX_WINDOW_NUMBER) &&
           window->size >= 0 && window->size <= 4 * LT_MAX_ELEMENTS / window->stride;
}

static lt_status pool_infer(lt_node *node, lt_error *error) {
    const lt_pool_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    bool keeps_type = x->dtype == LT_F64 || (lt_dtype_is_byte(x->dtype) && attrs->pooling == LT_POOL_MAX);
    if (!(lt_dtype_widens(x->dtype) || keeps_type) || x->shape.rank == 0)
        return lt_fail(error, LT_ERROR_DATA, "pooling takes a floating-point array, not %s %s", lt_dtype_text(x->dtype),
                       lt_shape_text(&x->shape).text);
    node->dtype = keeps_type ? x->dtype : LT_F32;
    node->shape = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const lt_window *window = &attrs->axes[axis];
        if (window->taps == 0)
            continue;
        if (!is_valid(window))
            return lt_fail(error, LT_ERROR_DATA,
                           "the pooling window on axis %d has a size, stride, dilation or "
                           "padding out of range",
                           axis);
        node->shape.dims[axis] = window->size;
    }
    return LT_OK;
}

void lt_pool_inputs(const lt_pool_attrs *attrs, const lt_shape *input, const lt_region *region, lt_region *need) {
    *need = *region;
    for (int axis = 0; axis < region->rank; axis++) {
        const lt_window *window = &attrs->axes[axis];
        if (window->taps == 0)
            continue;
        int64_t size = input->dims[axis];
        need->lo[axis] = lt_clamp(lt_window_start(window, region->lo[axis]), 0, size);
        need->hi[axis] = lt_clamp(lt_window_start(window, region->hi[axis] - 1) + lt_window_span(window), 0, size);
    }
}

static void pool_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_pool_inputs(node->attrs, &node->inputs[input]->shape, region, need);
}

/* The divisor of a mean is a product over the axes, so each axis divides by its own factor. */
static void find_taps(const lt_separable *filter, const lt_node *node, int axis, int64_t first, int64_t count,
                      lt_taps *taps, lt_weights weights) {
    (void)filter;
    const lt_pool_attrs *attrs = node->attrs;
    const lt_window window = attrs->axes[axis];
    int64_t size = node->inputs[0]->shape.dims[axis];
    for (int64_t i = 0; i < count; i++) {
        int64_t start = lt_window_start(&window, first + i), divisor = 1;
        taps[i] = lt_window_taps(&window, start, 0, size);
        if (attrs->pooling == LT_POOL_MEAN)
            divisor = taps[i].count;
        else if (attrs->pooling == LT_POOL_MEAN_PADDED)
            divisor = lt_window_taps(&window, start, -window.pad_before, size + window.pad_after).count;
        lt_set_weight(weights, i, divisor > 1 ? 1 / (double)divisor : 1);
    }
}

lt_separable lt_pool_filter(const lt_node *node) {
    const lt_pool_attrs *attrs = node->attrs;
    bool takes_max = attrs->pooling == LT_POOL_MAX;
    lt_separable filter = {takes_max ? LT_TAPS_MAX : LT_TAPS_SUM, takes_max ? -INFINITY : 0, .find_taps = find_taps};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const lt_window *window = &attrs->axes[axis];
        int64_t most = lt_min(window->taps, lt_max(node->inputs[0]->shape.dims[axis], 1));
        if (window->taps)
            filter.axes[axis] = (lt_separable_axis){most, window->dilation, 1, (double)window->stride};
    }
    return filter;
}

static bool pool_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    const lt_pool_attrs *old = node->attrs;
    lt_pool_attrs *reordered = attrs;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        reordered->axes[axis] = axis < rank ? old->axes[axis_of[axis]] : (lt_window){0};
    lt_separable filter = lt_pool_filter(node);
    return lt_separable_can_reorder(&filter, node, rank, axis_of);
}

static lt_taps find_readers(const lt_node *node, int axis, int64_t lo, int64_t hi) {
    return lt_window_readers(&((const lt_pool_attrs *)node->attrs)->axes[axis], lo, hi);
}

static lt_node *pool_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)input;
    static const lt_spreadable sums = {&lt_op_pool, lt_pool_filter, find_readers};
    bool takes_max = ((const lt_pool_attrs *)node->attrs)->pooling == LT_POOL_MAX;
    return takes_max ? lt_max_pool_gradient(graph, node, gradient) : lt_spread(graph, &sums, node, gradient);
}

const lt_op lt_op_pool = {
    .kind = LT_OP_POOL,
    .name = "pool",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_pool_attrs),
    .infer = pool_infer,
    .needs = pool_needs,
    .grad = pool_grad,
    .reorder = pool_reorder,
};

lt_node *lt_pool(lt_graph *graph, lt_node *x, const lt_pool_attrs *attrs) {
    return lt_graph_add(graph, &lt_op_pool, attrs, &x, 1);
}
