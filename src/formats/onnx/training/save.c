/* The model's file is copied field by field, and only the messages that may hold a tensor are opened. A message begins
 * with its length, so each is written twice: first only to count its bytes. */
#include "formats/onnx/training/save.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/new_file.h"
#include "base/path.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/types.h"

#define DATA_SUFFIX ".data"
#define DATA_ALIGNMENT 64
#define INLINE_BYTES 1024  /* shape inference has to find small tensors in the model itself */
#define UNLISTED_VERSION 4 /* the first IR version whose initializers need not be inputs too */

typedef enum kind { OTHER, MODEL, MAIN_GRAPH, GRAPH, FUNCTION, NODE, ATTRIBUTE, TENSOR } kind;

static const struct {
    kind outer;
    int number;
    kind inner;
} nested[] = {
    {MODEL, MODEL_GRAPH, MAIN_GRAPH},
    {MODEL, MODEL_FUNCTION, FUNCTION},
    {MAIN_GRAPH, GRAPH_NODE, NODE},
    {MAIN_GRAPH, GRAPH_INITIALIZER, TENSOR},
    {GRAPH, GRAPH_NODE, NODE},
    {GRAPH, GRAPH_INITIALIZER, TENSOR},
    {FUNCTION, FUNCTION_NODE, NODE},
    {FUNCTION, FUNCTION_DEFAULT, ATTRIBUTE},
    {NODE, NODE_ATTRIBUTE, ATTRIBUTE},
    {ATTRIBUTE, ATTRIBUTE_TENSOR, TENSOR},
    {ATTRIBUTE, ATTRIBUTE_TENSORS, TENSOR},
    {ATTRIBUTE, ATTRIBUTE_GRAPH, GRAPH},
};

typedef struct message {
    kind kind;
    lt_span span; /* empty for the tensor that takes the place of an Identity */
    int item;     /* for a tensor, its index among the parameters' items; or -1 */
} message;

typedef struct saver {
    const lt_onnx_model *model;
    const lt_parameters *parameters;
    const lt_stored *values;
    lt_zone zone;
    lt_proto proto;
    lt_writer out, data;
    char *data_path; /* NULL while all goes into the model's own file */
    lt_file *file, *data_file;
    int depth;
    int external; /* where the search for an external tensor starts */
} saver;

/* ---- Fields ---- */

static void put_varint(lt_writer *out, int64_t value) {
    unsigned char bytes[10];
    int count = 0;
    uint64_t rest = (uint64_t)value;
    for (; rest >= 0x80; rest >>= 7)
        bytes[count++] = (unsigned char)(rest | 0x80);
    bytes[count++] = (unsigned char)rest;
    lt_put_bytes(out, bytes, count);
}

static void put_integer(lt_writer *out, int number, int64_t value) {
    put_varint(out, number << 3 | LT_WIRE_VARINT);
    put_varint(out, value);
}

static void put_length(lt_writer *out, int number, int64_t bytes) {
    put_varint(out, number << 3 | LT_WIRE_BYTES);
    put_varint(out, bytes);
}

static void put_string(lt_writer *out, int number, const char *text) {
    put_length(out, number, (int64_t)strlen(text));
    lt_put_text(out, text);
}

static void put_entry(lt_writer *out, const char *key, const char *value) {
    lt_writer counter = {0};
    put_string(&counter, ENTRY_KEY, key);
    put_string(&counter, ENTRY_VALUE, value);
    put_length(out, TENSOR_EXTERNAL_DATA, counter.bytes);
    put_string(out, ENTRY_KEY, key);
    put_string(out, ENTRY_VALUE, value);
}

static void put_decimal_entry(lt_writer *out, const char *key, int64_t value) {
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, value);
    put_entry(out, key, text);
}

static void copy(saver *s, int64_t at, int64_t end) {
    lt_put_file_range(&s->out, s->proto.file, at, end - at);
}

/* ---- Tensors ---- */

static void put_elements(saver *s, const lt_stored *tensor, lt_dtype dtype) {
    static const char padding[DATA_ALIGNMENT];
    int64_t bytes = lt_shape_elements(&tensor->shape) * lt_dtype_bytes(dtype);
    if (!s->data_path || bytes < INLINE_BYTES) {
        put_length(&s->out, TENSOR_RAW, bytes);
        lt_put_stored(&s->out, tensor, dtype);
        return;
    }
    int64_t offset = lt_round_up(s->data.bytes, DATA_ALIGNMENT);
    put_entry(&s->out, "location", lt_path_name(s->data_path));
    put_decimal_entry(&s->out, "offset", offset);
    put_decimal_entry(&s->out, "length", bytes);
    put_integer(&s->out, TENSOR_LOCATION, LOCATION_EXTERNAL);
    lt_writer_flush(&s->out); /* the two writers share a buffer */
    lt_put_bytes(&s->data, padding, offset - s->data.bytes);
    lt_put_stored(&s->data, tensor, dtype);
}

