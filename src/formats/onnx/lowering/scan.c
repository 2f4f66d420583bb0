/* In opset 8 every input and output has the batch as its first axis, and each sample is scanned by itself, up to its
 * own length. Later opsets scan once, along any axes. */
#include "formats/onnx/lowering/scan.h"

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/sweep.h"
#include "formats/onnx/lowering/unrolling.h"
#include "formats/onnx/lowering/values.h"
#include "formats/onnx/operators/arguments.h"
#include "ops/copy/arrange.h"

/* The axis and the direction of an input that is scanned, or of an output that is stacked. Either list may be NULL. */
typedef struct orders {
    const int64_t *axes, *reversed;
} orders;

typedef struct scan {
    lt_operation *op;
    const lt_onnx_graph *body;
    bool batched;
    int states, scanned;
    orders in, out;
    int64_t samples, steps;
    const int64_t *lengths; /* NULL if every sample takes all steps. */
} scan;

static const int64_t *list_for_each(lt_operation *op, const char *name, int count) {
    int given;
    const int64_t *values = lt_attr_ints(op, name, &given);
    return !values || LT_REQUIRE(op, given == count, "%s has %d values, but needs %d", name, given, count) ? values
                                                                                                           : NULL;
}

static const int64_t *directions(lt_operation *op, const char *name, int count) {
    const int64_t *values = list_for_each(op, name, count);
    for (int i = 0; values && i < count; i++)
        if (values[i] != 0 && values[i] != 1)
            lt_refuse(op, "%s holds %" PRId64 ", but a direction is 0 or 1", name, values[i]);
    return values;
}

static bool read_attributes(scan *s) {
    lt_operation *op = s->op;
    int operands = op->input_count - s->batched;
    int64_t scanned = lt_attr_int(op, "num_scan_inputs", 0);
    if (!LT_REQUIRE(op, scanned >= 1 && scanned <= operands, "num_scan_inputs is %" PRId64 ", and it has %d inputs",
                    scanned, operands))
        return false;
    s->scanned = (int)scanned;
    s->states = operands - s->scanned;
    if (!LT_REQUIRE(op,
                    s->body->input_count == operands && s->body->output_count >= lt_max(s->states, op->output_count),
                    "its body's inputs and outputs do not match its own"))
        return false;
    s->in.reversed = directions(op, s->batched ? "directions" : "scan_input_directions", s->scanned);
    if (!s->batched) {
        s->in.axes = list_for_each(op, "scan_input_axes", s->scanned);
        s->out.axes = list_for_each(op, "scan_output_axes", s->body->output_count - s->states);
        s->out.reversed = directions(op, "scan_output_directions", s->body->output_count - s->states);
    }
    return !lt_stopped(op);
}

/* The axis of steps in the whole of a scanned input, or -1 after a failure. */
static int axis_of_steps(const scan *s, int index) {
    const lt_node *x = s->op->inputs[s->batched + s->states + index];
    return lt_checked_axis(s->op, s->in.axes ? s->in.axes[index] : s->batched, x->shape.rank);
}

static bool read_sizes(scan *s) {
    lt_operation *op = s->op;
    for (int i = 0; i < s->states + s->scanned; i++) {
        const lt_node *x = lt_operand(op, s->batched + i);
        if (!LT_REQUIRE(op, x && x->shape.rank >= s->batched, "input %d is missing, or has no axis of samples", i))
            return false;
        s->samples = s->batched && i == 0 ? x->shape.dims[0] : s->samples;
        int axis = i < s->states ? 0 : axis_of_steps(s, i - s->states);
        if (axis < 0)
            return false;
        s->steps = i == s->states ? x->shape.dims[axis] : s->steps;
        if (!LT_REQUIRE(op, !s->batched || x->shape.dims[0] == s->samples, "its inputs differ in their samples") ||
            !LT_REQUIRE(op, i < s->states || x->shape.dims[axis] == s->steps, "its inputs differ in their steps"))
            return false;
    }
    lt_node *lengths = s->batched ? lt_operand(op, 0) : NULL;
    if (lengths && lt_require_vector(op, lengths, "sequence_lens", s->samples, "samples"))
        s->lengths = lt_ask_ints(op, lengths);
    for (int64_t i = 0; s->lengths && i < s->samples && !lt_stopped(op); i++)
        if (s->lengths[i] < 0 || s->lengths[i] > s->steps)
            lt_refuse(op, "a sequence length is %" PRId64 ", and there are %" PRId64 " steps", s->lengths[i], s->steps);
    return LT_REQUIRE(op, s->samples > 0, "it has no samples") && !lt_stopped(op);
}

