/* Reductions, global pools, and the other operators that take in a whole axis. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

#define LONG_RANKING (INT64_C(1) << 19)
#define LEAST_CHUNK 32768
#define CHUNK_PER_PLACE INT64_C(64)

/* The variants beyond lt_reduction's own. */
enum { L1 = -1, L2 = -2, LOG_SUM = -3, LOG_SUM_EXP = -4, SUM_SQUARE = -5 };

static lt_node *log_sum_exp(lt_graph *graph, lt_node *x, unsigned axes) {
    lt_node *top = lt_exponent_shift(graph, x, axes);
    /* Taking an infinite maximum from itself would give NaN. */
    top = lt_masked(graph, lt_by_number(graph, LT_FN_LESS, lt_unary(graph, LT_FN_ABS, top), INFINITY), top, 0);
    lt_node *powers = lt_unary(graph, LT_FN_EXP, lt_binary(graph, LT_FN_SUB, x, top));
    return lt_binary(graph, LT_FN_ADD, lt_unary(graph, LT_FN_LOG, lt_reduce(graph, LT_REDUCE_SUM, powers, axes)), top);
}

static lt_node *reduced(lt_graph *graph, int variant, lt_node *x, unsigned axes) {
    bool needs_reals = variant == L2 || variant == LOG_SUM || variant == LOG_SUM_EXP;
    x = needs_reals && !lt_dtype_is_float(x->dtype) ? lt_cast(graph, x, LT_F64) : lt_widened(graph, x);
    switch (variant) {
    case L1:
    case L2:
        return lt_norm(graph, x, axes, variant == L1 ? 1 : 2);
    case LOG_SUM:
        return lt_unary(graph, LT_FN_LOG, lt_reduce(graph, LT_REDUCE_SUM, x, axes));
    case LOG_SUM_EXP:
        return log_sum_exp(graph, x, axes);
    case SUM_SQUARE:
        return lt_reduce(graph, LT_REDUCE_SUM, lt_power(graph, x, 2), axes);
    default:
        return lt_reduce(graph, (lt_reduction)variant, x, axes);
    }
}

static lt_node *unless_kept(lt_operation *op, lt_node *y, unsigned axes) {
    return lt_attr_flag(op, "keepdims", true) ? y : lt_drop_axes(op->graph, y, axes);
}

static void lower_reduce(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_list list = lt_list_argument(op, "axes", 1);
    lt_axes axes;
    if (!lt_checked_axes(op, list.count ? list : (lt_list){0}, x->shape.rank, &axes))
        return;
    unsigned mask = lt_attr_flag(op, "noop_with_empty_axes", false) && !list.count ? 0 : axes.mask;
    lt_node *y = lt_cast_like(op->graph, reduced(op->graph, op->entry->variant, x, mask), x);
    op->outputs[0] = unless_kept(op, y, mask);
}

static void lower_global_pool(lt_operation *op) {
    int64_t p = op->entry->variant == L2 ? lt_attr_int(op, "p", 2) : 1;
    if (!lt_require_rank(op, op->inputs[0], "the input", 2, LT_MAX_RANK) ||
        !LT_REQUIRE(op, p > 0, "p is %" PRId64 ", but must be positive", p))
        return;
    unsigned axes = lt_axis_range(2, op->inputs[0]->shape.rank);
    lt_node *x = lt_real_operand(op, 0);
    lt_give(op, op->entry->variant == L2 ? lt_norm(op->graph, x, axes, p)
                                         : lt_reduce(op->graph, (lt_reduction)op->entry->variant, x, axes));
}

static void lower_arg_extreme(lt_operation *op) {
    lt_node *x = op->inputs[0];
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", 0), x->shape.rank);
    if (axis < 0 || !LT_REQUIRE(op, x->shape.dims[axis] > 0, "axis %d of the input %s is empty", axis, LT_SHAPE_OF(x)))
        return;
    lt_reduction reduction = (lt_reduction)op->entry->variant;
    if (lt_attr_flag(op, "select_last_index", false))
        reduction = reduction == LT_REDUCE_ARGMAX ? LT_REDUCE_ARGMAX_LAST : LT_REDUCE_ARGMIN_LAST;
    op->outputs[0] = unless_kept(op, lt_reduce(op->graph, reduction, x, 1U << axis), 1U << axis);
}

static void lower_cum_sum(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0];
    int axis = lt_checked_axis(op, lt_int_input(op, "the axis", 1, 0), x->shape.rank);
    if (axis < 0)
        return;
    int64_t size = x->shape.dims[axis];
    lt_slice_axis order = {size, 0, 1};
    if (lt_attr_flag(op, "reverse", false))
        order = (lt_slice_axis){size, size - 1, -1};
    /* Exclusive sums are the inclusive sums of the input delayed by one. */
    lt_slice_axis delayed = order;
    if (lt_attr_flag(op, "exclusive", false))
        delayed.start -= order.step;
    lt_node *sums = lt_cumulative_sum(graph, lt_slice_along(graph, lt_widened(graph, x), axis, delayed), axis);
    lt_give(op, lt_slice_along(graph, sums, axis, order));
}