static bool holds_elements(int number) {
    return number == TENSOR_FLOATS || number == TENSOR_INT32S || number == TENSOR_INT64S || number == TENSOR_RAW ||
           number == TENSOR_DOUBLES || number == TENSOR_UINT64S || number == TENSOR_EXTERNAL_DATA ||
           number == TENSOR_LOCATION;
}

static void copy_all_but_elements(saver *s, lt_span rest) {
    int64_t at = rest.at;
    for (lt_field field; lt_proto_next(&s->proto, &rest, &field); at = rest.at)
        if (!holds_elements(field.number))
            copy(s, at, rest.at);
}

static void put_description(saver *s, const lt_stored *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        put_integer(&s->out, TENSOR_DIMS, tensor->shape.dims[axis]);
    put_integer(&s->out, TENSOR_TYPE, lt_onnx_type_of(tensor->dtype));
    put_string(&s->out, TENSOR_NAME, tensor->name);
}

static void put_item(saver *s, message m) {
    const lt_stored *stored = &s->parameters->items[m.item].tensor;
    if (lt_span_bytes(m.span) == 0)
        put_description(s, stored);
    copy_all_but_elements(s, m.span);
    put_elements(s, m.item < s->parameters->count ? &s->values[m.item] : stored, stored->dtype);
}

/* Finds an external tensor by its message. The model lists them nearly in the file's order, so the search goes on from
 * the last one found. */
static const lt_onnx_tensor *find_external(saver *s, lt_span span) {
    const lt_onnx_model *model = s->model;
    for (int i = 0; i < model->external_count; i++, s->external = (s->external + 1) % model->external_count)
        if (model->externals[s->external].at == span.at)
            return model->externals[s->external].tensor;
    return NULL;
}

/* Copies a tensor that is not a parameter. External data is copied too, so that the new model reads none of the old
 * one's files. */
static void put_other_tensor(saver *s, lt_span span) {
    if (lt_proto_last(&s->proto, span, TENSOR_LOCATION).integer != LOCATION_EXTERNAL) {
        copy(s, span.at, span.end);
        return;
    }
    const lt_onnx_tensor *external = find_external(s, span);
    lt_stored stored;
    if (!external || !lt_onnx_stored(external, &stored)) {
        lt_proto_fail(&s->proto, "it has external data of a kind that lowtide cannot copy; save as safetensors");
        return;
    }
    copy_all_but_elements(s, span);
    put_elements(s, &stored, stored.dtype);
}

/* ---- Messages ---- */

static void put_fields(saver *s, message m);

static void put_message(saver *s, int number, message m) {
    if (s->depth > 3 * LT_ONNX_MAX_NESTING + 3) /* a graph, a node and an attribute to each level */
        lt_proto_fail(&s->proto, "subgraphs are nested more than %d deep", LT_ONNX_MAX_NESTING);
    s->depth++;
    const lt_writer out = s->out, data = s->data;
    s->out = (lt_writer){0};
    s->data = (lt_writer){.bytes = data.bytes};
    put_fields(s, m);
    int64_t bytes = s->out.bytes, data_end = s->data.bytes;
    s->out = out;
    s->data = data;
    put_length(&s->out, number, bytes);
    if (out.file) {
        put_fields(s, m);
    } else { /* counting twice on each level would take exponential time */
        s->out.bytes += bytes;
        s->data.bytes = data_end;
    }
    s->depth--;
}

static kind kind_of(kind outer, int number) {
    for (int i = 0; i < LT_COUNT(nested); i++)
        if (nested[i].outer == outer && nested[i].number == number)
            return nested[i].inner;
    return OTHER;
}

/* The item that the main graph's `index`th initializer or node stands for, or -1. */
static int item_at(const saver *s, kind inner, int index) {
    const lt_onnx_graph *graph = &s->model->graph;
    if (inner == TENSOR)
        return index < graph->initializer_count ? lt_onnx_item_of(s->parameters, graph->input_count + index) : -1;
    if (index >= graph->node_count || graph->nodes[index].output_count != 1)
        return -1;
    return lt_onnx_item_of(s->parameters, graph->nodes[index].first_output - graph->first_value);
}

static bool has_ties(const saver *s) {
    for (int n = 0; n < s->model->graph.node_count; n++)
        if (item_at(s, NODE, n) >= 0)
            return true;
    return false;
}

