#include "formats/onnx/lowering/sweep.h"

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/forms.h"
#include "formats/onnx/lowering/layer_sizes.h"

/* ---- Calls ---- */

void lt_return_outputs(lt_operation *op, lt_frame *frame) {
    for (int i = 0; i < op->output_count && i < frame->graph->output_count; i++) {
        op->results[i] = lt_frame_output(op->lowering, frame, i);
        op->output_forms[i] = lt_frame_form(frame, frame->graph->outputs[i]);
    }
}

bool lt_advance_frames(lt_operation *op) {
    op->progress->detached = true;
    for (lt_frame *frame = op->progress->frames; frame; frame = frame->next)
        op->deferred |= !lt_frame_advance(op->lowering, frame);
    return !lt_stopped(op);
}

static lt_frame *start_call(lt_operation *op) {
    const lt_onnx_graph *body = &op->node->function->body;
    if (op->input_count > body->input_count)
        lt_refuse(op, "it has %d inputs, and its function takes %d", op->input_count, body->input_count);
    lt_frame *frame = lt_frame_start(op->lowering, body, NULL);
    if (!frame)
        return NULL;
    frame->call = op->node;
    frame->caller = op->frame;
    for (int i = 0; i < body->input_count; i++)
        frame->values[i] = (lt_value){lt_operand(op, i), true};
    memcpy(frame->forms, op->input_forms, (size_t)op->input_count * sizeof(lt_form));
    return frame;
}

static void lower_call(lt_operation *op) {
    if (!op->progress->frames)
        op->progress->frames = start_call(op);
    if (lt_advance_frames(op))
        lt_return_outputs(op, op->progress->frames);
}

/* ---- One node ---- */

static void fetch_inputs(lt_operation *op, lt_node **inputs) {
    const lt_operator *entry = op->entry;
    while (op->input_count > 0 && op->node->reads[op->input_count - 1] == LT_NO_VALUE)
        op->input_count--;
    if (entry && op->input_count < entry->min_inputs)
        lt_refuse(op, "it has %d inputs, and needs at least %d", op->input_count, entry->min_inputs);
    if (entry && op->input_count > entry->max_inputs)
        lt_refuse(op, "it has %d inputs, and takes at most %d", op->input_count, entry->max_inputs);

    for (int i = 0; i < op->input_count; i++) {
        inputs[i] = lt_frame_value(op->lowering, op->frame, op->node->reads[i]).tensor;
        if (entry && !inputs[i] && i < entry->min_inputs)
            lt_refuse(op, "input %d is missing", i);
    }
}

/* An empty tensor becomes a constant, so that nothing is computed or carried for it. */
static void bind_outputs(lt_operation *op) {
    for (int i = 0; i < op->output_count; i++) {
        lt_value *result = &op->results[i];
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

/* The precision that the model computes a node in is that of the node's first floating-point input. */
static lt_dtype precision_of(const lt_operation *op) {
    for (int i = 0; i < op->input_count; i++)
        if (op->inputs[i] && lt_dtype_is_float(op->inputs[i]->dtype))
            return lt_dtype_is_half(op->inputs[i]->dtype) ? op->inputs[i]->dtype : LT_F32;
    return LT_F32;
}

static void lower_node(lt_lowering *lowering, lt_frame *frame, const lt_onnx_node *node, lt_node_progress *progress) {
    lt_operation *op = &(lt_operation){
        .graph = &lowering->graph,
        .lowering = lowering,
        .entry = node->entry,
        .opset = frame->graph->opset,
        .input_count = node->input_count,
        .output_count = node->output_count,
        .frame = frame,
        .node = node,
        .progress = progress,
        .results = &frame->values[node->first_output - frame->graph->first_value],
        .output_forms = &frame->forms[node->first_output - frame->graph->first_value],
    };
    lt_node **nodes = lt_operation_array(op, node->input_count + node->output_count, sizeof(lt_node *));
    op->inputs_read = lt_operation_array(op, node->input_count + node->attributes.count, sizeof(bool));
    if (!nodes || !op->inputs_read)
        return;
    op->attributes_read = op->inputs_read + node->input_count;
    op->inputs = nodes;
    op->outputs = nodes + node->input_count;
    fetch_inputs(op, nodes);
    lt_pass_forms(op);
    op->first_id = lowering->graph.node_count;
    op->graph->precision = node->entry ? precision_of(op) : LT_F32;
    if (!lt_stopped(op))
        (node->entry ? node->entry->lower : lower_call)(op);
    op->graph->precision = LT_F32;
    if (node->entry && !lt_stopped(op))
        lt_refuse_unread(op);
    if (lt_stopped(op))
        return;
    bind_outputs(op);
    lt_layers_record(op);
    progress->done = true;
}

/* ---- The sweep ---- */

/* Puts the node that failed before the message and, if it lies in a subgraph or a function, the main graph's node
 * too. */
static void blame(lt_lowering *lowering, const lt_frame *frame, const lt_onnx_node *node) {
    if (!lt_state_of(lowering)->blamed || frame == lt_main_frame(lowering))
        lt_error_context(&lowering->graph.error, "node '%.200s' (%s)", node->name, node->type);
    lt_state_of(lowering)->blamed = true;
}

/* Frees a node's temporary arrays. A nested frame has to leave those of the nodes around it alone. */
static void free_arrays(lt_lowering *lowering, const lt_frame *frame, size_t buffer_used) {
    lt_state_of(lowering)->buffer_used = buffer_used;
    if (frame == lt_main_frame(lowering))
        lt_zone_release(&lowering->scratch);
}

bool lt_frame_advance(lt_lowering *lowering, lt_frame *frame) {
    const lt_onnx_graph *graph = frame->graph;
    size_t buffer_used = lt_state_of(lowering)->buffer_used;
    for (int n = frame->first_open; n < graph->order_count && lt_lowering_ok(lowering); n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        lt_node_progress *progress = &frame->progress[n];
        if (!progress->done && lt_frame_knows(frame, node->reads, node->read_count)) {
            if (frame == lt_main_frame(lowering))
                lowering->graph.layer = graph->order[n];
            lower_node(lowering, frame, node, progress);
            free_arrays(lowering, frame, buffer_used);
            if (!lt_lowering_ok(lowering))
                blame(lowering, frame, node);
        }
        frame->first_open += progress->done && frame->first_open == n;
    }
    return lt_lowering_ok(lowering) && lt_frame_knows(frame, graph->outputs, graph->output_count);
}
