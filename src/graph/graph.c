#include "graph/graph.h"

#include <stdarg.h>
#include <stdio.h>

static lt_status source_infer(lt_node *node, lt_error *error) {
    (void)error;
    const lt_source *source = node->attrs;
    node->dtype = source->dtype;
    node->shape = source->shape;
    return LT_OK;
}

const lt_op lt_op_source = {
    .kind = LT_OP_SOURCE, .name = "source", .attrs_bytes = sizeof(lt_source), .infer = source_infer};

int64_t lt_node_bytes(const lt_node *node) {
    return lt_shape_elements(&node->shape) * lt_dtype_bytes(node->dtype);
}

void lt_graph_init(lt_graph *graph, lt_heap *heap) {
    *graph = (lt_graph){.zone = {.heap = heap}, .layer = LT_NO_LAYER};
}

void lt_graph_release(lt_graph *graph) {
    lt_zone_release(&graph->zone);
    lt_graph_init(graph, graph->zone.heap);
}

lt_node *lt_graph_fail(lt_graph *graph, lt_status status, const char *format, ...) {
    if (graph->error.status != LT_OK)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(graph->error.message, sizeof graph->error.message, format, arguments);
    va_end(arguments);
    graph->error.status = status;
    return NULL;
}

static lt_node *out_of_memory(lt_graph *graph) {
    if (graph->error.status == LT_OK)
        lt_out_of_memory(&graph->error);
    return NULL;
}

static lt_node *too_large(lt_graph *graph) {
    return lt_graph_fail(graph, LT_ERROR_DATA, "a tensor would have a negative size, or more than 2^44 elements");
}

static bool accepts(lt_graph *graph, const lt_op *op, lt_node *const *inputs, int input_count) {
    if (input_count > LT_MAX_INPUTS)
        lt_graph_fail(graph, LT_ERROR_DATA, "%s has more than %d operands", op->name, LT_MAX_INPUTS);
    for (int i = 0; i < input_count && graph->error.status == LT_OK; i++)
        if (!inputs[i])
            lt_graph_fail(graph, LT_ERROR_DATA, "%s lacks an operand", op->name);
    return graph->error.status == LT_OK;
}

static void note_dependences(lt_node *node) {
    const lt_source *source = lt_node_source(node);
    node->varies = source ? source->port.slot != LT_NO_SLOT : node->op->varies;
    node->constant = !node->varies || (source && source->port.weight);
    for (int i = 0; i < node->input_count; i++) {
        node->varies |= node->inputs[i]->varies;
        node->constant &= node->inputs[i]->constant;
    }
}

lt_node *lt_graph_add(lt_graph *graph, const lt_op *op, const void *attrs, lt_node *const *inputs, int input_count) {
    if (!accepts(graph, op, inputs, input_count))
        return NULL;
    lt_zone *zone = &graph->zone;
    lt_node **nodes = lt_zone_grow(zone, graph->nodes, graph->node_count, &graph->node_capacity, sizeof(lt_node *));
    lt_node *node = nodes ? LT_NEW(zone, lt_node, 1) : NULL;
    if (!node)
        return out_of_memory(graph);
    graph->nodes = nodes;
    /* The node comes zeroed. It is large, so a compound literal, which would zero it again, is slow. */
    node->op = op;
    node->attrs = op->attrs_bytes ? lt_zone_copy(zone, attrs, op->attrs_bytes) : NULL;
    node->inputs = input_count ? lt_zone_copy(zone, inputs, (size_t)input_count * sizeof(lt_node *)) : NULL;
    node->input_count = input_count;
    node->id = graph->node_count;
    node->layer = graph->layer;
    node->backward = graph->backward;
    node->precision = graph->precision;
    node->domain.rank = -1;
    if ((op->attrs_bytes && !node->attrs) || (input_count && !node->inputs))
        return out_of_memory(graph);
    if (op->infer(node, &graph->error) != LT_OK)
        return NULL;
    if (!lt_shape_valid(&node->shape) ||
        (node->domain.rank >= 0 && !lt_shape_within(&node->domain, LT_MAX_TERMS_SUMMED)))
        return too_large(graph);
    if (node->domain.rank < 0)
        node->domain = node->shape;
    note_dependences(node);
    return nodes[graph->node_count++] = node;
}

