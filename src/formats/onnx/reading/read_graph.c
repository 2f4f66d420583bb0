#include "formats/onnx/reading/read_graph.h"

#include <string.h>

#include "formats/onnx/reading/read_declared.h"
#include "formats/onnx/reading/read_tensor.h"
#include "formats/onnx/reading/strings.h"

#define ITEMS(reader, type, count) ((type *)lt_reader_items(reader, &(reader)->model->zone, count, sizeof(type)))

static const void *read_numbers(lt_reader *reader, lt_span message, lt_onnx_attribute *attribute) {
    static const int64_t zero = 0; /* some writers leave a value of 0 out */
    bool integers = attribute->type == LT_ATTRIBUTE_INT || attribute->type == LT_ATTRIBUTE_INTS;
    bool single = attribute->type == LT_ATTRIBUTE_INT || attribute->type == LT_ATTRIBUTE_FLOAT;
    int64_t count;
    const void *list =
        lt_read_list(reader, &(lt_repeated){message, attribute->type + 1, integers, integers ? 8 : 4}, &count);
    if (count > INT32_MAX)
        lt_proto_fail(&reader->proto, "attribute '%s' has more than 2^31 values", attribute->name);
    attribute->count = (int)count;
    return single && count == 0 ? &zero : list;
}

static const void *read_strings(lt_reader *reader, lt_span message, lt_onnx_attribute *attribute) {
    int64_t count = lt_proto_tally(&reader->proto, message).of[LT_ATTRIBUTE_STRINGS + 1];
    const char **strings = ITEMS(reader, const char *, count);
    lt_field field;
    while (strings && attribute->count < count &&
           lt_proto_find(&reader->proto, &message, LT_ATTRIBUTE_STRINGS + 1, &field))
        strings[attribute->count++] = lt_read_constant(reader, field.span);
    return strings;
}

static const void *read_attribute_value(lt_reader *reader, lt_span message, lt_onnx_attribute *attribute) {
    if (attribute->type == LT_ATTRIBUTE_STRINGS)
        return read_strings(reader, message, attribute);
    if (attribute->type < LT_ATTRIBUTE_FLOAT || attribute->type > LT_ATTRIBUTE_INTS)
        return NULL;
    lt_span value = lt_proto_last(&reader->proto, message, attribute->type + 1).span;
    if (attribute->type == LT_ATTRIBUTE_STRING)
        return lt_read_constant(reader, value);
    if (attribute->type == LT_ATTRIBUTE_TENSOR) {
        lt_onnx_tensor *tensor = ITEMS(reader, lt_onnx_tensor, 1);
        if (tensor)
            lt_read_tensor(reader, value, false, tensor);
        return tensor;
    }
    if (attribute->type == LT_ATTRIBUTE_GRAPH) {
        lt_onnx_graph *graph = ITEMS(reader, lt_onnx_graph, 1);
        if (graph)
            lt_read_graph(reader, value, graph);
        if (graph && strcmp(attribute->name, "body") == 0)
            lt_read_items(reader, value, graph);
        return graph;
    }
    return read_numbers(reader, message, attribute);
}

static void read_attribute(lt_reader *reader, lt_span message, lt_onnx_attribute *attribute) {
    lt_span name = {0}, reference = {0}, rest = message;
    int implied_type = 0;
    for (lt_field field; lt_proto_next(&reader->proto, &rest, &field);) {
        if (field.number == ATTRIBUTE_NAME)
            name = field.span;
        else if (field.number == ATTRIBUTE_TYPE)
            attribute->type = (int)lt_clamp(field.integer, 0, INT32_MAX);
        else if (field.number == ATTRIBUTE_REFERENCE)
            reference = field.span;
        else if (field.number <= LT_ATTRIBUTE_STRINGS + 1)
            implied_type = field.number - 1;
    }
    attribute->name = lt_read_constant(reader, name);
    if (lt_span_bytes(reference) > 0) {
        attribute->type = LT_ATTRIBUTE_REFERENCE;
        attribute->data = lt_read_constant(reader, reference);
        return;
    }
    if (lt_read_string_attribute(reader, message, attribute))
        return;
    if (attribute->type == 0)
        attribute->type = implied_type;
    attribute->data = read_attribute_value(reader, message, attribute);
}

/* The readers of repeated fields take the count that a tally gave. They stop there even if the file has changed. */

static lt_onnx_attributes read_attributes(lt_reader *reader, lt_span message, int number, int64_t count) {
    lt_onnx_attributes attributes = {ITEMS(reader, lt_onnx_attribute, count), 0};
    for (lt_field field; attributes.count < count && lt_proto_find(&reader->proto, &message, number, &field);)
        read_attribute(reader, field.span, &attributes.items[attributes.count++]);
    return attributes;
}

static int read_names(lt_reader *reader, lt_span message, int number, int64_t count, int *names) {
    int done = 0;
    for (lt_field field; done < count && lt_proto_find(&reader->proto, &message, number, &field);)
        names[done++] = lt_read_name(reader, field.span);
    return done;
}

static void read_identity(lt_reader *reader, lt_span message, lt_onnx_node *node) {
    lt_span spans[NODE_OVERLOAD + 1] = {{0}};
    for (lt_field field; lt_proto_next(&reader->proto, &message, &field);)
        if (field.number < LT_COUNT(spans) && lt_span_bytes(spans[field.number]) == 0)
            spans[field.number] = field.span;

    int type = lt_read_type(reader, spans[NODE_DOMAIN], spans[NODE_TYPE], spans[NODE_OVERLOAD]);
    const lt_symbol *symbol = &reader->types.items[type];
    node->type = symbol->text;
    node->function = symbol->meaning >= 0 ? &reader->functions[symbol->meaning] : NULL;

    int length = lt_read_text(reader, spans[lt_span_bytes(spans[NODE_NAME]) > 0 ? NODE_NAME : NODE_OUTPUT], 0);
    node->name = lt_zone_string(&reader->model->zone, reader->text, (size_t)length);
    if (!node->name)
        lt_reader_out_of_memory(reader);
}

