#include "formats/onnx/reading/statements.h"

#include <inttypes.h>
#include <string.h>

#include "formats/onnx/reading/external.h"
#include "formats/onnx/types.h"

#define NO_STATEMENT (-1)

/* NULL after a failure. */
static lt_symbol *symbol_for(lt_reader *reader, const char *name) {
    int length = (int)lt_min((int64_t)strlen(name), LT_ONNX_MAX_TEXT + 1);
    int symbol = lt_proto_ok(&reader->proto) ? lt_symbols_intern(&reader->stated, name, length) : -1;
    if (symbol < 0)
        lt_reader_out_of_memory(reader);
    return symbol < 0 ? NULL : &reader->stated.items[symbol];
}

void lt_index_statements(lt_reader *reader) {
    for (int i = 0; i < (int)reader->source->tensor_count; i++) {
        lt_symbol *symbol = symbol_for(reader, reader->source->tensors[i].name);
        if (!symbol)
            return;
        if (symbol->meaning != NO_STATEMENT)
            lt_fail(&reader->proto.error, LT_ERROR_USAGE, "tensor '%.200s' is listed twice", symbol->text);
        symbol->meaning = i;
    }
}

static lt_status check_statement(const lt_model_tensor *stated, const lt_onnx_tensor *tensor, bool external,
                                 int64_t bytes, lt_error *error) {
    lt_dtype dtype;
    bool is_float = lt_onnx_dtype(tensor->type, &dtype) && lt_dtype_is_float(dtype);
    if (!is_float && (stated->role == LT_TENSOR_PARAMETER || stated->role == LT_TENSOR_BUFFER))
        return lt_fail(error, LT_ERROR_USAGE,
                       "it is %s, and only a floating-point tensor can be a parameter or a buffer",
                       lt_onnx_type_name(tensor->type));
    if (stated->data && !external)
        return lt_fail(error, LT_ERROR_USAGE, "data is given for it, but the model does not mark it as external");
    if (stated->data && stated->bytes != (uint64_t)bytes)
        return lt_fail(error, LT_ERROR_USAGE, "its shape needs %" PRId64 " bytes, and %zu are given", bytes,
                       stated->bytes);
    return LT_OK;
}

bool lt_apply_statement(lt_reader *reader, int name, bool external, int64_t bytes, lt_onnx_tensor *tensor) {
    lt_symbol *symbol = reader->source->tensor_count ? symbol_for(reader, lt_name_text(reader, name)) : NULL;
    if (!symbol || symbol->meaning == NO_STATEMENT)
        return false;
    const lt_model_tensor *stated = &reader->source->tensors[symbol->meaning];
    symbol->meaning = NO_STATEMENT;
    if (check_statement(stated, tensor, external, bytes, &reader->proto.error) != LT_OK)
        return false;
    tensor->role = (int16_t)stated->role;
    if (!external || bytes == 0)
        return false;
    if (stated->data)
        tensor->file = lt_reader_open_memory(reader, stated->name, stated->data, stated->bytes);
    return stated->data || !reader->source->path;
}

void lt_refuse_unused_statements(lt_reader *reader) {
    for (int i = 0; i < reader->stated.count && lt_proto_ok(&reader->proto); i++)
        if (reader->stated.items[i].meaning != NO_STATEMENT)
            lt_fail(&reader->proto.error, LT_ERROR_USAGE,
                    "tensor '%.200s' is listed, but the model has no initializer of that name and of a supported type",
                    reader->stated.items[i].text);
}
