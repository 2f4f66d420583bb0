#include "formats/onnx/reading/metadata.h"

#include "formats/onnx/fields.h"

static void *allocate(lt_proto *proto, lt_zone *zone, int64_t count, size_t size) {
    void *array = lt_zone_array(zone, count, size);
    if (!array && lt_proto_ok(proto))
        lt_out_of_memory(&proto->error);
    return array;
}

static const char *read_text(lt_proto *proto, lt_zone *zone, lt_span message, int number) {
    lt_span span = lt_proto_last(proto, message, number).span;
    char *text = allocate(proto, zone, lt_span_bytes(span) + 1, 1);
    if (text)
        lt_proto_read(proto, span, text);
    return text;
}

lt_status lt_read_metadata(const lt_model *base, lt_zone *zone, lt_metadata *metadata, lt_error *error) {
    const lt_onnx_model *model = lt_as_onnx(base);
    lt_proto *proto = &(lt_proto){.file = model->files[0]};
    lt_span whole = {0, lt_file_size(proto->file)};
    metadata->producer_name = read_text(proto, zone, whole, MODEL_PRODUCER);
    metadata->domain = read_text(proto, zone, whole, MODEL_DOMAIN);
    metadata->description = read_text(proto, zone, whole, MODEL_DESCRIPTION);
    metadata->graph_name = read_text(proto, zone, model->graph_message, GRAPH_NAME);
    metadata->graph_description = read_text(proto, zone, model->graph_message, GRAPH_DESCRIPTION);
    metadata->version = lt_proto_last(proto, whole, MODEL_OWN_VERSION).integer;

    int64_t count = lt_proto_tally(proto, whole).of[MODEL_METADATA];
    const char **texts = allocate(proto, zone, count, 2 * sizeof *texts);
    for (lt_field entry; metadata->count < count && lt_proto_find(proto, &whole, MODEL_METADATA, &entry);) {
        texts[metadata->count] = read_text(proto, zone, entry.span, ENTRY_KEY);
        texts[count + metadata->count++] = read_text(proto, zone, entry.span, ENTRY_VALUE);
    }
    metadata->keys = texts;
    metadata->values = texts ? texts + count : NULL;
    return lt_proto_status(proto, error);
}
