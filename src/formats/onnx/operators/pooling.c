/* Pools with a sliding window, and MaxUnpool. The global pools are reductions. */
#include <math.h>
#include <string.h>

#include "base/elements.h"
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/index_origins.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/window.h"
#include "ops/compose.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"
#include "ops/window/unpool.h"

/* The limit for a MaxPool that puts out indices, which take a few primitives for each tap of each axis. */
#define MAX_INDEXED_TAPS 256

#define LONG_WINDOW 24

/* The windows slide along the last axes. PyTorch also exports pools whose input has no samples axis. */
static bool read_kernel(lt_operation *op, lt_sliding *sliding) {
    const lt_node *x = op->inputs[0];
    int count = lt_list_argument(op, "kernel_shape", LT_NO_INPUT).count;
    return LT_REQUIRE(op, count > 0, "kernel_shape is missing") &&
           LT_REQUIRE(op, count == x->shape.rank - 2 || count == x->shape.rank - 1,
                      "kernel_shape has %d values, but the input has the shape %s", count, LT_SHAPE_OF(x)) &&
           lt_sliding_read(op, count, NULL, sliding);
}

/* Reads a pool's attributes. Returns the first spatial axis, or -1 if the node is refused. */
static int read_pool(lt_operation *op, lt_pooling pooling, lt_pool_attrs *attrs) {
    const lt_shape *shape = &op->inputs[0]->shape;
    lt_sliding sliding;
    if (!read_kernel(op, &sliding))
        return -1;
    int first = shape->rank - sliding.count;
    if (!lt_sliding_place(op, shape->dims + first, lt_attr_flag(op, "ceil_mode", false), &sliding))
        return -1;
    *attrs = (lt_pool_attrs){.pooling = pooling};
    memcpy(attrs->axes + first, sliding.axes, (size_t)sliding.count * sizeof(lt_window));
    return first;
}

static bool covers_axis(const lt_window *window, int64_t size) {
    return window->taps == size && window->size == 1 && window->dilation == 1 && window->pad_before == 0;
}

/* Adaptive pools export as windows over much or all of an image, whose rows one pool would have to hold. So long
 * windows are taken one axis at a time, from the last, and those over a whole axis are a reduction. But a reduction
 * shares a gradient among equal maxima, where a pool gives it to the first. */
static lt_node *pooled(lt_operation *op, lt_node *x, lt_pool_attrs attrs) {
    lt_graph *graph = op->graph;
    bool may_reduce = attrs.pooling != LT_POOL_MAX || !lt_trains(op);
    bool long_window = false;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        long_window |= attrs.axes[axis].taps >= LONG_WINDOW;
    if (!x || !long_window)
        return lt_pool(graph, x, &attrs);
    unsigned whole = 0;
    for (int axis = x->shape.rank - 1; x && axis >= 0; axis--) {
        lt_pool_attrs single = {.pooling = attrs.pooling};
        single.axes[axis] = attrs.axes[axis];
        if (may_reduce && covers_axis(&attrs.axes[axis], x->shape.dims[axis]))
            whole |= 1U << axis;
        else if (attrs.axes[axis].taps > 0)
            x = lt_pool(graph, x, &single);
    }
    lt_reduction sum = attrs.pooling == LT_POOL_SUM ? LT_REDUCE_SUM : LT_REDUCE_MEAN;
    return whole ? lt_reduce(graph, attrs.pooling == LT_POOL_MAX ? LT_REDUCE_MAX : sum, x, whole) : x;
}

static void lower_average_pool(lt_operation *op) {
    lt_pool_attrs attrs;
    if (read_pool(op, lt_attr_flag(op, "count_include_pad", false) ? LT_POOL_MEAN_PADDED : LT_POOL_MEAN, &attrs) >= 0)
        lt_give(op, pooled(op, lt_real_operand(op, 0), attrs));
}

static void lower_lp_pool(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_pool_attrs attrs;
    int64_t p = lt_attr_int(op, "p", 2);
    if (read_pool(op, LT_POOL_SUM, &attrs) < 0 || !LT_REQUIRE(op, p > 0, "p is %" PRId64 ", but must be positive", p))
        return;
    lt_node *powers = lt_power(graph, lt_unary(graph, LT_FN_ABS, lt_real_operand(op, 0)), (double)p);
    lt_give(op, lt_norm_root(graph, pooled(op, powers, attrs), p));
}

/* The axis that comes at `place` when positions are counted. Column-major order reverses the axes from `first` on. */
static int stored_axis(const lt_index_origin *origin, int first, int place) {
    return origin->column_major && place >= first ? origin->shape.rank - 1 - (place - first) : place;
}