lt_node *lt_graph_clone(lt_graph *graph, const lt_node *model, lt_node *const *inputs) {
    const lt_source *source = lt_node_source(model);
    lt_node *node = source && source->literal
                        ? lt_graph_literal(graph, source->dtype, &source->shape, source->storage.memory)
                        : lt_graph_add(graph, model->op, model->attrs, inputs, model->input_count);
    if (node) {
        node->layer = model->layer;
        node->backward = model->backward;
        node->origin = model->origin;
        node->precision = model->precision;
        bool converts = model->input_count > 0 && model->op->typing == LT_TYPES_CONVERTED;
        if (converts && inputs[0]->dtype == model->inputs[0]->dtype)
            node->dtype = model->dtype;
    }
    return node;
}

lt_node *lt_graph_input(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, lt_port port) {
    lt_source source = {.dtype = dtype, .shape = *shape, .port = port};
    return lt_graph_add(graph, &lt_op_source, &source, NULL, 0);
}

static lt_node *add_constant(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const lt_storage *storage,
                             bool literal) {
    lt_source source = {.dtype = dtype, .shape = *shape, .storage = *storage, .literal = literal};
    source.port = (lt_port){.slot = LT_NO_SLOT, .in_memory = storage->memory != NULL};
    return lt_graph_add(graph, &lt_op_source, &source, NULL, 0);
}

lt_node *lt_graph_weight(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const lt_storage *storage) {
    return add_constant(graph, dtype, shape, storage, false);
}

lt_node *lt_graph_literal(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const void *values) {
    if (graph->error.status != LT_OK || !lt_shape_valid(shape))
        return too_large(graph);
    size_t bytes = (size_t)(lt_shape_elements(shape) * lt_dtype_bytes(dtype));
    lt_storage storage = {.memory = bytes ? lt_zone_copy(&graph->zone, values, bytes) : LT_NEW(&graph->zone, char, 0)};
    return storage.memory ? add_constant(graph, dtype, shape, &storage, true) : out_of_memory(graph);
}

void lt_graph_output(lt_graph *graph, lt_node *node, lt_port port) {
    if (!node)
        lt_graph_fail(graph, LT_ERROR_DATA, "an output has no value");
    if (graph->error.status != LT_OK)
        return;
    lt_output *outputs =
        lt_zone_grow(&graph->zone, graph->outputs, graph->output_count, &graph->output_capacity, sizeof *outputs);
    if (!outputs) {
        out_of_memory(graph);
        return;
    }
    graph->outputs = outputs;
    outputs[graph->output_count++] = (lt_output){node, port};
}

lt_status lt_graph_status(const lt_graph *graph, lt_error *error) {
    if (error && graph->error.status != LT_OK)
        *error = graph->error;
    return graph->error.status;
}

lt_status lt_graph_copy(const lt_graph *graph, lt_graph *result, lt_error *error) {
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        lt_node *inputs[LT_MAX_INPUTS];
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = result->nodes[node->inputs[i]->id];
        if (!lt_graph_clone(result, node, inputs))
            return lt_graph_status(result, error);
    }
    for (int i = 0; i < graph->output_count; i++)
        lt_graph_output(result, result->nodes[graph->outputs[i].node->id], graph->outputs[i].port);
    return lt_graph_status(result, error);
}

bool lt_graph_has_backward_pass(const lt_graph *graph) {
    for (int id = graph->node_count - 1; id >= 0; id--)
        if (graph->nodes[id]->backward)
            return true;
    return false;
}
