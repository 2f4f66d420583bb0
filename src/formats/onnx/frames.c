/* Sweeps over a graph's nodes, and lowers those whose inputs are known. */
#include "formats/onnx/driver.h"

static void count_operations(lt_lowering *lowering, int count) {
    lowering->operation_count += count;
    if (lowering->operation_count > LT_ONNX_MAX_OPERATIONS)
        lt_graph_fail(&lowering->whole, LT_ERROR_DATA,
                      "the model has more than %d nodes, with calls and loops unrolled", LT_ONNX_MAX_OPERATIONS);
}

lt_frame *lt_frame_start(lt_lowering *lowering, const lt_onnx_graph *graph, lt_frame *outer) {
    /* Frames with no nodes, or with far more values than nodes, take memory too. */
    count_operations(lowering, 1 + (int)lt_max(graph->order_count, graph->value_count / 8));
    if (!lt_lowering_ok(lowering))
        return NULL;
    lt_zone *zone = &lowering->zone;
    lt_frame *frame = lt_lowering_array(lowering, zone, 1, sizeof *frame);
    lt_value *values = lt_lowering_array(lowering, zone, graph->value_count, sizeof *values);
    lt_node_progress *progress = lt_lowering_array(lowering, zone, graph->order_count, sizeof *progress);
    if (!lt_lowering_ok(lowering))
        return NULL;
    *frame = (lt_frame){.graph = graph, .outer = outer, .values = values, .progress = progress};
    if (outer) {
        frame->call = outer->call;
        frame->caller = outer->caller;
    }
    for (int i = 0; i < graph->initializer_count; i++)
        values[graph->input_count + i].known = true;
    return frame;
}

static lt_frame *frame_of(lt_frame *frame, int value) {
    while (value < frame->graph->first_value)
        frame = frame->outer;
    return frame;
}

/* An initializer or a parameter has no tensor until it is first read. */
static lt_value peek(lt_frame *frame, int value) {
    if (value == LT_NO_VALUE)
        return (lt_value){.known = true};
    frame = frame_of(frame, value);
    return frame->values[value - frame->graph->first_value];
}

lt_value lt_frame_value(lt_lowering *lowering, lt_frame *frame, int value) {
    if (value == LT_NO_VALUE)
        return peek(frame, value);
    frame = frame_of(frame, value);
    const lt_onnx_graph *graph = frame->graph;
    lt_value *found = &frame->values[value - graph->first_value];
    int initializer = value - graph->first_value - graph->input_count;
    if (!found->tensor && frame == lowering->main)
        found->tensor = lt_lower_parameter(lowering, value);
    if (!found->tensor && initializer >= 0 && initializer < graph->initializer_count)
        found->tensor = lt_lower_tensor(lowering, &graph->initializers[initializer]);
    found->tensor = lt_best_known(lowering, found->tensor);
    return *found;
}

lt_value lt_frame_output(lt_lowering *lowering, lt_frame *frame, int index) {
    return lt_frame_value(lowering, frame, frame->graph->outputs[index]);
}

static bool all_known(lt_frame *frame, const int *values, int count) {
    for (int i = 0; i < count; i++)
        if (!peek(frame, values[i]).known)
            return false;
    return true;
}

static void fetch_inputs(lt_attempt *attempt, lt_node **inputs) {
    lt_operation *op = &attempt->op;
    const lt_operator *entry = op->entry;
    while (op->input_count > 0 && attempt->node->reads[op->input_count - 1] == LT_NO_VALUE)
        op->input_count--;
    if (entry && op->input_count < entry->min_inputs)
        lt_refuse(op, "it has %d inputs, and needs at least %d", op->input_count, entry->min_inputs);
    if (entry && op->input_count > entry->max_inputs)
        lt_refuse(op, "it has %d inputs, and takes at most %d", op->input_count, entry->max_inputs);

    for (int i = 0; i < op->input_count; i++) {
        inputs[i] = lt_frame_value(attempt->lowering, attempt->frame, attempt->node->reads[i]).tensor;
        if (entry && !inputs[i] && i < entry->min_inputs)
            lt_refuse(op, "input %d is missing", i);
    }
}

/* An empty tensor becomes a constant, so that nothing is computed or carried for it. */
static void bind_outputs(lt_attempt *attempt) {
    lt_operation *op = &attempt->op;
    for (int i = 0; i < op->output_count; i++) {
        lt_value *result = &attempt->results[i];
        if (op->outputs[i])
            *result = (lt_value){.tensor = op->outputs[i]};
        else if (!result->known && lt_output_used(op, i))
            lt_refuse(op, "it has no output %d", i);
        lt_node *tensor = result->tensor;
        if (tensor && !lt_node_source(tensor) && lt_shape_elements(&tensor->shape) == 0)
            result->tensor = lt_graph_literal(op->graph, tensor->dtype, &tensor->shape, NULL);
        result->known = true;
    }
}

