#include "formats/onnx/lowering/loop.h"

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/sweep.h"
#include "formats/onnx/lowering/values.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"

/* The node and its body both have two inputs before the carried values: a count and a condition. The body's outputs
 * are the condition, the carried values, and those that are stacked. */
#define LEADING_INPUTS 2

/* A short file can ask for any number of iterations, and each may hold more than its count of nodes suggests. */
#define MAX_UNROLLED_MIB 40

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
    if (graph->zone.bytes + l->op->lowering->zone.bytes > MAX_UNROLLED_MIB * LT_MIB)
        lt_refuse(l->op, "with it unrolled, the graph takes more than %d MiB", MAX_UNROLLED_MIB);
    lt_frame *frame = lt_frame_start(l->op->lowering, l->body, l->op->frame);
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
            *input = passed_on(l, previous, 1 + i);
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

/* The stacked output of a Loop that never runs. Only the body's declaration tells what an item would have been, since
 * the body may well fail on what it would be given. As in ONNX Runtime, a dynamic size counts as 0. */
static lt_node *stack_of_none(lt_operation *op, const lt_onnx_item *item) {
    lt_dtype dtype;
    if (item->type == 0)
        return lt_refuse(op, "it has no iterations, and its body does not declare the type of an output to stack");
    if (item->shape.rank == LT_MAX_RANK)
        return lt_refuse(op, "an output to stack has %d axes already", LT_MAX_RANK);
    lt_shape shape = {.rank = 1};
    for (int axis = 0; axis < item->shape.rank; axis++)
        shape.dims[shape.rank++] = lt_max(item->shape.dims[axis], 0);
    return lt_dtype_from_onnx(op, item->type, &dtype) ? lt_graph_literal(op->graph, dtype, &shape, NULL) : NULL;
}

static lt_node *stack(const loop *l, int output, int count) {
    lt_operation *op = l->op;
    if (count == 0)
        return stack_of_none(op, &l->body->items[output]);
    lt_node **items = lt_operation_array(op, count, sizeof(lt_node *));
    lt_frame *frame = l->op->progress->frames;
    for (int i = 0; items && i < count; i++, frame = frame->next) {
        lt_node *item = passed_on(l, frame, output).tensor;
        if (!item || item->shape.rank == LT_MAX_RANK)
            return lt_refuse(op, "an output to stack is missing, or has %d axes already", LT_MAX_RANK);
        lt_shape shape = {item->shape.rank + 1, {1}};
        for (int axis = 0; axis < item->shape.rank; axis++)
            shape.dims[axis + 1] = item->shape.dims[axis];
        items[i] = lt_reshape(op->graph, item, &shape);
    }
    return items ? lt_concat(op->graph, items, count, 0) : NULL;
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
            op->outputs[i] = i < l.carried ? passed_on(&l, last, 1 + i).tensor : stack(&l, 1 + i, count);
}
