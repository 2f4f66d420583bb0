#include "ops/recurrent/recurrent.h"

#include <string.h>

#include "ops/compose.h"
#include "ops/recurrent/gradient.h"
#include "ops/reduce/reduce.h"

/* A scan's result up to this size is cheaper to hold whole than to pick its last step from as it streams by. */
#define HELD_RESULT_BYTES (128 * LT_KIB)

lt_scan lt_recurrence_scan(const lt_node *node) {
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    return (lt_scan){LT_TIME_AXIS, r->reverse, LT_STATE_AXIS,
                     lt_state_parts(r->cell) * r->units * lt_dtype_bytes(node->dtype)};
}

void lt_recurrence_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_shape *shape = &node->inputs[input]->shape;
    *need = lt_region_whole(shape);
    for (int axis = 0; shape->rank > 1 && axis < LT_STATE_AXIS; axis++)
        if (shape->dims[axis] == node->shape.dims[axis]) {
            need->lo[axis] = region->lo[axis];
            need->hi[axis] = region->hi[axis];
        }
}

static lt_status require(const lt_node *operand, const char *name, lt_dtype dtype, const lt_shape *shape,
                         lt_error *error) {
    if (operand->dtype == dtype && lt_shape_equal(&operand->shape, shape))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "a recurrent layer needs %s %s as its %s, not %s %s", lt_dtype_text(dtype),
                   lt_shape_text(shape).text, name, lt_dtype_text(operand->dtype), lt_shape_text(&operand->shape).text);
}

static lt_status recurrent_infer(lt_node *node, lt_error *error) {
    const lt_recurrent_attrs *attrs = node->attrs;
    lt_node *const *inputs = node->inputs;
    lt_cell cell = attrs->recurrence.cell;
    const int64_t *sizes = inputs[LT_RECURRENT_INPUT]->shape.dims;
    int64_t batch = sizes[LT_BATCH_AXIS], steps = sizes[LT_TIME_AXIS], units = attrs->recurrence.units;
    int64_t gates = lt_gate_count(cell), state = lt_state_parts(cell) * units;
    lt_dtype dtype = node->dtype = inputs[LT_RECURRENT_INPUT]->dtype == LT_F64 ? LT_F64 : LT_F32;
    node->shape = (lt_shape){3, {batch, steps, state}};
    LT_TRY(require(inputs[LT_RECURRENT_INPUT], "input", dtype, &(lt_shape){3, {batch, steps, gates * units}}, error));
    LT_TRY(require(inputs[LT_RECURRENT_WEIGHTS], "weights", dtype,
                   &(lt_shape){1, {gates * lt_padded_units(units) * units}}, error));
    LT_TRY(require(inputs[LT_RECURRENT_INITIAL], "initial state", dtype, &(lt_shape){3, {batch, 1, state}}, error));
    if (attrs->mask)
        LT_TRY(require(inputs[attrs->mask], "mask", LT_BOOL, &(lt_shape){3, {batch, steps, 1}}, error));
    lt_shape vector = {1, {lt_is_lstm(cell) ? 3 * units : cell == LT_CELL_GRU ? units : 0}};
    return attrs->vector ? require(inputs[attrs->vector], "vector", dtype, &vector, error) : LT_OK;
}

const lt_op lt_op_recurrent = {
    .kind = LT_OP_RECURRENT,
    .name = "recurrent",
    .attrs_bytes = sizeof(lt_recurrent_attrs),
    .infer = recurrent_infer,
    .needs = lt_recurrence_needs,
    .scan = lt_recurrence_scan,
    .grad = lt_recurrent_grad,
};

lt_node *lt_pack_recurrent_weights(lt_graph *graph, lt_node *weights) {
    if (!weights)
        return NULL;
    int64_t padded = lt_padded_units(weights->shape.dims[1]);
    weights = lt_slice_along(graph, weights, 1, (lt_slice_axis){padded, 0, 1});
    weights = lt_regroup(graph, weights, 1, 2, 2, (int64_t[]){padded / LT_UNIT_PANEL, LT_UNIT_PANEL});
    return lt_merge_axes(graph, lt_move_axis(graph, weights, 2, 3), 0, 4);
}

lt_node *lt_unpack_recurrent_weights(lt_graph *graph, lt_node *packed, const lt_recurrence_attrs *recurrence) {
    int64_t units = recurrence->units;
    lt_shape panels = {4, {lt_gate_count(recurrence->cell), lt_ceil_div(units, LT_UNIT_PANEL), units, LT_UNIT_PANEL}};
    lt_node *weights = lt_merge_axes(graph, lt_move_axis(graph, lt_reshape(graph, packed, &panels), 3, 2), 1, 3);
    return lt_slice_along(graph, weights, 1, (lt_slice_axis){units, 0, 1});
}

lt_recurrent_spec lt_usual_recurrent_spec(lt_cell cell) {
    lt_gate_activation tanh = {.function = LT_GATE_TANH}, sigmoid = {.function = LT_GATE_SIGMOID};
    return (lt_recurrent_spec){.cell = cell, .activations = {cell == LT_CELL_RNN ? tanh : sigmoid, tanh, tanh}};
}

lt_node *lt_recurrent(lt_graph *graph, const lt_recurrent_spec *spec) {
    if (!spec->input || !spec->weights)
        return NULL;
    int64_t units = spec->weights->shape.dims[1];
    lt_recurrent_attrs attrs = {.recurrence = {units, spec->cell, spec->reverse}, .clip = spec->clip};
    memcpy(attrs.activations, spec->activations, sizeof attrs.activations);
    lt_shape state = {3, {spec->input->shape.dims[LT_BATCH_AXIS], 1, lt_state_parts(spec->cell) * units}};
    lt_node *by_gate = lt_reshape(graph, spec->weights, &(lt_shape){3, {lt_gate_count(spec->cell), units, units}});
    lt_node *inputs[5] = {spec->input, lt_pack_recurrent_weights(graph, by_gate)};
    inputs[LT_RECURRENT_INITIAL] = spec->initial ? spec->initial : lt_filled(graph, spec->input->dtype, &state, 0);
    int count = LT_RECURRENT_INITIAL + 1;
    if (spec->mask)
        inputs[attrs.mask = count++] = spec->mask;
    if (spec->vector)
        inputs[attrs.vector = count++] = spec->vector;
    return lt_graph_add(graph, &lt_op_recurrent, &attrs, inputs, count);
}

/* A slice would pull the scan to its end before any other reader has begun. A sum keeps in step with those, but only
 * ascends, so it would have a scan that descends held whole. */
lt_node *lt_final_state(lt_graph *graph, lt_node *scan) {
    if (!scan)
        return NULL;
    lt_scan along = scan->op->scan(scan);
    int64_t last = along.descends ? 0 : scan->shape.dims[along.axis] - 1;
    if (along.descends || lt_node_bytes(scan) <= HELD_RESULT_BYTES || scan->shape.dims[along.axis] == 1)
        return lt_pick(graph, scan, along.axis, last);
    lt_node *is_last =
        lt_by_number(graph, LT_FN_EQUAL, lt_indices_along(graph, &scan->shape, along.axis), (double)last);
    return lt_reduce(graph, LT_REDUCE_SUM, lt_masked(graph, is_last, scan, 0), 1U << along.axis);
}