/* A node's first floating-point input says what the model computes it in. */
static lt_dtype precision_of(const lt_operation *op) {
    for (int i = 0; i < op->input_count; i++)
        if (op->inputs[i] && lt_dtype_is_float(op->inputs[i]->dtype))
            return lt_dtype_is_half(op->inputs[i]->dtype) ? op->inputs[i]->dtype : LT_F32;
    return LT_F32;
}

static void lower_node(lt_lowering *lowering, lt_frame *frame, const lt_onnx_node *node, lt_node_progress *progress) {
    lt_attempt attempt = {
        .op = {.graph = &lowering->whole,
               .entry = node->entry,
               .opset = frame->graph->opset,
               .input_count = node->input_count,
               .output_count = node->output_count},
        .lowering = lowering,
        .frame = frame,
        .node = node,
        .progress = progress,
        .results = &frame->values[node->first_output - frame->graph->first_value],
    };
    lt_operation *op = &attempt.op;
    lt_node **nodes = lt_operation_array(op, node->input_count + node->output_count, sizeof(lt_node *));
    op->inputs_read = lt_operation_array(op, node->input_count + node->attributes.count, sizeof(bool));
    if (!nodes || !op->inputs_read)
        return;
    attempt.attributes_read = op->inputs_read + node->input_count;
    op->inputs = nodes;
    op->outputs = nodes + node->input_count;
    fetch_inputs(&attempt, nodes);
    attempt.first_id = lowering->whole.node_count;
    op->graph->precision = node->entry ? precision_of(op) : LT_F32;
    if (!lt_stopped(op))
        (node->entry ? node->entry->lower : lt_lower_call)(op);
    op->graph->precision = LT_F32;
    if (node->entry && !lt_stopped(op))
        lt_refuse_unread(op);
    if (lt_stopped(op))
        return;
    bind_outputs(&attempt);
    lt_layers_record(&attempt);
    progress->done = true;
}

/* Names the node that failed and, if that is inside another, the layer. */
static void blame(lt_lowering *lowering, const lt_frame *frame, const lt_onnx_node *node) {
    if (!lowering->blamed || frame == lowering->main)
        lt_error_context(&lowering->whole.error, "node '%.200s' (%s)", node->name, node->type);
    lowering->blamed = true;
}

/* Nested frames leave the arrays of the nodes around them alone. */
static void free_arrays(lt_lowering *lowering, const lt_frame *frame, size_t buffer_used) {
    lowering->buffer_used = buffer_used;
    if (frame == lowering->main)
        lt_zone_release(&lowering->overflow);
}

bool lt_frame_advance(lt_lowering *lowering, lt_frame *frame) {
    const lt_onnx_graph *graph = frame->graph;
    size_t buffer_used = lowering->buffer_used;
    for (int n = frame->first_open; n < graph->order_count && lt_lowering_ok(lowering); n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        lt_node_progress *progress = &frame->progress[n];
        if (!progress->done && all_known(frame, node->reads, node->read_count)) {
            if (frame == lowering->main)
                lowering->whole.layer = graph->order[n];
            lower_node(lowering, frame, node, progress);
            free_arrays(lowering, frame, buffer_used);
            if (!lt_lowering_ok(lowering))
                blame(lowering, frame, node);
        }
        frame->first_open += progress->done && frame->first_open == n;
    }
    return lt_lowering_ok(lowering) && all_known(frame, graph->outputs, graph->output_count);
}

static void hold_values(lt_lowering *lowering, lt_frame *frame, const int *values, int count, bool *held) {
    for (int i = 0; i < count; i++) {
        lt_value value = peek(frame, values[i]);
        if (value.tensor)
            held[lt_best_known(lowering, value.tensor)->id] = true;
    }
}

void lt_frame_hold(lt_lowering *lowering, lt_frame *frame, bool *held) {
    const lt_onnx_graph *graph = frame->graph;
    for (int n = frame->first_open; n < graph->order_count; n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        const lt_node_progress *progress = &frame->progress[n];
        if (progress->done)
            continue;
        if (!progress->detached)
            hold_values(lowering, frame, node->reads, node->read_count, held);
        if (progress->padded)
            held[progress->padded->id] = true;
        for (lt_frame *inner = progress->frames; inner; inner = inner->next) {
            int first = inner->first_awaited;
            hold_values(lowering, inner, inner->graph->outputs + first, inner->graph->output_count - first, held);
            lt_frame_hold(lowering, inner, held);
        }
    }
}
