#include "formats/onnx/lowering/loop.h"

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/sweep.h"
#include "formats/onnx/lowering/unrolling.h"
#include "formats/onnx/lowering/values.h"
#include "ops/elementwise/map.h"

/* The node and its body both have two inputs before the carried values: a count and a condition. The body's outputs
 * are the condition, the carried values, and those that are stacked. */
#define LEADING_INPUTS 2

typedef struct loop {
    lt_operation *op;
    const lt_onnx_graph *body;
    int carried;
} loop;

/* An output of the `previous` iteration. Before the first iteration, the Loop's own input takes its place. */
static lt_value passed_on(const loop *l, lt_frame *previous, int output) {
    return previous ? lt_frame_output(l->op->lowering, previous, output)
                    : (lt_value){lt_operand(l->op, 1 + output), true};
}

static lt_verdict goes_on(const loop *l, lt_frame *previous) {
    lt_operation *op = l->op;
    if (!lt_operand(op, 1))
        return LT_VERDICT_TRUE;
    lt_value condition = passed_on(l, previous, 0);
    lt_verdict verdict = condition.known ? lt_ask_condition(op, condition.tensor) : LT_VERDICT_LATER;
    if (verdict == LT_VERDICT_EITHER)
        lt_refuse(op, "its number of iterations depends on the data, and has no bound");
    return verdict;
}

static lt_frame *start_iteration(const loop *l, int64_t index) {
    lt_graph *graph = l->op->graph;
    lt_frame *frame = lt_start_iteration(l->op, l->body);
    if (frame) {
        frame->values[0] = (lt_value){lt_scalar(graph, LT_I64, (double)index), true};
        frame->values[1] = (lt_value){lt_scalar(graph, LT_BOOL, 1), true};
    }
    return frame;
}

static void pass_on(const loop *l, lt_frame *previous, lt_frame *frame) {
    bool all = true;
    for (int i = 0; i < l->carried; i++) {
        lt_value *input = &frame->values[LEADING_INPUTS + i];
        if (!input->known)
            *input = lt_carry_over(l->op, passed_on(l, previous, 1 + i));
        all &= input->known;
    }
    if (previous && all)
        previous->first_awaited = 1 + l->carried;
}

/* Starts and advances the iterations. Returns the last, or NULL if there is none. Defers the node unless all are
 * done. */
static lt_frame *iterate(const loop *l, int64_t most, int *count) {
    lt_operation *op = l->op;
    lt_frame *last = NULL, **link = &op->progress->frames;
    lt_verdict verdict = LT_VERDICT_TRUE;
    bool done = true;
    for (*count = 0; *count < most && lt_lowering_ok(op->lowering); ++*count) {
        if (!*link && (verdict = goes_on(l, last)) == LT_VERDICT_TRUE)
            *link = start_iteration(l, *count);
        if (!*link)
            break;
        pass_on(l, last, *link);
        done &= lt_frame_advance(op->lowering, *link);
        last = *link;
        link = &last->next;
    }
    op->progress->detached = verdict != LT_VERDICT_LATER;
    op->deferred |= !done || verdict == LT_VERDICT_LATER;
    return last;
}

static int64_t most_iterations(lt_operation *op) {
    lt_node *limit = lt_operand(op, 0);
    if (!limit && !lt_operand(op, 1))
        lt_refuse(op, "it has neither a count nor a condition, so it never ends");
    if (limit && lt_shape_elements(&limit->shape) != 1)
        lt_refuse(op, "its count is not a single number");
    const int64_t *most = lt_ask_ints(op, limit);
    return most ? *most : INT64_MAX;
}

void lt_lower_loop(lt_operation *op) {
    loop l = {op, lt_attr_graph(op, "body"), (int)lt_max(op->input_count - LEADING_INPUTS, 0)};
    if (!l.body)
        return;
    if (l.body->input_count != LEADING_INPUTS + l.carried ||
        l.body->output_count <= lt_max(l.carried, op->output_count))
        lt_refuse(op, "its body's inputs and outputs do not match its own");
    int64_t most = most_iterations(op);
    if (lt_stopped(op))
        return;
    int count;
    lt_frame *last = iterate(&l, most, &count);
    for (int i = 0; i < op->output_count && !lt_stopped(op); i++)
        if (lt_output_used(op, i))
            op->outputs[i] = i < l.carried ? passed_on(&l, last, 1 + i).tensor
                                           : lt_stack_iterations(op, l.body, op->progress->frames, count, 1 + i);
}