static lt_node *element(lt_graph *graph, lt_node *x, int axis, int64_t index) {
    return lt_drop_axes(graph, lt_pick(graph, x, axis, index), 1U << axis);
}

static lt_node *of_sample(const scan *s, int index, int64_t sample) {
    lt_node *x = s->op->inputs[s->batched + index];
    return s->batched ? element(s->op->graph, x, 0, sample) : x;
}

static int64_t length_of(const scan *s, int64_t sample) {
    return s->lengths ? s->lengths[sample] : s->steps;
}

static lt_frame *start_step(const scan *s, int64_t sample, int64_t step) {
    lt_frame *frame = lt_start_iteration(s->op, s->body);
    for (int i = 0; frame && i < s->scanned; i++) {
        int64_t index = s->in.reversed && s->in.reversed[i] ? length_of(s, sample) - 1 - step : step;
        lt_node *x =
            element(s->op->graph, of_sample(s, s->states + i, sample), axis_of_steps(s, i) - s->batched, index);
        frame->values[s->states + i] = (lt_value){x, true};
    }
    return frame;
}

static lt_value state_after(const scan *s, lt_frame *frame, int index, int64_t sample) {
    return frame ? lt_frame_output(s->op->lowering, frame, index) : (lt_value){of_sample(s, index, sample), true};
}

/* Starts and advances the steps of all samples, in one list. Defers the node unless all are done. */
static void iterate(const scan *s) {
    lt_operation *op = s->op;
    lt_frame **link = &op->progress->frames;
    for (int64_t sample = 0; sample < s->samples && lt_lowering_ok(op->lowering); sample++) {
        lt_frame *last = NULL;
        for (int64_t step = 0; step < length_of(s, sample); step++, link = &last->next) {
            if (!lt_lowering_ok(op->lowering) || !(*link || (*link = start_step(s, sample, step))))
                return;
            for (int i = 0; i < s->states; i++)
                if (!(*link)->values[i].known)
                    (*link)->values[i] = lt_carry_over(op, state_after(s, last, i, sample));
            last = *link;
            op->deferred |= !lt_frame_advance(op->lowering, last);
        }
    }
}

/* Pads the stack of a short sample with zeros, and gives the stack its direction and its axis. */
static lt_node *arranged(const scan *s, lt_node *stack, int index) {
    bool reversed = s->out.reversed && s->out.reversed[index];
    int axis = stack ? lt_checked_axis(s->op, s->out.axes ? s->out.axes[index] : 0, stack->shape.rank) : -1;
    lt_slice_axis steps = {s->steps, reversed ? s->steps - 1 : 0, reversed ? -1 : 1};
    return axis < 0 ? NULL : lt_move_axis(s->op->graph, lt_slice_along(s->op->graph, stack, 0, steps), 0, axis);
}

static lt_node *output_of(const scan *s, int output) {
    lt_operation *op = s->op;
    lt_node **parts = lt_operation_array(op, s->samples, sizeof(lt_node *));
    lt_frame *next = op->progress->frames;
    for (int64_t sample = 0; parts && sample < s->samples; sample++) {
        lt_frame *first = next, *last = NULL;
        int count = (int)length_of(s, sample);
        for (int step = 0; step < count; step++, next = last->next)
            last = next;
        parts[sample] = output < s->states
                            ? state_after(s, last, output, sample).tensor
                            : arranged(s, lt_stack_iterations(op, s->body, first, count, output), output - s->states);
        if (!s->batched)
            return parts[0];
        parts[sample] = lt_insert_axis(op->graph, parts[sample], 0);
    }
    return parts ? lt_concat(op->graph, parts, (int)s->samples, 0) : NULL;
}

void lt_lower_scan(lt_operation *op) {
    scan s = {.op = op, .body = lt_attr_graph(op, "body"), .batched = op->opset < 9, .samples = 1};
    if (!s.body || !read_attributes(&s) || !read_sizes(&s) ||
        !LT_REQUIRE(op, s.samples <= LT_ONNX_MAX_OPERATIONS, "it has too many samples to unroll"))
        return;
    iterate(&s);
    for (int i = 0; i < op->output_count && !lt_stopped(op); i++)
        if (lt_output_used(op, i))
            op->outputs[i] = output_of(&s, i);
}
