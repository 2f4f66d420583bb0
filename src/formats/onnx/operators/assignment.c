#include "formats/onnx/operators/assignment.h"

#include "formats/onnx/lowering/values.h"
#include "ops/compose.h"
#include "passes/lowering/progression.h"

lt_node *lt_unexpanded(lt_graph *graph, lt_node *indices, int along) {
    if (indices->op != &lt_op_slice)
        return indices;
    lt_slice_attrs attrs = *(const lt_slice_attrs *)indices->attrs;
    for (int axis = 0; axis < indices->shape.rank; axis++)
        if (axis != along && attrs.axes[axis].step == 0 && attrs.axes[axis].size > 1)
            attrs.axes[axis] = (lt_slice_axis){1, attrs.axes[axis].start, 1};
    return lt_slice(graph, indices->inputs[0], &attrs);
}

/* The indices for one axis of the data, before they were expanded and joined to the others; or NULL. */
static lt_node *column_of(lt_node *indices, int axis) {
    int last = indices->shape.rank - 1;
    if (indices->shape.dims[last] == 1)
        return indices;
    if (indices->op != &lt_op_concat || ((const lt_concat_attrs *)indices->attrs)->axis != last ||
        indices->input_count != indices->shape.dims[last])
        return NULL;
    lt_node *column = indices->inputs[axis];
    while (column->op == &lt_op_reshape)
        column = column->inputs[0];
    return column;
}

/* Whether a column of indices changes once every `period` entries and goes through its values in order, as one axis of
 * a grid does. */
static bool has_period(const lt_node *column, const lt_node *values, int64_t period) {
    int64_t count = lt_shape_elements(&values->shape);
    for (int axis = 0; axis < values->shape.rank; axis++)
        if (values->shape.dims[axis] == count &&
            lt_elements_between(&column->shape, axis + 1, column->shape.rank) == period)
            return true;
    return count == 1 || (values == column && period == 1);
}

/* This takes ranges of any length, since it does not evaluate them. */
static bool follow_range(lt_operation *op, const lt_node *values, int64_t size, lt_slice_axis *range) {
    lt_progression found;
    if (lt_shape_squeezed(&values->shape).rank != 1 || !lt_find_progression(op->lowering, values, &found))
        return false;
    int64_t count = lt_shape_elements(&values->shape);
    *range = (lt_slice_axis){count, found.start, (found.highest - found.start) / lt_max(count - 1, 1)};
    return found.lowest >= 0 && found.highest < size && range->step > 0;
}

static bool read_range(lt_operation *op, lt_node *values, int64_t size, lt_slice_axis *range) {
    if (follow_range(op, values, size, range))
        return true;
    int64_t count = lt_shape_elements(&values->shape);
    const int64_t *at = count > 0 && count <= LT_MAX_ASKED_ELEMENTS ? lt_ask_ints(op, values) : NULL;
    if (!at)
        return false;
    *range = (lt_slice_axis){.size = count, .step = 1};
    for (int64_t i = 0; i < count; i++) {
        int64_t index = at[i] < 0 ? at[i] + size : at[i];
        if (index < 0 || index >= size)
            return false;
        if (i == 0)
            range->start = index;
        if (i == 1)
            range->step = index - range->start;
        if (range->step < 1 || index != range->start + i * range->step)
            return false;
    }
    return true;
}

static bool read_grid(lt_operation *op, int depth, lt_slice_axis *ranges) {
    lt_node *indices = op->inputs[1];
    int64_t period = 1;
    for (int axis = depth - 1; axis >= 0; axis--) {
        lt_node *column = column_of(indices, axis);
        lt_node *values = column ? lt_unexpanded(op->graph, column, -1) : NULL;
        if (!values || !has_period(column, values, period) ||
            !read_range(op, values, op->inputs[0]->shape.dims[axis], &ranges[axis]))
            return false;
        period *= ranges[axis].size;
    }
    return period * depth == lt_shape_elements(&indices->shape);
}

/* Spreads `x` over a range of an axis of `size`, with zeros elsewhere. */
static lt_node *placed(lt_graph *graph, lt_node *x, int axis, lt_slice_axis range, int64_t size) {
    if (range.step > 1) {
        x = lt_slice_along(graph, lt_insert_axis(graph, x, axis + 1), axis + 1, (lt_slice_axis){range.step, 0, 1});
        x = lt_merge_axes(graph, x, axis, axis + 2);
    }
    return lt_slice_along(graph, x, axis, (lt_slice_axis){size, -range.start, 1});
}

lt_node *lt_assign_to_slice(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *data = op->inputs[0], *indices = op->inputs[1];
    const lt_shape *shape = &data->shape;
    int depth = (int)indices->shape.dims[indices->shape.rank - 1];
    lt_slice_axis ranges[LT_MAX_RANK];
    if (!indices->constant || shape->rank == LT_MAX_RANK || op->inputs[2]->dtype != data->dtype ||
        !read_grid(op, depth, ranges))
        return NULL;
    lt_shape part = *shape;
    for (int axis = 0; axis < depth; axis++)
        part.dims[axis] = ranges[axis].size;
    lt_node *y = lt_reshape(graph, op->inputs[2], &part);
    for (int axis = 0; axis < depth; axis++)
        y = placed(graph, y, axis, ranges[axis], shape->dims[axis]);
    for (int axis = 0; axis < depth; axis++) {
        if (ranges[axis].size == shape->dims[axis])
            continue;
        lt_node *hits = lt_filled(graph, LT_BOOL, &(lt_shape){1, {ranges[axis].size}}, 1);
        hits = placed(graph, hits, 0, ranges[axis], shape->dims[axis]);
        y = lt_select(graph, lt_laid_along(graph, hits, axis, shape->rank), y, data);
    }
    return y;
}