/* How far the position moves with one step along each axis. */
static void position_strides(const lt_index_origin *origin, int first, int64_t *strides) {
    int64_t stride = 1;
    for (int place = origin->shape.rank - 1; place >= 0; place--) {
        int axis = stored_axis(origin, first, place);
        strides[axis] = stride;
        stride *= lt_max(origin->shape.dims[axis], 1);
    }
}

/* The maxima along the axes that have been pooled so far, and how far each lies from its window's first tap. The
 * offsets are floats, which are faster to choose among than int64. */
typedef struct maxima {
    lt_node *values, *offsets;
} maxima;

/* What the tap `number` of each window reads along the window's axis. */
static lt_slice_axis tap_range(const lt_window *window, int64_t number) {
    return (lt_slice_axis){window->size, number * window->dilation - window->pad_before, window->stride};
}

/* Pools one more axis. As in PyTorch, the first of equal maxima counts, or else the last NaN. */
static maxima follow_maxima(lt_graph *graph, maxima before, int axis, const lt_window *window, int64_t stride) {
    lt_node *x = before.values, *offsets[MAX_INDEXED_TAPS];
    lt_pool_attrs attrs = {.pooling = LT_POOL_MAX};
    attrs.axes[axis] = *window;
    lt_slice_attrs tap = lt_slice_whole(&x->shape);
    lt_store_real(x->dtype, NAN, tap.fill); /* so that padding equals no maximum */
    maxima after = {.values = lt_pool(graph, x, &attrs)};
    for (int64_t t = window->taps - 1; t >= 0; t--) {
        tap.axes[axis] = tap_range(window, t);
        bool uniform = before.offsets->shape.rank == 0;
        offsets[t] = uniform ? before.offsets : lt_slice_along(graph, before.offsets, axis, tap_range(window, t));
        offsets[t] = lt_affine(graph, offsets[t], 1, (double)(t * window->dilation) * (double)stride);
        lt_node *hit = lt_binary(graph, LT_FN_EQUAL, lt_slice(graph, x, &tap), after.values);
        after.offsets = lt_select(graph, hit, offsets[t], after.offsets ? after.offsets : offsets[t]);
    }
    for (int64_t t = 0; t < window->taps; t++) {
        lt_node *read = lt_slice_along(graph, x, axis, tap_range(window, t));
        after.offsets = lt_select(graph, lt_binary(graph, LT_FN_EQUAL, read, read), after.offsets, offsets[t]);
    }
    return after;
}

static void give_maxima_and_indices(lt_operation *op, lt_node *x, const lt_pool_attrs *attrs, int first,
                                    lt_index_origin origin) {
    lt_graph *graph = op->graph;
    int64_t strides[LT_MAX_RANK] = {0};
    position_strides(&origin, first, strides);
    double farthest = 0;
    for (int axis = first; axis < origin.shape.rank; axis++) {
        farthest += (double)(lt_window_span(&attrs->axes[axis]) - 1) * (double)strides[axis];
        if (!LT_REQUIRE(op, attrs->axes[axis].taps <= MAX_INDEXED_TAPS,
                        "indices are limited to kernels of %d taps along an axis", MAX_INDEXED_TAPS))
            return;
    }
    maxima found = {x, lt_scalar(graph, farthest < 0x1p24 ? LT_F32 : LT_F64, 0)};
    for (int axis = origin.shape.rank - 1; axis >= first && !lt_stopped(op); axis--)
        found = follow_maxima(graph, found, axis, &attrs->axes[axis], strides[axis]);
    if (lt_stopped(op))
        return;
    lt_give(op, found.values);
    lt_node *starts = lt_window_positions(graph, &found.values->shape, attrs, strides);
    op->outputs[1] = lt_binary(graph, LT_FN_ADD, starts, lt_cast(graph, found.offsets, LT_I64));
    lt_record_index_origin(op, op->outputs[1], origin);
}

static void lower_max_pool(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_pool_attrs attrs;
    int first = read_pool(op, LT_POOL_MAX, &attrs);
    if (first < 0)
        return;
    const lt_shape *shape = &op->inputs[0]->shape;
    bool exact_in_float32 = lt_dtype_bytes(op->inputs[0]->dtype) == 1;
    lt_node *x = exact_in_float32 ? lt_cast(graph, op->inputs[0], LT_F32) : lt_real_operand(op, 0);
    lt_index_origin origin = {*shape, lt_attr_flag(op, "storage_order", false), attrs};
    if (lt_output_used(op, 1))
        give_maxima_and_indices(op, x, &attrs, first, origin);
    else
        lt_give(op, pooled(op, x, attrs));
}

