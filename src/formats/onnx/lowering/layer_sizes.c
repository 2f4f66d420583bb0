#include "formats/onnx/lowering/layer_sizes.h"

static int64_t add_bytes(int64_t total, const lt_node *tensor) {
    return tensor ? lt_min(total + lt_node_bytes(tensor), INT64_MAX / 4) : total;
}

/* Reads are numbered from 1 in the order of the nodes, so that a value is freed at exactly one read, even if a node
 * reads it twice. The model's outputs are never freed. */
void lt_layers_start(lt_lowering *lowering) {
    const lt_onnx_graph *graph = &lt_as_onnx(lowering->model)->graph;
    int *last_read = lt_state_of(lowering)->last_read =
        lt_lowering_array(lowering, &lowering->zone, graph->value_count, sizeof(int));
    if (!lt_lowering_ok(lowering))
        return;
    int read = 0;
    for (int n = 0; n < graph->order_count; n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        for (int i = 0; i < node->read_count; i++)
            if (node->reads[i] != LT_NO_VALUE)
                last_read[node->reads[i] - graph->first_value] = ++read;
    }
    for (int i = 0; i < graph->output_count; i++)
        last_read[graph->outputs[i] - graph->first_value] = 0;
}

/* A weight counts for every layer that computes with it, also from inside a branch or a function. */
void lt_layers_record(const lt_operation *op) {
    lt_layer_size *size = &op->lowering->layer_sizes[op->graph->layer];
    for (int i = 0; op->entry && i < op->input_count; i++) {
        const lt_source *source = op->inputs[i] ? lt_node_source(op->inputs[i]) : NULL;
        if (source && op->inputs[i]->constant && !source->literal && op->inputs[i] != op->outputs[0])
            size->weight_bytes = add_bytes(size->weight_bytes, op->inputs[i]);
    }
    for (int i = 0; op->frame == lt_main_frame(op->lowering) && i < op->output_count; i++)
        size->output_bytes = add_bytes(size->output_bytes, op->results[i].tensor);
}

static int64_t activation_bytes(const lt_frame *frame, int value) {
    const lt_node *tensor = frame->values[value - frame->graph->first_value].tensor;
    /* The cap keeps a sum over all values in range. */
    return tensor && !tensor->constant ? lt_min(lt_node_bytes(tensor), INT64_C(1) << 41) : 0;
}

void lt_layers_find_peak(lt_lowering *lowering) {
    const lt_frame *frame = lt_main_frame(lowering);
    const lt_onnx_graph *graph = frame->graph;
    const int *last_read = lt_state_of(lowering)->last_read;
    int64_t live = 0;
    for (int i = 0; i < graph->input_count; i++)
        live += activation_bytes(frame, graph->first_value + i);
    int64_t peak = live;
    int read = 0;
    for (int n = 0; n < graph->order_count; n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        for (int value = node->first_output; value < node->first_output + node->output_count; value++)
            live += graph->used[value - graph->first_value] ? activation_bytes(frame, value) : 0;
        peak = lt_max(peak, live);
        for (int i = 0; i < node->read_count; i++)
            if (node->reads[i] != LT_NO_VALUE && last_read[node->reads[i] - graph->first_value] == ++read)
                live -= activation_bytes(frame, node->reads[i]);
    }
    lowering->activation_peak = peak;
}
