#include "formats/onnx/reading/reader.h"

#include <string.h>

void lt_reader_out_of_memory(lt_reader *reader) {
    if (lt_proto_ok(&reader->proto))
        lt_out_of_memory(&reader->proto.error);
}

void *lt_reader_array(lt_reader *reader, lt_zone *zone, int64_t count, size_t size) {
    void *array = lt_proto_ok(&reader->proto) ? lt_zone_array(zone, count, size) : NULL;
    if (!array)
        lt_reader_out_of_memory(reader);
    return array;
}

void *lt_reader_items(lt_reader *reader, lt_zone *zone, int64_t count, size_t size) {
    lt_check_items(&reader->proto, reader->item_count += count);
    return lt_reader_array(reader, zone, count, size);
}

int lt_read_text(lt_reader *reader, lt_span span, int at) {
    if (lt_check_text(&reader->proto, at + lt_span_bytes(span)))
        lt_proto_read(&reader->proto, span, reader->text + at);
    int length = lt_proto_ok(&reader->proto) ? at + (int)lt_span_bytes(span) : 0;
    reader->text[length] = '\0';
    return length;
}

int lt_reader_intern(lt_reader *reader, lt_symbols *symbols, int length) {
    int symbol = lt_symbols_intern(symbols, reader->text, length);
    if (symbol < 0)
        lt_reader_out_of_memory(reader);
    return symbol < 0 ? LT_EMPTY_NAME : symbol;
}

int lt_read_name(lt_reader *reader, lt_span span) {
    return lt_reader_intern(reader, &reader->names, lt_read_text(reader, span, 0));
}

const char *lt_name_text(const lt_reader *reader, int name) {
    return reader->names.items[name].text;
}

static const char *intern_constant(lt_reader *reader, int length) {
    int symbol = lt_reader_intern(reader, &reader->constants, length);
    return reader->constants.items[symbol].text;
}

const char *lt_read_constant(lt_reader *reader, lt_span span) {
    return intern_constant(reader, lt_read_text(reader, span, 0));
}

const void *lt_keep_constant(lt_reader *reader, const void *bytes, int length) {
    memcpy(reader->text, bytes, (size_t)length);
    return intern_constant(reader, length);
}

const void *lt_read_list(lt_reader *reader, const lt_repeated *repeated, int64_t *count) {
    int64_t short_count = 256 / repeated->element_bytes;
    *count = lt_proto_repeated(&reader->proto, repeated, reader->text, short_count);
    const void *list;
    if (*count <= short_count) {
        list = intern_constant(reader, (int)*count * repeated->element_bytes);
    } else {
        void *values = lt_reader_array(reader, &reader->model->zone, *count, (size_t)repeated->element_bytes);
        if (values)
            lt_proto_repeated(&reader->proto, repeated, values, *count);
        list = values;
    }
    if (!lt_proto_ok(&reader->proto))
        *count = 0;
    return list;
}

bool lt_read_is_default_domain(lt_reader *reader, lt_span domain) {
    return lt_read_text(reader, domain, 0) == 0 || strcmp(reader->text, "ai.onnx") == 0;
}

int lt_read_type(lt_reader *reader, lt_span domain, lt_span name, lt_span overload) {
    int length = 0;
    if (!lt_read_is_default_domain(reader, domain) && lt_proto_ok(&reader->proto)) {
        length = (int)lt_span_bytes(domain);
        reader->text[length++] = '.';
    }
    length = lt_read_text(reader, name, length);
    if (lt_span_bytes(overload) > 0) {
        reader->text[length] = ':';
        length = lt_read_text(reader, overload, length + 1);
    }
    return lt_reader_intern(reader, &reader->types, length);
}
