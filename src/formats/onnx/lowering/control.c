#include "formats/onnx/lowering/control.h"

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/loop.h"
#include "formats/onnx/lowering/scan.h"
#include "formats/onnx/lowering/sequence.h"
#include "formats/onnx/lowering/sweep.h"
#include "formats/onnx/lowering/values.h"
#include "formats/onnx/operators/assignment.h"
#include "formats/onnx/types.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/check.h"
#include "ops/elementwise/map.h"

/* Attributes with which an Identity checks a range: the lowest and the highest value that it lets through, and what its
 * error message calls a value. */
#define BOUNDS "__bounds"
#define SUBJECT "__subject"

/* The reader has turned strings into integers. */
static lt_node *constant_of(lt_operation *op) {
    if (lt_attr_present(op, "value"))
        return lt_attr_tensor(op, "value", op->output_forms);
    if (lt_attr_present(op, "value_float"))
        return lt_scalar(op->graph, LT_F32, lt_attr_float(op, "value_float", 0));
    if (lt_attr_present(op, "value_floats"))
        return lt_attr_vector(op, "value_floats", true);
    bool strings = lt_attr_present(op, "value_string") || lt_attr_present(op, "value_strings");
    op->output_forms[0] = strings ? LT_ONNX_STRING : LT_PLAIN;
    const char *single = strings ? "value_string" : "value_int";
    if (lt_attr_present(op, single))
        return lt_graph_literal(op->graph, LT_I64, &(lt_shape){0}, &(int64_t){lt_attr_int(op, single, 0)});
    lt_node *list = lt_attr_vector(op, strings ? "value_strings" : "value_ints", false);
    return list ? list : lt_refuse(op, "its value is not a dense tensor");
}

static void lower_constant(lt_operation *op) {
    op->outputs[0] = constant_of(op);
}

/* Expanded indices are checked before they are expanded, so that a gather or scatter still moves whole slices. */
static lt_node *within_bounds(lt_operation *op, lt_node *x) {
    int count;
    const int64_t *bounds = lt_attr_ints(op, BOUNDS, &count);
    if (count != 2)
        return lt_refuse(op, "attribute '" BOUNDS "' has %d values, but must have 2", count);
    const char *subject = lt_attr_string(op, SUBJECT, "the value");
    lt_node *checked = lt_range_check(op->graph, lt_unexpanded(op->graph, x, -1), bounds[0], bounds[1], subject);
    return lt_broadcast(op->graph, checked, &x->shape);
}

static void lower_identity(lt_operation *op) {
    lt_node *x = lt_attr_present(op, BOUNDS) ? within_bounds(op, op->inputs[0]) : op->inputs[0];
    bool detaches = lt_trains(op) && lt_attr_present(op, LT_ONNX_STOP_GRADIENT);
    op->outputs[0] = detaches ? lt_detach(op->graph, x) : x;
}

static void start_branch(lt_operation *op, const char *name) {
    const lt_onnx_graph *branch = lt_attr_graph(op, name);
    if (branch && (branch->input_count > 0 || branch->output_count != op->output_count))
        lt_refuse(op, "its %s should have no inputs and %d outputs", name, op->output_count);
    lt_frame *frame = branch ? lt_frame_start(op->lowering, branch, op->frame) : NULL;
    if (frame) {
        frame->next = op->progress->frames;
        op->progress->frames = frame;
    }
}

static lt_node *padded_to(lt_graph *graph, lt_node *x, const lt_shape *other) {
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++)
        attrs.axes[axis].size = lt_max(x->shape.dims[axis], other->dims[axis]);
    return lt_slice(graph, x, &attrs);
}

/* A stand-in for the result of an If in the worst case. It depends on both branches' tensors, and is at least as large
 * as each, in shape and in value. */
static lt_node *either(lt_operation *op, lt_node *a, lt_node *b) {
    if (lt_sequence_of(op->lowering, a) || lt_sequence_of(op->lowering, b))
        return lt_refuse(op, "it gives a sequence whose length depends on the data, and has no bound");
    if (!a || !b || a->dtype != b->dtype || a->shape.rank != b->shape.rank)
        return lt_refuse(op, "its branches give results of different kinds, so their size has no bound");
    return lt_binary(op->graph, a->dtype == LT_BOOL ? LT_FN_OR : LT_FN_MAX, padded_to(op->graph, a, &b->shape),
                     padded_to(op->graph, b, &a->shape));
}

static void lower_if(lt_operation *op) {
    /* A branch that is not taken is never read. */
    lt_attr_ignore(op, "then_branch");
    lt_attr_ignore(op, "else_branch");
    if (!op->progress->frames) {
        lt_verdict verdict = lt_ask_condition(op, op->inputs[0]);
        if (verdict == LT_VERDICT_LATER)
            return;
        if (verdict != LT_VERDICT_TRUE)
            start_branch(op, "else_branch");
        if (verdict != LT_VERDICT_FALSE)
            start_branch(op, "then_branch");
    }
    if (!lt_advance_frames(op))
        return;
    lt_frame *taken = op->progress->frames;
    lt_return_outputs(op, taken);
    for (int i = 0; taken->next && i < op->output_count; i++)
        if (lt_output_used(op, i))
            op->outputs[i] = either(op, op->results[i].tensor, lt_frame_output(op->lowering, taken->next, i).tensor);
}

const lt_operator *lt_control_operator_at(int index) {
    static const lt_operator operators[] = {
        {"Constant", 1, LT_ANY_COUNT, 0, 0, lower_constant, 0, "No sparse tensors."},
        {"Identity", 1, LT_ANY_COUNT, 1, 1, lower_identity, 0,
         "With an attribute `" LT_ONNX_STOP_GRADIENT "`, it passes no gradient. With `" BOUNDS
         "`, a value outside them fails the run."},
        {"If", 1, LT_ANY_COUNT, 1, 1, lower_if, 0, NULL},
        {"Loop", 1, LT_ANY_COUNT, 0, LT_ANY_COUNT, lt_lower_loop, 0, "Unrolled."},
        {"Scan", 8, LT_ANY_COUNT, 0, LT_ANY_COUNT, lt_lower_scan, 0, "unrolled"},
    };
    return index < LT_COUNT(operators) ? &operators[index] : NULL;
}
