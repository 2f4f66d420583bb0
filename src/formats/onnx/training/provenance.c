#include "formats/onnx/training/provenance.h"

#include <string.h>

#include "formats/onnx/fields.h"

static void run_out_of_memory(lt_parameter_search *search) {
    if (lt_proto_ok(&search->proto))
        lt_out_of_memory(&search->proto.error);
}

char *lt_read_string(lt_parameter_search *search, lt_zone *zone, lt_span span) {
    char *text = lt_zone_array(zone, lt_span_bytes(span) + 1, 1);
    if (!text) {
        run_out_of_memory(search);
        return "";
    }
    lt_proto_read(&search->proto, span, text);
    return text;
}

char *lt_read_metadatum(lt_parameter_search *search, lt_span message, int number, const char *key) {
    lt_proto *proto = &search->proto;
    for (lt_field entry; lt_proto_find(proto, &message, number, &entry);) {
        lt_span name = lt_proto_last(proto, entry.span, ENTRY_KEY).span;
        if (lt_span_bytes(name) == (int64_t)strlen(key) && strcmp(lt_read_string(search, search->work, name), key) == 0)
            return lt_read_string(search, search->work, lt_proto_last(proto, entry.span, ENTRY_VALUE).span);
    }
    return "";
}

static lt_symbol *symbol_for(lt_parameter_search *search, const char *name) {
    int symbol = lt_symbols_intern(&search->names, name, (int)strlen(name));
    if (symbol < 0)
        run_out_of_memory(search);
    return symbol < 0 ? NULL : &search->names.items[symbol];
}

int lt_value_named(lt_parameter_search *search, const char *name) {
    const lt_symbol *symbol = symbol_for(search, name);
    return symbol ? symbol->meaning : LT_NO_VALUE;
}

static void name_value(lt_parameter_search *search, lt_zone *zone, int value, lt_span message, int number) {
    lt_weight_candidate *candidate = lt_weight_candidate_at(search, value);
    if (!candidate)
        return;
    candidate->name = lt_read_string(search, zone, lt_proto_last(&search->proto, message, number).span);
    lt_symbol *symbol = symbol_for(search, candidate->name);
    if (symbol)
        symbol->meaning = value;
}

void lt_name_candidates(lt_parameter_search *search, lt_zone *zone) {
    const lt_onnx_graph *graph = &search->model->graph;
    lt_span message = search->model->graph_message;
    int initializers = 0, nodes = 0;
    for (lt_field field; lt_proto_next(&search->proto, &message, &field);) {
        if (field.number == GRAPH_INITIALIZER && initializers < graph->initializer_count)
            name_value(search, zone, graph->first_value + graph->input_count + initializers++, field.span, TENSOR_NAME);
        if (field.number != GRAPH_NODE || nodes == graph->node_count)
            continue;
        const lt_onnx_node *node = &graph->nodes[nodes++];
        if (node->output_count == 1)
            name_value(search, zone, node->first_output, field.span, NODE_OUTPUT);
    }
    if (initializers < graph->initializer_count || nodes < graph->node_count)
        lt_proto_fail(&search->proto, "the file has changed since it was opened");
}
