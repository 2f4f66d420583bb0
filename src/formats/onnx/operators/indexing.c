/* Operators that read or write where other tensors point. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/values.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/assignment.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/strided.h"
#include "ops/compose.h"
#include "ops/elementwise/iota.h"
#include "ops/index/index.h"

static lt_node *as_indices(lt_operation *op, lt_node *indices) {
    if (indices && indices->dtype != LT_I64 && indices->dtype != LT_I32)
        return lt_refuse(op, "indices must be int32 or int64, but are %s", lt_dtype_text(indices->dtype));
    return lt_cast(op->graph, indices, LT_I64);
}

/* A gather may read anywhere along its axis. One index that is known is a slice instead, which streams. */
static lt_node *pick_known(lt_operation *op, int axis) {
    lt_node *data = op->inputs[0];
    int64_t size = data->shape.dims[axis], index = lt_int_input(op, "the index", 1, 0);
    if (lt_stopped(op) ||
        !LT_REQUIRE(op, index >= -size && index < size, "index %" PRId64 " is out of range for axis %d of %s", index,
                    axis, LT_SHAPE_OF(data)))
        return NULL;
    return lt_pick(op->graph, data, axis, index < 0 ? index + size : index);
}

static void lower_gather(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *data = op->inputs[0], *indices = as_indices(op, op->inputs[1]);
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", 0), data->shape.rank);
    if (axis < 0 || !indices)
        return;
    lt_node *y = !indices->varies && lt_shape_elements(&indices->shape) == 1
                     ? pick_known(op, axis)
                     : lt_gather_strided(op, data, indices, axis);
    if (!y)
        y = lt_gather(graph, data, lt_laid_along(graph, indices, axis, data->shape.rank), axis);
    int end = y ? axis + 1 + y->shape.rank - data->shape.rank : 0;
    op->outputs[0] = lt_regroup(graph, y, axis, end, indices->shape.rank, indices->shape.dims);
}

/* The axis of GatherElements or ScatterElements, or -1 if the node is refused. Along the other axes, the indices may be
 * no larger than the data. */
static int elements_axis(lt_operation *op) {
    const lt_node *data = op->inputs[0], *indices = op->inputs[1];
    int along = lt_checked_axis(op, lt_attr_int(op, "axis", 0), data->shape.rank);
    bool fits = indices->shape.rank == data->shape.rank;
    for (int axis = 0; fits && axis < data->shape.rank; axis++)
        fits = axis == along || indices->shape.dims[axis] <= data->shape.dims[axis];
    if (!LT_REQUIRE(op, fits, "the indices %s do not fit the data %s", LT_SHAPE_OF(indices), LT_SHAPE_OF(data)))
        return -1;
    return along;
}

static void lower_gather_elements(lt_operation *op) {
    lt_graph *graph = op->graph;
    int axis = elements_axis(op);
    if (axis < 0)
        return;
    lt_shape read = op->inputs[1]->shape;
    read.dims[axis] = op->inputs[0]->shape.dims[axis];
    lt_node *indices = as_indices(op, lt_unexpanded(graph, op->inputs[1], axis));
    op->outputs[0] = lt_gather(graph, lt_fit(graph, op->inputs[0], &read), indices, axis);
}

static lt_combine read_reduction(lt_operation *op) {
    static const char *const names[] = {[LT_REPLACE] = "none",    [LT_COMBINE_ADD] = "add", [LT_COMBINE_MUL] = "mul",
                                        [LT_COMBINE_MIN] = "min", [LT_COMBINE_MAX] = "max", NULL};
    return (lt_combine)lt_choice(op, "reduction", names);
}

static bool require_updates(lt_operation *op, const lt_shape *shape) {
    return LT_REQUIRE(op, lt_shape_equal(&op->inputs[2]->shape, shape),
                      "the updates have the shape %s, but the indices call for %s", LT_SHAPE_OF(op->inputs[2]),
                      lt_shape_text(shape).text);
}

static void lower_scatter_elements(lt_operation *op) {
    int axis = elements_axis(op);
    if (axis < 0 || !require_updates(op, &op->inputs[1]->shape))
        return;
    lt_node *indices = as_indices(op, lt_unexpanded(op->graph, op->inputs[1], axis));
    op->outputs[0] = lt_scatter(op->graph, op->inputs[0], indices, op->inputs[2], axis, read_reduction(op));
}

/* GatherND and ScatterND address the axes first <= axis < end of the data with the last axis of the indices. They
 * become a gather or scatter along the middle of three axes: those before, these, and those after. */
typedef struct addressing {
    int first, end;
    lt_shape moved;     /* the indices without their last axis, then the data's axes from `end` on */
    lt_node *data;      /* [before, addressed, after] */
    lt_node *positions; /* [before, count, 1] */
} addressing;