/* Each round doubles the number of factors that every element holds. */
static void lower_cum_prod(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_widened(graph, op->inputs[0]);
    int axis = lt_checked_axis(op, lt_int_input(op, "the axis", 1, 0), op->inputs[0]->shape.rank);
    if (axis < 0)
        return;
    lt_slice_attrs earlier = lt_slice_whole(&x->shape);
    lt_store_identity(LT_REDUCE_PRODUCT, x->dtype, earlier.fill);
    int64_t *start = &earlier.axes[axis].start;
    *start = lt_attr_flag(op, "reverse", false) ? 1 : -1;
    if (lt_attr_flag(op, "exclusive", false))
        x = lt_slice(graph, x, &earlier);
    for (int64_t held = 1; held < earlier.axes[axis].size; held *= 2, *start *= 2)
        x = lt_binary(graph, LT_FN_MUL, x, lt_slice(graph, x, &earlier));
    lt_give(op, x);
}

/* TopK holds its whole axis in memory. So a long axis is first cut down to the best elements of each chunk, and to the
 * remainder after the last chunk, in their order. This replaces `*x` with that shortlist, and returns its elements'
 * positions. */
static lt_node *shortlist(lt_graph *graph, lt_node **x, int axis, int64_t count, bool largest) {
    int64_t size = (*x)->shape.dims[axis], length = lt_max(CHUNK_PER_PLACE * count, LEAST_CHUNK);
    int64_t sizes[] = {size / length, length}, head = sizes[0] * length;
    lt_node *chunks = lt_slice_along(graph, *x, axis, (lt_slice_axis){head, 0, 1});
    chunks = lt_regroup(graph, chunks, axis, axis + 1, 2, sizes);
    lt_node *best = lt_top_indices(graph, chunks, axis + 1, count, largest);
    lt_node *rest = lt_slice_along(graph, *x, axis, (lt_slice_axis){size - head, head, 1});
    if (!best || !rest)
        return NULL;
    lt_node *starts = lt_affine(graph, lt_indices_along(graph, &best->shape, axis), (double)length, 0);
    lt_node *later = lt_affine(graph, lt_indices_along(graph, &rest->shape, axis), 1, (double)head);
    lt_node *values[] = {lt_merge_axes(graph, lt_gather(graph, chunks, best, axis + 1), axis, axis + 2), rest};
    lt_node *positions[] = {lt_merge_axes(graph, lt_binary(graph, LT_FN_ADD, best, starts), axis, axis + 2),
                            lt_broadcast(graph, later, &rest->shape)};
    *x = lt_concat(graph, values, 2, axis);
    return lt_concat(graph, positions, 2, axis);
}

static void lower_top_k(lt_operation *op) {
    lt_node *x = op->inputs[0];
    int64_t count = lt_int_input(op, "k", 1, lt_attr_int(op, "k", -1));
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", -1), x->shape.rank);
    if (axis < 0 || !LT_REQUIRE(op, count >= 0 && count <= x->shape.dims[axis],
                                "k is %" PRId64 ", but axis %d of the input has %" PRId64 " elements", count, axis,
                                x->shape.dims[axis]))
        return;
    bool largest = lt_attr_flag(op, "largest", true);
    lt_attr_flag(op, "sorted", true); /* sorted results are right for either value */
    bool is_long = x->shape.dims[axis] >= lt_max(LONG_RANKING, 8 * CHUNK_PER_PLACE * count);
    lt_node *positions = is_long && x->shape.rank < LT_MAX_RANK ? shortlist(op->graph, &x, axis, count, largest) : NULL;
    lt_node *indices = lt_top_indices(op->graph, x, axis, count, largest);
    op->outputs[0] = lt_gather(op->graph, x, indices, axis);
    if (lt_output_used(op, 1))
        op->outputs[1] = positions ? lt_gather(op->graph, positions, indices, axis) : indices;
}

#define REDUCE(name, variant) LT_OPERATOR(name, 1, 1, 2, lower_reduce, variant, NULL)

static const lt_operator entries[] = {
    REDUCE("ReduceL1", L1),
    REDUCE("ReduceL2", L2),
    REDUCE("ReduceLogSum", LOG_SUM),
    REDUCE("ReduceLogSumExp", LOG_SUM_EXP),
    REDUCE("ReduceMax", LT_REDUCE_MAX),
    REDUCE("ReduceMean", LT_REDUCE_MEAN),
    REDUCE("ReduceMin", LT_REDUCE_MIN),
    REDUCE("ReduceProd", LT_REDUCE_PRODUCT),
    REDUCE("ReduceSum", LT_REDUCE_SUM),
    REDUCE("ReduceSumSquare", SUM_SQUARE),
    LT_OPERATOR("CumProd", 26, 2, 2, lower_cum_prod, 0, NULL),
    LT_OPERATOR("ArgMax", 1, 1, 1, lower_arg_extreme, LT_REDUCE_ARGMAX, NULL),
    LT_OPERATOR("ArgMin", 1, 1, 1, lower_arg_extreme, LT_REDUCE_ARGMIN, NULL),
    LT_OPERATOR("CumSum", 11, 2, 2, lower_cum_sum, 0, NULL),
    LT_OPERATOR("GlobalAveragePool", 1, 1, 1, lower_global_pool, LT_REDUCE_MEAN, NULL),
    LT_OPERATOR("GlobalLpPool", 2, 1, 1, lower_global_pool, L2, NULL),
    LT_OPERATOR("GlobalMaxPool", 1, 1, 1, lower_global_pool, LT_REDUCE_MAX, NULL),
    LT_OPERATOR("TopK", 1, 1, 2, lower_top_k, 0, NULL),
};

const lt_family lt_family_reduction = {entries, LT_COUNT(entries)};
