#include "passes/rewrite.h"

#include <string.h>

#include "base/elements.h"
#include "ops/copy/copy.h"

static void count_uses(const lt_graph *graph, int *uses) {
    for (int i = 0; i < graph->output_count; i++)
        uses[graph->outputs[i].node->id]++;
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const lt_node *node = graph->nodes[id];
        for (int i = 0; i < node->input_count && uses[id]; i++)
            uses[node->inputs[i]->id]++;
    }
}

bool lt_rewrite_begin(lt_rewrite *rewrite, const lt_graph *from, lt_graph *to) {
    *rewrite = (lt_rewrite){.from = from, .to = to, .zone = {.heap = to->zone.heap}};
    rewrite->uses = LT_PER_NODE(rewrite, int);
    rewrite->replacement = LT_PER_NODE(rewrite, lt_node *);
    if (lt_rewrite_failed(rewrite))
        return false;
    count_uses(from, rewrite->uses);
    return true;
}

lt_status lt_rewrite_end(lt_rewrite *rewrite, lt_error *error) {
    lt_zone_release(&rewrite->zone);
    rewrite->to->layer = LT_NO_LAYER;
    rewrite->to->backward = false;
    rewrite->to->precision = LT_F32;
    return lt_graph_status(rewrite->to, error);
}

void *lt_rewrite_array(lt_rewrite *rewrite, int64_t count, size_t size) {
    void *array = lt_zone_array(&rewrite->zone, count, size);
    if (!array && !lt_rewrite_failed(rewrite))
        lt_out_of_memory(&rewrite->to->error);
    return array;
}

const lt_node *lt_rewrite_next(lt_rewrite *rewrite, const lt_node *node) {
    if (lt_rewrite_failed(rewrite))
        return NULL;
    for (int id = node ? node->id + 1 : 0; id < rewrite->from->node_count; id++) {
        if (rewrite->uses[id]) {
            lt_graph_attribute(rewrite->to, rewrite->from->nodes[id]);
            return rewrite->from->nodes[id];
        }
    }
    return NULL;
}

void lt_rewrite_inputs(const lt_rewrite *rewrite, const lt_node *node, lt_node **inputs) {
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = rewrite->replacement[node->inputs[i]->id];
}

lt_node *lt_rewrite_clone(lt_rewrite *rewrite, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(rewrite, node, inputs);
    return rewrite->replacement[node->id] = lt_graph_clone(rewrite->to, node, inputs);
}

float lt_slice_fill_value(const lt_node *slice) {
    lt_number fill;
    lt_widen(slice->dtype, ((const lt_slice_attrs *)slice->attrs)->fill, &fill, 1);
    return (float)fill.real;
}

lt_node *lt_clone_refilled(lt_graph *graph, const lt_node *node, lt_node *const *inputs, float fill) {
    if (node->op != &lt_op_slice || !inputs[0])
        return lt_graph_clone(graph, node, inputs);
    lt_slice_attrs attrs = *(const lt_slice_attrs *)node->attrs;
    lt_store_real(inputs[0]->dtype, fill, memset(attrs.fill, 0, sizeof attrs.fill));
    lt_node refilled = *node;
    refilled.attrs = &attrs;
    return lt_graph_clone(graph, &refilled, inputs);
}

lt_node *lt_clone_retyped(lt_graph *graph, const lt_node *node, lt_node *const *inputs) {
    if (node->op == &lt_op_slice && inputs[0] && inputs[0]->dtype != node->dtype)
        return lt_clone_refilled(graph, node, inputs, lt_slice_fill_value(node));
    return lt_graph_clone(graph, node, inputs);
}

void lt_rewrite_outputs(lt_rewrite *rewrite) {
    for (int i = 0; i < rewrite->from->output_count; i++) {
        const lt_output *output = &rewrite->from->outputs[i];
        lt_graph_output(rewrite->to, rewrite->replacement[output->node->id], output->port);
    }
}

bool lt_uniform_value(const lt_node *node, float *value) {
    const lt_source *source = lt_node_source(node);
    int64_t count = lt_shape_elements(&node->shape);
    if (!source || !source->literal || node->dtype != LT_F32 || count == 0)
        return false;
    const float *values = source->storage.memory;
    for (int64_t i = 0; i < count; i++)
        if (values[i] != values[0]) /* This also rejects NaN. */
            return false;
    *value = values[0];
    return true;
}
