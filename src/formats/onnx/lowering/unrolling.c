#include "formats/onnx/lowering/unrolling.h"

#include "formats/onnx/lowering/sequence.h"
#include "ops/copy/arrange.h"
#include "passes/lowering/readback.h"

/* A short file can ask for any number of iterations, and each may hold more than its count of nodes suggests. */
#define MAX_UNROLLED_MIB 40

/* The most that a counter takes, and that evaluating it may take. */
#define COUNTER_BYTES 64
#define COUNTING_BYTES (64 * LT_KIB)

lt_frame *lt_start_iteration(lt_operation *op, const lt_onnx_graph *body) {
    if (op->graph->zone.bytes + op->lowering->zone.bytes > MAX_UNROLLED_MIB * LT_MIB)
        lt_refuse(op, "with it unrolled, the graph takes more than %d MiB", MAX_UNROLLED_MIB);
    return lt_frame_start(op->lowering, body, op->frame);
}

lt_value lt_carry_over(lt_operation *op, lt_value value) {
    lt_node *x = value.tensor;
    if (x && !x->varies && !lt_node_source(x) && lt_node_bytes(x) <= COUNTER_BYTES) {
        lt_learn_constant(op->lowering, x, COUNTING_BYTES, NULL);
        value.tensor = lt_best_known(op->lowering, x);
    }
    return value;
}

/* The stacked output of a body that never runs. Only the body's declaration tells what an item would have been, since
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

lt_node *lt_stack_iterations(lt_operation *op, const lt_onnx_graph *body, lt_frame *first, int count, int output) {
    if (count == 0)
        return stack_of_none(op, &body->items[output]);
    lt_node **items = lt_operation_array(op, count, sizeof(lt_node *));
    lt_frame *frame = first;
    for (int i = 0; items && i < count; i++, frame = frame->next) {
        lt_node *item = lt_frame_output(op->lowering, frame, output).tensor;
        if (lt_sequence_of(op->lowering, item))
            return lt_refuse(op, "an output to stack is a sequence");
        if (!item || item->shape.rank == LT_MAX_RANK)
            return lt_refuse(op, "an output to stack is missing, or has %d axes already", LT_MAX_RANK);
        items[i] = lt_insert_axis(op->graph, item, 0);
    }
    return items ? lt_concat(op->graph, items, count, 0) : NULL;
}
