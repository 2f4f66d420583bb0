#include "formats/onnx/reading/read_tensor.h"

#include <inttypes.h>

#include "formats/onnx/reading/external.h"
#include "formats/onnx/reading/statements.h"
#include "formats/onnx/reading/strings.h"
#include "formats/onnx/types.h"

/* Tensors of up to this size are kept in memory, since shape arithmetic reads them in every lowering. */
#define KEPT_BYTES 64

lt_shape lt_read_dims(lt_proto *proto, lt_span message) {
    lt_shape shape = {0};
    for (lt_field field; lt_proto_find(proto, &message, TENSOR_DIMS, &field);)
        for (int64_t size; lt_proto_varint(proto, &field.span, &size) && lt_check_rank(proto, shape.rank + 1);)
            shape.dims[shape.rank++] = size;
    if (!lt_shape_valid(&shape))
        lt_proto_fail(proto, "it has a negative size, or more than 2^44 elements");
    return lt_proto_ok(proto) ? shape : (lt_shape){0};
}

static void check_bytes(lt_reader *reader, int64_t present, int64_t needed) {
    if (present != needed)
        lt_proto_fail(&reader->proto, "its shape needs %" PRId64 " bytes, and it holds %" PRId64, needed, present);
}

static void use_in_place(lt_reader *reader, lt_span elements, int64_t bytes, lt_onnx_tensor *tensor) {
    check_bytes(reader, lt_span_bytes(elements), bytes);
    if (bytes <= KEPT_BYTES)
        tensor->memory = lt_read_constant(reader, elements);
    tensor->file = reader->proto.file;
    tensor->offset = elements.at;
}

/* Reads elements from the typed field. Floats that are packed into one field lie just as raw bytes do, and so stay in
 * the file. */
static void read_typed(lt_reader *reader, lt_span message, lt_dtype dtype, int64_t bytes, lt_onnx_tensor *tensor) {
    int number = lt_onnx_element_field(dtype);
    lt_repeated repeated = {message, number, number != TENSOR_FLOATS && number != TENSOR_DOUBLES,
                            lt_dtype_bytes(dtype)};
    lt_field first, second;
    if (!repeated.varints && lt_proto_find(&reader->proto, &message, number, &first) &&
        !lt_proto_find(&reader->proto, &message, number, &second)) {
        use_in_place(reader, first.span, bytes, tensor);
        return;
    }
    int64_t count;
    tensor->memory = lt_read_list(reader, &repeated, &count);
    check_bytes(reader, count * repeated.element_bytes, bytes);
}

static void note_external(lt_reader *reader, lt_span message, const lt_onnx_tensor *tensor) {
    lt_onnx_model *model = reader->model;
    lt_external *externals = lt_zone_grow(&model->zone, model->externals, model->external_count,
                                          &model->external_capacity, sizeof *externals);
    if (!externals) {
        lt_reader_out_of_memory(reader);
        return;
    }
    model->externals = externals;
    externals[model->external_count++] = (lt_external){message.at, tensor};
}

int lt_read_tensor(lt_reader *reader, lt_span message, bool in_main_graph, lt_onnx_tensor *tensor) {
    int name = LT_EMPTY_NAME;
    lt_span raw = {0}, rest = message;
    bool external = false;
    for (lt_field field; lt_proto_next(&reader->proto, &rest, &field);) {
        if (field.number == TENSOR_TYPE)
            tensor->type = (int)lt_clamp(field.integer, 0, INT32_MAX);
        else if (field.number == TENSOR_NAME)
            name = lt_read_name(reader, field.span);
        else if (field.number == TENSOR_RAW)
            raw = field.span;
        else if (field.number == TENSOR_LOCATION)
            external = field.integer == LOCATION_EXTERNAL;
    }
    if (external)
        note_external(reader, message, tensor);
    lt_stored stored;
    if (!lt_proto_ok(&reader->proto) || !lt_onnx_stored(tensor, &stored))
        return name;

    lt_shape shape = lt_read_dims(&reader->proto, message);
    tensor->rank = (int16_t)shape.rank;
    tensor->dims = lt_keep_constant(reader, shape.dims, shape.rank * (int)sizeof *shape.dims);
    if (!lt_proto_ok(&reader->proto))
        return name;
    lt_onnx_stored(tensor, &stored);
    int64_t bytes = lt_stored_bytes(&stored);
    bool placed = in_main_graph && lt_apply_statement(reader, name, external, bytes, tensor);
    if (tensor->type == LT_ONNX_STRING) {
        int count;
        tensor->memory = lt_read_strings(reader, message, TENSOR_STRINGS, &count);
        if (count != lt_shape_elements(&shape))
            lt_proto_fail(&reader->proto, "it has %d strings for the shape %s", count, lt_shape_text(&shape).text);
    } else if (external && bytes > 0) {
        if (!placed)
            lt_locate_external(reader, message, bytes, tensor);
    } else if (lt_span_bytes(raw) > 0) {
        use_in_place(reader, raw, bytes, tensor);
    } else {
        read_typed(reader, message, stored.dtype, bytes, tensor);
    }
    if (!lt_proto_ok(&reader->proto))
        lt_error_context(&reader->proto.error, "tensor '%s'", lt_name_text(reader, name));
    return name;
}