/* The smallest input that a pool with these windows turns into `x`. With an output_shape, pads are ignored. */
static lt_shape unpooled_shape(lt_operation *op, const lt_sliding *sliding) {
    lt_shape shape = op->inputs[0]->shape;
    for (int i = 0; i < sliding->count; i++) {
        const lt_window *window = &sliding->axes[i];
        int64_t *size = &shape.dims[shape.rank - sliding->count + i];
        int64_t padding = lt_operand(op, 2) ? 0 : window->pad_before + window->pad_after;
        *size = *size ? lt_capped_product(*size - 1, window->stride) + lt_window_span(window) - padding : 0;
    }
    return shape;
}

/* Zeros of the origin's shape, with `x` at the positions that `indices` gives. */
static lt_node *scattered(lt_graph *graph, lt_node *x, lt_node *indices, const lt_index_origin *origin, int first) {
    lt_shape stored = origin->shape;
    int order[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < stored.rank; axis++) {
        order[axis] = stored_axis(origin, first, axis);
        stored.dims[axis] = origin->shape.dims[order[axis]];
    }
    lt_node *zeros = lt_filled(graph, x->dtype, &(lt_shape){1, {lt_shape_elements(&stored)}}, 0);
    indices = lt_laid_along(graph, lt_cast(graph, indices, LT_I64), 0, 1);
    lt_node *y = lt_scatter(graph, zeros, indices, lt_laid_along(graph, x, 0, 1), 0, LT_REPLACE);
    return lt_transpose(graph, lt_reshape(graph, y, &stored), order);
}

/* Indices that come straight from a pool lie in their own windows. Any others may point anywhere. */
static lt_node *unpooled(lt_operation *op, const lt_index_origin *origin, int first) {
    lt_node *x = op->inputs[0], *indices = op->inputs[1];
    const lt_index_origin *pool = lt_own_index_origin(op, indices);
    if (!pool || !lt_shape_equal(&pool->shape, &origin->shape) || !lt_can_unpool(&pool->shape, &pool->pool))
        return scattered(op->graph, x, indices, origin, first);
    int64_t strides[LT_MAX_RANK] = {0};
    position_strides(pool, first, strides);
    return lt_unpool(op->graph, x, indices, &pool->shape, &pool->pool, strides);
}

static void lower_max_unpool(lt_operation *op) {
    lt_node *x = op->inputs[0], *indices = op->inputs[1];
    lt_sliding sliding;
    if (!read_kernel(op, &sliding) ||
        !LT_REQUIRE(op, sliding.auto_pad < LT_PAD_SAME_UPPER, "auto_pad has no meaning for it") ||
        !LT_REQUIRE(op, lt_shape_equal(&x->shape, &indices->shape), "the indices are %s, but the input is %s",
                    LT_SHAPE_OF(indices), LT_SHAPE_OF(x)))
        return;
    lt_index_origin origin = {.shape = unpooled_shape(op, &sliding)};
    lt_shape wanted = origin.shape;
    int first = x->shape.rank - sliding.count;
    const lt_index_origin *pool = lt_find_index_origin(op, indices, sliding.count);
    if (pool && pool->shape.rank == x->shape.rank) {
        memcpy(origin.shape.dims + first, pool->shape.dims + first, (size_t)sliding.count * sizeof(int64_t));
        origin.column_major = pool->column_major;
    }
    if ((lt_operand(op, 2) && !lt_shape_input(op, 2, &wanted)) ||
        !LT_REQUIRE(op, lt_shape_valid(&origin.shape) && lt_shape_valid(&wanted) && wanted.rank == x->shape.rank,
                    "the output cannot have the shape %s", lt_shape_text(&wanted).text))
        return;
    lt_give(op, lt_fit(op->graph, unpooled(op, &origin, first), &wanted));
}

static const lt_operator entries[] = {
    LT_OPERATOR("AveragePool", 1, 1, 1, lower_average_pool, 0, NULL),
    LT_OPERATOR("LpPool", 2, 1, 1, lower_lp_pool, 0, NULL),
    LT_OPERATOR("MaxPool", 1, 1, 1, lower_max_pool, 0, "Indices for kernels of up to 256 taps along an axis."),
    LT_OPERATOR("MaxUnpool", 9, 2, 3, lower_max_unpool, 0, NULL),
};

const lt_family lt_family_pooling = {entries, LT_COUNT(entries)};