static bool check_addressing(lt_operation *op, int64_t batch_axes, addressing *self) {
    const lt_shape *data = &op->inputs[0]->shape, *indices = &op->inputs[1]->shape;
    int64_t depth = indices->rank ? indices->dims[indices->rank - 1] : 0;
    bool fits = batch_axes >= 0 && batch_axes < indices->rank && depth > 0 && depth <= data->rank - batch_axes;
    for (int axis = 0; fits && axis < batch_axes; axis++)
        fits = indices->dims[axis] == data->dims[axis];
    if (!LT_REQUIRE(op, fits, "the indices %s do not fit the data %s with %" PRId64 " batch axes",
                    lt_shape_text(indices).text, lt_shape_text(data).text, batch_axes))
        return false;
    *self = (addressing){.first = (int)batch_axes, .end = (int)(batch_axes + depth), .moved = *indices};
    self->moved.rank--;
    if (!LT_REQUIRE(op, self->moved.rank + data->rank - self->end <= LT_MAX_RANK,
                    "a tensor would have more than %d axes", LT_MAX_RANK))
        return false;
    for (int axis = self->end; axis < data->rank; axis++)
        self->moved.dims[self->moved.rank++] = data->dims[axis];
    return true;
}

static lt_node *in_three_axes(lt_graph *graph, lt_node *x, int first, int end) {
    if (!x)
        return NULL;
    const lt_shape *shape = &x->shape;
    lt_shape three = {3, {lt_elements_between(shape, 0, first), lt_elements_between(shape, first, end)}};
    three.dims[2] = lt_elements_between(shape, end, shape->rank);
    return lt_reshape(graph, x, &three);
}

static bool read_addressing(lt_operation *op, int64_t batch_axes, addressing *self) {
    lt_graph *graph = op->graph;
    if (!check_addressing(op, batch_axes, self))
        return false;
    self->data = in_three_axes(graph, op->inputs[0], self->first, self->end);
    lt_node *indices = in_three_axes(graph, as_indices(op, op->inputs[1]), self->first, op->inputs[1]->shape.rank - 1);
    for (int axis = self->first; axis < self->end; axis++) {
        int64_t size = op->inputs[0]->shape.dims[axis];
        lt_node *index = lt_pick(graph, indices, 2, axis - self->first);
        /* Looking an index up among all valid ones makes it positive, and catches one that would spill into the next
         * axis. If only one axis is addressed, the gather or scatter does both itself. */
        if (self->end - self->first > 1)
            index = lt_gather(graph, lt_laid_along(graph, lt_iota(graph, size), 1, 3), index, 1);
        if (axis > self->first)
            index = lt_binary(graph, LT_FN_ADD, lt_affine(graph, self->positions, (double)size, 0), index);
        self->positions = index;
    }
    return true;
}

static void lower_gather_nd(lt_operation *op) {
    addressing self;
    if (read_addressing(op, lt_attr_int(op, "batch_dims", 0), &self))
        op->outputs[0] = lt_reshape(op->graph, lt_gather(op->graph, self.data, self.positions, 1), &self.moved);
}

static void lower_scatter_nd(lt_operation *op) {
    lt_graph *graph = op->graph;
    addressing self;
    if (!read_addressing(op, 0, &self) || !require_updates(op, &self.moved))
        return;
    if (read_reduction(op) == LT_REPLACE && (op->outputs[0] = lt_assign_to_slice(op)))
        return;
    lt_node *updates = in_three_axes(graph, op->inputs[2], 0, op->inputs[1]->shape.rank - 1);
    lt_node *y = lt_scatter(graph, self.data, self.positions, updates, 1, read_reduction(op));
    op->outputs[0] = lt_reshape(graph, y, &op->inputs[0]->shape);
}

static void lower_non_zero(lt_operation *op) {
    lt_node *positions = lt_ask_true_positions(op, op->inputs[0]);
    if (positions)
        op->outputs[0] = lt_unravel(op->graph, positions, &op->inputs[0]->shape, 0);
}

static void lower_compress(lt_operation *op) {
    lt_graph *graph = op->graph;
    bool flat = !lt_attr_present(op, "axis");
    int rank = flat ? 1 : op->inputs[0]->shape.rank, axis = lt_checked_axis(op, lt_attr_int(op, "axis", 0), rank);
    if (axis < 0 || !lt_require_rank(op, op->inputs[1], "the condition", 1, 1))
        return;
    lt_node *positions = lt_ask_true_positions(op, op->inputs[1]);
    lt_keep_inputs(op);
    if (!positions)
        return;
    lt_node *x = flat ? lt_laid_along(graph, op->inputs[0], 0, 1) : op->inputs[0];
    op->outputs[0] = lt_gather(graph, x, lt_laid_along(graph, positions, axis, rank), axis);
}

static const lt_operator entries[] = {
    LT_OPERATOR("Compress", 9, 2, 2, lower_compress, 0, NULL),
    LT_OPERATOR("Gather", 1, 2, 2, lower_gather, 0, NULL),
    LT_OPERATOR("GatherElements", 11, 2, 2, lower_gather_elements, 0, NULL),
    LT_OPERATOR("GatherND", 11, 2, 2, lower_gather_nd, 0, NULL),
    LT_OPERATOR("NonZero", 9, 1, 1, lower_non_zero, 0, NULL),
    LT_OPERATOR("Scatter", 9, 3, 3, lower_scatter_elements, 0, NULL),
    LT_OPERATOR("ScatterElements", 11, 3, 3, lower_scatter_elements, 0, NULL),
    LT_OPERATOR("ScatterND", 11, 3, 3, lower_scatter_nd, 0, NULL),
};

const lt_family lt_family_indexing = {entries, LT_COUNT(entries)};