/* Until the graph is linked, the outputs' names follow the inputs' in `reads`. */
static void read_node(lt_reader *reader, lt_span message, lt_onnx_node *node) {
    read_identity(reader, message, node);
    lt_field_counts tally = lt_proto_tally(&reader->proto, message);
    node->reads = ITEMS(reader, int, tally.of[NODE_INPUT] + tally.of[NODE_OUTPUT]);
    if (!node->reads)
        return;
    node->read_count = node->input_count = read_names(reader, message, NODE_INPUT, tally.of[NODE_INPUT], node->reads);
    node->output_count =
        read_names(reader, message, NODE_OUTPUT, tally.of[NODE_OUTPUT], node->reads + node->input_count);
    for (int i = 0; i < node->output_count; i++)
        node->named_output_count += node->reads[node->input_count + i] != LT_EMPTY_NAME;
    node->attributes = read_attributes(reader, message, NODE_ATTRIBUTE, tally.of[NODE_ATTRIBUTE]);
    lt_list_default_string(reader, node);
}

static void read_nodes(lt_reader *reader, lt_span message, int number, int64_t count, lt_onnx_graph *graph) {
    graph->opset = reader->opset;
    graph->nodes = ITEMS(reader, lt_onnx_node, count);
    for (lt_field field; graph->node_count < count && lt_proto_find(&reader->proto, &message, number, &field);)
        read_node(reader, field.span, &graph->nodes[graph->node_count++]);
}

static void set_meanings(lt_reader *reader, const int *names, int count, int meaning) {
    for (int i = 0; i < count; i++)
        reader->names.items[names[i]].meaning = meaning;
}

/* Reads a graph's inputs and initializers. An input that is also an initializer counts as an initializer only: older
 * exporters list every weight as both. */
static void read_leaves(lt_reader *reader, lt_span message, const lt_field_counts *tally, lt_onnx_graph *graph) {
    int64_t listed = tally->of[GRAPH_INPUT], weights = tally->of[GRAPH_INITIALIZER];
    graph->initializers = ITEMS(reader, lt_onnx_tensor, weights);
    graph->names = lt_reader_items(reader, &reader->work, listed + weights, sizeof(int));
    if (!graph->names)
        return;
    int *weight_names = graph->names + listed;
    lt_span rest = message;
    lt_field field;
    for (int i = 0; i < weights && lt_proto_find(&reader->proto, &rest, GRAPH_INITIALIZER, &field); i++)
        weight_names[graph->initializer_count++] =
            lt_read_tensor(reader, field.span, graph == &reader->model->graph, &graph->initializers[i]);

    set_meanings(reader, weight_names, graph->initializer_count, 0);
    for (int i = 0; i < listed && lt_proto_find(&reader->proto, &message, GRAPH_INPUT, &field); i++) {
        int name = lt_read_value_name(reader, field.span);
        if (reader->names.items[name].meaning == LT_NO_VALUE)
            graph->names[graph->input_count++] = name;
    }
    set_meanings(reader, weight_names, graph->initializer_count, LT_NO_VALUE);
    memmove(graph->names + graph->input_count, weight_names, (size_t)graph->initializer_count * sizeof(int));
}

static void read_outputs(lt_reader *reader, lt_span message, int64_t count, lt_onnx_graph *graph) {
    graph->outputs = ITEMS(reader, int, count);
    for (lt_field field; graph->output_count < count && lt_proto_find(&reader->proto, &message, GRAPH_OUTPUT, &field);)
        graph->outputs[graph->output_count++] = lt_read_value_name(reader, field.span);
}

void lt_read_graph(lt_reader *reader, lt_span message, lt_onnx_graph *graph) {
    lt_check_nesting(&reader->proto, ++reader->depth);
    lt_field_counts tally = lt_proto_tally(&reader->proto, message);
    if (tally.of[GRAPH_SPARSE] > 0)
        lt_proto_fail(&reader->proto, "the model has sparse initializers, which lowtide does not read");
    read_leaves(reader, message, &tally, graph);
    read_outputs(reader, message, tally.of[GRAPH_OUTPUT], graph);
    read_nodes(reader, message, GRAPH_NODE, tally.of[GRAPH_NODE], graph);
    reader->depth--;
}

void lt_read_function(lt_reader *reader, lt_span message, lt_onnx_function *function) {
    lt_onnx_graph *body = &function->body;
    lt_field_counts tally = lt_proto_tally(&reader->proto, message);
    body->names = lt_reader_items(reader, &reader->work, tally.of[FUNCTION_INPUT], sizeof(int));
    body->outputs = ITEMS(reader, int, tally.of[FUNCTION_OUTPUT]);
    body->input_count = read_names(reader, message, FUNCTION_INPUT, tally.of[FUNCTION_INPUT], body->names);
    body->output_count = read_names(reader, message, FUNCTION_OUTPUT, tally.of[FUNCTION_OUTPUT], body->outputs);
    function->defaults = read_attributes(reader, message, FUNCTION_DEFAULT, tally.of[FUNCTION_DEFAULT]);
    read_nodes(reader, message, FUNCTION_NODE, tally.of[FUNCTION_NODE], body);
}
