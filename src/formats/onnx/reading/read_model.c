#include "formats/onnx/reading/read_model.h"

#include <string.h>

#include "formats/file_kind.h"
#include "formats/onnx/reading/external.h"
#include "formats/onnx/reading/link.h"
#include "formats/onnx/reading/precheck.h"
#include "formats/onnx/reading/read_declared.h"
#include "formats/onnx/reading/read_graph.h"
#include "formats/onnx/reading/resolve.h"
#include "formats/onnx/reading/statements.h"
#include "formats/onnx/reading/strings.h"

/* Where the default domain is imported several times, the highest version counts. */
static int read_opset(lt_reader *reader, lt_span message, int number, int fallback) {
    lt_proto *proto = &reader->proto;
    int64_t highest = -1;
    for (lt_field field; lt_proto_find(proto, &message, number, &field);)
        if (lt_read_is_default_domain(reader, lt_proto_last(proto, field.span, OPSET_DOMAIN).span))
            highest = lt_max(highest, lt_clamp(lt_proto_last(proto, field.span, OPSET_VERSION).integer, 0, INT32_MAX));
    return highest < 0 ? fallback : (int)highest;
}

/* Names the functions before any node is read, since a call may come before its function. */
static int name_functions(lt_reader *reader, lt_span message) {
    lt_proto *proto = &reader->proto;
    int count = 0;
    for (lt_field field; count <= LT_ONNX_MAX_ITEMS && lt_proto_find(proto, &message, MODEL_FUNCTION, &field);) {
        int type = lt_read_type(reader, lt_proto_last(proto, field.span, FUNCTION_DOMAIN).span,
                                lt_proto_last(proto, field.span, FUNCTION_NAME).span,
                                lt_proto_last(proto, field.span, FUNCTION_OVERLOAD).span);
        reader->types.items[type].meaning = count++;
    }
    return count;
}

static void read_functions(lt_reader *reader, lt_span message, int model_opset) {
    int count = name_functions(reader, message);
    reader->functions = lt_reader_items(reader, &reader->model->zone, count, sizeof *reader->functions);
    lt_field field;
    for (int i = 0; i < count && lt_proto_find(&reader->proto, &message, MODEL_FUNCTION, &field); i++) {
        reader->opset = read_opset(reader, field.span, FUNCTION_OPSET, model_opset);
        reader->model->newest_opset = (int)lt_max(reader->model->newest_opset, reader->opset);
        lt_read_function(reader, field.span, &reader->functions[i]);
        lt_link_graph(reader, &reader->functions[i].body);
    }
}

/* Whether the file starts as every writer starts a model: with the field of a small IR version. */
static bool starts_as_model(lt_reader *reader, lt_span whole) {
    unsigned char start[2] = {0};
    lt_proto_read(&reader->proto, (lt_span){0, lt_min(whole.end, sizeof start)}, start);
    return start[0] == MODEL_VERSION << 3 && start[1] < 0x40;
}

/* Finds the graph of a model that is within the limits, or says what else the file is. */
static lt_span find_graph(lt_reader *reader, lt_span whole) {
    lt_proto *proto = &reader->proto;
    bool likely = starts_as_model(reader, whole);
    if (!lt_proto_ok(proto))
        return (lt_span){0};
    lt_precheck_model(reader, whole);
    lt_field graph = lt_proto_last(proto, whole, MODEL_GRAPH);
    bool complete = graph.number && lt_proto_last(proto, whole, MODEL_OPSET).number;
    if ((complete && lt_proto_ok(proto)) || proto->error.status == LT_ERROR_SYSTEM)
        return graph.span;
    const char *kind = likely ? NULL : lt_file_kind(proto->file);
    if (!likely)
        lt_fail(&proto->error, LT_ERROR_DATA, "not an ONNX model%s%s", kind ? ": it is " : "", kind ? kind : "");
    lt_proto_fail(proto, "it has no %s: the file is cut short, or is not an ONNX model",
                  graph.number ? "opset" : "graph");
    return graph.span;
}

static void read_model(lt_reader *reader) {
    lt_onnx_model *model = reader->model;
    lt_span whole = {0, lt_file_size(reader->proto.file)};
    lt_span graph = find_graph(reader, whole);
    int opset = read_opset(reader, whole, MODEL_OPSET, 0);
    model->newest_opset = opset;
    read_functions(reader, whole, opset);
    reader->opset = opset;
    lt_index_statements(reader);
    lt_read_graph(reader, graph, &model->graph);
    lt_refuse_unused_statements(reader);
    lt_read_declared(reader, graph);
    if (model->graph.output_count == 0)
        lt_proto_fail(&reader->proto, "the model has no outputs");
    lt_link_graph(reader, &model->graph);
    lt_resolve_operators(reader);
    lt_name_classes(reader);
    model->graph_message = graph;
    model->value_count = reader->value_count;
}

/* The reader and its text buffer share a block of the heap. The pages that stay untouched are never resident. */
#define READER_BYTES ((int64_t)sizeof(lt_reader) + LT_ONNX_MAX_TEXT + 1)

lt_status lt_read_onnx_model(lt_onnx_model *model, const lt_model_source *source, lt_error *error) {
    lt_heap *heap = model->zone.heap;
    lt_reader *reader = lt_heap_alloc(heap, READER_BYTES);
    if (!reader)
        return lt_out_of_memory(error);
    reader->model = model;
    reader->source = source;
    reader->work.heap = heap;
    reader->text = (char *)(reader + 1);
    reader->names.zone = reader->stated.zone = reader->locations.zone = &reader->work;
    reader->types.zone = reader->constants.zone = reader->strings.zone = &model->zone;
    lt_symbols *tables[] = {&reader->names, &reader->locations, &reader->types, &reader->constants, &reader->stated};

    lt_reader_open_source(reader);
    for (int i = 0; i < LT_COUNT(tables); i++)
        lt_reader_intern(reader, tables[i], 0);
    if (lt_proto_ok(&reader->proto)) {
        reader->proto.file = model->files[0];
        read_model(reader);
        if (!lt_proto_ok(&reader->proto))
            lt_error_context(&reader->proto.error, "%s", lt_file_path(model->files[0]));
    }

    lt_status status = reader->proto.error.status;
    if (status != LT_OK && error)
        *error = reader->proto.error;
    for (int i = 0; i < LT_COUNT(tables); i++)
        lt_symbols_release(tables[i]);
    lt_symbols_release(&reader->strings);
    lt_zone_release(&reader->work);
    lt_heap_free(heap, reader, READER_BYTES);
    return status;
}