static void put_fields(saver *s, message m) {
    if (m.kind == TENSOR) {
        if (m.item >= 0)
            put_item(s, m);
        else
            put_other_tensor(s, m.span);
        return;
    }
    int seen[TENSOR + 1] = {0};
    int64_t at = m.span.at;
    for (lt_field field; lt_proto_next(&s->proto, &m.span, &field); at = m.span.at) {
        kind inner = kind_of(m.kind, field.number);
        int item = m.kind == MAIN_GRAPH && inner != OTHER ? item_at(s, inner, seen[inner]++) : -1;
        if (inner == NODE && item >= 0)
            put_message(s, GRAPH_INITIALIZER, (message){TENSOR, {0}, item});
        else if (inner == TENSOR || inner == MAIN_GRAPH || (inner != OTHER && s->model->external_count > 0))
            put_message(s, field.number, (message){inner, field.span, item});
        else if (m.kind == MODEL && field.number == MODEL_VERSION && has_ties(s))
            put_integer(&s->out, MODEL_VERSION, lt_max(field.integer, UNLISTED_VERSION));
        else
            copy(s, at, m.span.at);
    }
}

/* ---- Files ---- */

static void put_model(saver *s, lt_writer out, lt_writer data) {
    s->out = out;
    s->data = data;
    put_fields(s, (message){MODEL, {0, lt_file_size(s->proto.file)}, -1});
}

static lt_status create(saver *s, const char *path, int64_t bytes, lt_file **file, lt_error *error) {
    for (int i = 0; i < s->model->file_count; i++)
        if (lt_file_is_at(s->model->files[i], path))
            return lt_fail(error, LT_ERROR_USAGE, "%s: saving there would replace a file of the model", path);
    LT_TRY(lt_file_create(&s->zone, path, file, error));
    return lt_file_reserve(*file, bytes, error);
}

/* Counts the bytes in the two writers, and decides whether the model needs a second file. */
static lt_status measure(saver *s, const char *path, int64_t limit_bytes, lt_error *error) {
    put_model(s, (lt_writer){0}, (lt_writer){0});
    LT_TRY(lt_proto_status(&s->proto, error));
    if (s->out.bytes <= limit_bytes)
        return LT_OK;

    size_t size = strlen(path) + sizeof DATA_SUFFIX;
    s->data_path = LT_NEW(&s->zone, char, (int64_t)size);
    if (!s->data_path)
        return lt_out_of_memory(error);
    (void)snprintf(s->data_path, size, "%s" DATA_SUFFIX, path);
    put_model(s, (lt_writer){0}, (lt_writer){0});
    if (s->out.bytes > limit_bytes)
        return lt_fail(error, LT_ERROR_DATA, "%s: the model is too large for protobuf even without its weights", path);
    return LT_OK;
}

static lt_status write_files(saver *s, const char *path, lt_buffer buffer, lt_error *error) {
    LT_TRY(create(s, path, s->out.bytes, &s->file, error));
    if (s->data_path)
        LT_TRY(create(s, s->data_path, s->data.bytes, &s->data_file, error));
    put_model(s, lt_file_writer(s->file, buffer, error), lt_file_writer(s->data_file, buffer, error));
    LT_TRY(lt_writer_flush(&s->out));
    LT_TRY(s->data.status);
    LT_TRY(lt_proto_status(&s->proto, error));
    return s->data_file ? lt_files_commit((lt_file *[]){s->data_file, s->file}, 2, error)
                        : lt_file_commit(s->file, error);
}

static saver start(const lt_onnx_model *model, const lt_parameters *parameters, const lt_stored *values) {
    return (saver){.model = model,
                   .parameters = parameters,
                   .values = values,
                   .zone.heap = model->zone.heap,
                   .proto.file = model->files[0]};
}

lt_status lt_onnx_saved_bytes(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                              const char *path, int64_t bytes[LT_MOST_SAVED_FILES], lt_error *error) {
    saver s = start(lt_as_onnx(model), parameters, values);
    lt_status status = measure(&s, path, INT32_MAX, error);
    bytes[0] = s.out.bytes;
    bytes[1] = s.data.bytes;
    lt_zone_release(&s.zone);
    return status;
}

lt_status lt_onnx_save_within(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                              const char *path, lt_buffer buffer, int64_t limit_bytes, lt_error *error) {
    saver s = start(lt_as_onnx(model), parameters, values);
    lt_status status = measure(&s, path, limit_bytes, error);
    if (status == LT_OK)
        status = write_files(&s, path, buffer, error);
    lt_file_close(s.file);
    lt_file_close(s.data_file);
    lt_zone_release(&s.zone);
    return status;
}

lt_status lt_onnx_save(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                       const char *path, lt_buffer buffer, lt_error *error) {
    return lt_onnx_save_within(model, parameters, values, path, buffer, INT32_MAX, error);
}
