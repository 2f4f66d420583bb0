/* The operators that are about the graph itself: constants, branches and calls. */
#include "formats/onnx/driver.h"
#include "formats/onnx/operators/assignment.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/check.h"
#include "ops/elementwise/map.h"

/* Attributes of an Identity: the lowest and highest value that it lets through, and what the error calls a value. */
#define BOUNDS "__bounds"
#define SUBJECT "__subject"

static lt_node *list_constant(lt_operation *op, lt_dtype dtype, const void *values, int count) {
    lt_storage storage = {.memory = (void *)values};
    return values ? lt_graph_weight(op->graph, dtype, &(lt_shape){1, {count}}, &storage) : NULL;
}

static lt_node *constant_of(lt_operation *op) {
    int count;
    if (lt_attr_present(op, "value"))
        return lt_attr_tensor(op, "value");
    if (lt_attr_present(op, "value_float"))
        return lt_scalar(op->graph, LT_F32, lt_attr_float(op, "value_float", 0));
    if (lt_attr_present(op, "value_int"))
        return lt_graph_literal(op->graph, LT_I64, &(lt_shape){0}, &(int64_t){lt_attr_int(op, "value_int", 0)});
    const float *floats = lt_attr_floats(op, "value_floats", &count);
    if (floats)
        return list_constant(op, LT_F32, floats, count);
    const int64_t *ints = lt_attr_ints(op, "value_ints", &count);
    return ints ? list_constant(op, LT_I64, ints, count) : lt_refuse(op, "its value is not a dense tensor of numbers");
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

static void return_outputs(lt_attempt *attempt, lt_frame *frame) {
    for (int i = 0; i < attempt->op.output_count && i < frame->graph->output_count; i++)
        attempt->results[i] = lt_frame_output(attempt->lowering, frame, i);
}

/* Returns whether all of the node's frames are done, and puts the node off if not. */
static bool advance_frames(lt_attempt *attempt) {
    attempt->progress->detached = true;
    for (lt_frame *frame = attempt->progress->frames; frame; frame = frame->next)
        attempt->deferred |= !lt_frame_advance(attempt->lowering, frame);
    return !lt_stopped(&attempt->op);
}

static lt_frame *start_call(lt_attempt *attempt) {
    lt_operation *op = &attempt->op;
    const lt_onnx_graph *body = &attempt->node->function->body;
    if (op->input_count > body->input_count)
        lt_refuse(op, "it has %d inputs, and its function takes %d", op->input_count, body->input_count);
    lt_frame *frame = lt_frame_start(attempt->lowering, body, NULL);
    if (!frame)
        return NULL;
    frame->call = attempt->node;
    frame->caller = attempt->frame;
    for (int i = 0; i < body->input_count; i++)
        frame->values[i] = (lt_value){lt_operand(op, i), true};
    return frame;
}

void lt_lower_call(lt_operation *op) {
    lt_attempt *attempt = lt_attempt_of(op);
    if (!attempt->progress->frames)
        attempt->progress->frames = start_call(attempt);
    if (advance_frames(attempt))
        return_outputs(attempt, attempt->progress->frames);
}

static void start_branch(lt_attempt *attempt, const char *name) {
    const lt_onnx_graph *branch = lt_attr_graph(&attempt->op, name);
    if (branch && (branch->input_count > 0 || branch->output_count != attempt->op.output_count))
        lt_refuse(&attempt->op, "its %s should have no inputs and %d outputs", name, attempt->op.output_count);
    lt_frame *frame = branch ? lt_frame_start(attempt->lowering, branch, attempt->frame) : NULL;
    if (frame) {
        frame->next = attempt->progress->frames;
        attempt->progress->frames = frame;
    }
}

static lt_node *padded_to(lt_graph *graph, lt_node *x, const lt_shape *other) {
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++)
        attrs.axes[axis].size = lt_max(x->shape.dims[axis], other->dims[axis]);
    return lt_slice(graph, x, &attrs);
}

/* Stands for either tensor in the worst case: it needs both, and neither is larger in shape or in value. */
static lt_node *either(lt_operation *op, lt_node *a, lt_node *b) {
    if (!a || !b || a->dtype != b->dtype || a->shape.rank != b->shape.rank)
        return lt_refuse(op, "its branches give results of different kinds, so their size has no bound");
    return lt_binary(op->graph, a->dtype == LT_BOOL ? LT_FN_OR : LT_FN_MAX, padded_to(op->graph, a, &b->shape),
                     padded_to(op->graph, b, &a->shape));
}

static void lower_if(lt_operation *op) {
    /* A branch that is not taken is never read. */
    lt_attr_ignore(op, "then_branch");
    lt_attr_ignore(op, "else_branch");
    lt_attempt *attempt = lt_attempt_of(op);
    if (!attempt->progress->frames) {
        lt_verdict verdict = lt_ask_condition(op, op->inputs[0]);
        if (verdict == LT_VERDICT_LATER)
            return;
        if (verdict != LT_VERDICT_TRUE)
            start_branch(attempt, "else_branch");
        if (verdict != LT_VERDICT_FALSE)
            start_branch(attempt, "then_branch");
    }
    if (!advance_frames(attempt))
        return;
    lt_frame *taken = attempt->progress->frames;
    return_outputs(attempt, taken);
    for (int i = 0; taken->next && i < op->output_count; i++)
        if (lt_output_used(op, i))
            op->outputs[i] =
                either(op, attempt->results[i].tensor, lt_frame_output(attempt->lowering, taken->next, i).tensor);
}

const lt_operator *lt_driver_operator_at(int index) {
    static const lt_operator operators[] = {
        {"Constant", 1, LT_ANY_COUNT, 0, 0, lower_constant, 0, "no strings or sparse tensors"},
        {"Identity", 1, LT_ANY_COUNT, 1, 1, lower_identity, 0,
         "With an attribute `" LT_ONNX_STOP_GRADIENT "`, it passes no gradient. With `" BOUNDS
         "`, a value outside them fails the run."},
        {"If", 1, LT_ANY_COUNT, 1, 1, lower_if, 0, NULL},
        {"Loop", 1, LT_ANY_COUNT, 0, LT_ANY_COUNT, lt_lower_loop, 0, "unrolled; no sequences"},
    };
    return index < LT_COUNT(operators) ? &operators[index] : NULL;
}
