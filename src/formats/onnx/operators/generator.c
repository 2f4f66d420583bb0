/* Operators that make a tensor from sizes and indices. None of them stores it. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/elementwise/iota.h"

static int64_t clamped_axis(int64_t axis, int rank) {
    return lt_clamp(axis < 0 ? axis + rank : axis, 0, rank);
}

static void lower_shape(lt_operation *op) {
    const lt_shape *shape = &op->inputs[0]->shape;
    int64_t start = clamped_axis(lt_attr_int(op, "start", 0), shape->rank);
    int64_t end = clamped_axis(lt_attr_int(op, "end", shape->rank), shape->rank);
    op->outputs[0] = lt_graph_literal(op->graph, LT_I64, &(lt_shape){1, {lt_max(end - start, 0)}}, shape->dims + start);
}

static void lower_size(lt_operation *op) {
    op->outputs[0] = lt_scalar(op->graph, LT_I64, (double)lt_shape_elements(&op->inputs[0]->shape));
}

static void lower_constant_of_shape(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_shape shape;
    if (!lt_shape_input(op, 0, &shape))
        return;
    lt_node *value =
        lt_attr_present(op, "value") ? lt_attr_tensor(op, "value", op->output_forms) : lt_scalar(graph, LT_F32, 0);
    if (value && LT_REQUIRE(op, lt_shape_elements(&value->shape) == 1, "value must be one number, but has the shape %s",
                            LT_SHAPE_OF(value)))
        op->outputs[0] = lt_broadcast(graph, lt_reshape(graph, value, &(lt_shape){0}), &shape);
}

/* The number of steps in a range of integers, or NaN if delta is 0. Unsigned differences are exact, however far apart
 * the ends are. */
static double integer_steps(int64_t start, int64_t limit, int64_t delta) {
    if (delta == 0)
        return NAN;
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t length = delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    uint64_t steps = (length - 1) / (delta > 0 ? (uint64_t)delta : -(uint64_t)delta) + 1;
    return (double)steps;
}

static double range_steps(lt_operation *op) {
    if (!lt_dtype_is_float(op->inputs[0]->dtype)) {
        int64_t start = lt_int_input(op, "start", 0, 0), limit = lt_int_input(op, "limit", 1, 0);
        return integer_steps(start, limit, lt_int_input(op, "delta", 2, 1));
    }
    double start = lt_real_input(op, "start", 0, 0), limit = lt_real_input(op, "limit", 1, 0);
    double delta = lt_real_input(op, "delta", 2, 1), steps = delta != 0 ? (limit - start) / delta : NAN;
    /* The count is rounded to the operands' own precision first, so that 0 to 0.3 by 0.1 has three steps. */
    return ceil(op->inputs[0]->dtype == LT_F64 ? steps : (float)steps);
}

static void lower_range(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_asks_for_float64(op, "stash_type"); /* a range of floats is computed in float64 anyway */
    double steps = range_steps(op);
    if (lt_stopped(op) || !LT_REQUIRE(op, steps <= (double)LT_MAX_ELEMENTS, "delta is 0, or the range is too long"))
        return;
    lt_dtype dtype = lt_dtype_is_float(op->inputs[0]->dtype) ? LT_F64 : LT_I64;
    lt_node *y = lt_cast(graph, lt_iota(graph, steps > 0 ? (int64_t)steps : 0), dtype);
    y = lt_binary(graph, LT_FN_MUL, y, lt_cast(graph, lt_scalar_input(op, "delta", 2), dtype));
    lt_give(op, lt_binary(graph, LT_FN_ADD, y, lt_cast(graph, lt_scalar_input(op, "start", 0), dtype)));
}

/* For each element of the last two axes, its column less its row. */
static lt_node *diagonals(lt_graph *graph, const lt_shape *shape) {
    lt_node *rows = lt_indices_along(graph, shape, shape->rank - 2);
    return lt_binary(graph, LT_FN_SUB, lt_indices_along(graph, shape, shape->rank - 1), rows);
}

static void lower_eye_like(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0];
    lt_dtype dtype = x->dtype;
    if (!lt_require_rank(op, x, "the input", 2, 2) ||
        (lt_attr_present(op, "dtype") && !lt_dtype_from_onnx(op, lt_attr_int(op, "dtype", 0), &dtype)))
        return;
    int64_t k = lt_clamp(lt_attr_int(op, "k", 0), -LT_MAX_ELEMENTS, LT_MAX_ELEMENTS);
    op->outputs[0] = lt_cast(graph, lt_by_number(graph, LT_FN_EQUAL, diagonals(graph, &x->shape), (double)k), dtype);
}

static void lower_trilu(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0];
    if (!lt_require_rank(op, x, "the input", 2, LT_MAX_RANK))
        return;
    lt_node *k = lt_operand(op, 1) ? lt_cast(graph, lt_scalar_input(op, "k", 1), LT_I64) : lt_scalar(graph, LT_I64, 0);
    lt_node *diagonal = diagonals(graph, &x->shape);
    lt_node *kept = lt_attr_flag(op, "upper", true) ? lt_binary(graph, LT_FN_LESS_EQUAL, k, diagonal)
                                                    : lt_binary(graph, LT_FN_LESS_EQUAL, diagonal, k);
    lt_give(op, lt_masked(graph, kept, x, 0));
}

static void lower_one_hot(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *values = op->inputs[2];
    double depth = trunc(lt_real_input(op, "depth", 1, 0));
    int rank = op->inputs[0]->shape.rank + 1, axis = lt_checked_axis(op, lt_attr_int(op, "axis", -1), rank);
    if (axis < 0 || !lt_require_rank(op, op->inputs[0], "the index tensor", 0, LT_MAX_RANK - 1) ||
        !lt_require_vector(op, values, "values", 2, "states, off and on") ||
        !LT_REQUIRE(op, depth >= 0 && depth <= (double)LT_MAX_ELEMENTS, "depth is %g", depth))
        return;
    lt_node *indices = lt_insert_axis(graph, lt_cast(graph, op->inputs[0], LT_I64), axis);
    if (op->opset >= 11)
        indices =
            lt_select(graph, lt_by_number(graph, LT_FN_LESS, indices, 0), lt_affine(graph, indices, 1, depth), indices);
    lt_node *classes = lt_laid_along(graph, lt_iota(graph, (int64_t)depth), axis, rank);
    lt_node *off = lt_pick(graph, values, 0, 0), *on = lt_pick(graph, values, 0, 1);
    op->outputs[0] = lt_select(graph, lt_binary(graph, LT_FN_EQUAL, indices, classes), on, off);
}

static const lt_operator entries[] = {
    LT_OPERATOR("ConstantOfShape", 9, 1, 1, lower_constant_of_shape, 0, NULL),
    LT_OPERATOR("EyeLike", 9, 1, 1, lower_eye_like, 0, NULL),
    LT_OPERATOR("OneHot", 9, 3, 3, lower_one_hot, 0, NULL),
    LT_OPERATOR("Range", 11, 3, 3, lower_range, 0, NULL),
    LT_OPERATOR("Shape", 1, 1, 1, lower_shape, 0, NULL),
    LT_OPERATOR("Size", 1, 1, 1, lower_size, 0, NULL),
    LT_OPERATOR("Trilu", 14, 1, 2, lower_trilu, 0, NULL),
};

const lt_family lt_family_generator = {entries, LT_COUNT(entries)};
