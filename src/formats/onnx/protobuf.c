#include "formats/onnx/protobuf.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void lt_proto_fail(lt_proto *proto, const char *format, ...) {
    if (!lt_proto_ok(proto))
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(proto->error.message, sizeof proto->error.message, format, arguments);
    va_end(arguments);
    proto->error.status = LT_ERROR_DATA;
}

lt_status lt_proto_status(const lt_proto *proto, lt_error *error) {
    if (!lt_proto_ok(proto) && error) {
        *error = proto->error;
        if (error->status == LT_ERROR_DATA)
            lt_error_context(error, "%s", lt_file_path(proto->file));
    }
    return proto->error.status;
}

static bool damaged(lt_proto *proto, int64_t at) {
    lt_proto_fail(proto, "the file is damaged at byte %" PRId64, at);
    return false;
}

/* Fails because a field of `bytes` bytes does not fit in what is `left` of its message. */
static bool overruns(lt_proto *proto, lt_span left, int64_t bytes) {
    int64_t size = lt_file_size(proto->file);
    if (left.end < size || bytes < 0 || bytes > INT64_MAX - left.at)
        return damaged(proto, left.at);
    lt_proto_fail(proto, "the file is cut short: it has %" PRId64 " bytes, and needs at least %" PRId64, size,
                  left.at + bytes);
    return false;
}

/* The bytes from `at`, which lie in the file and fit the buffer; NULL after a failure. */
static const unsigned char *buffered(lt_proto *proto, int64_t at, int64_t bytes) {
    if (!lt_proto_ok(proto))
        return NULL;
    if (at < proto->buffered_at || at + bytes > proto->buffered_at + proto->buffered) {
        proto->buffered_at = at;
        proto->buffered = lt_min(sizeof proto->buffer, lt_file_size(proto->file) - at);
        if (lt_file_read(proto->file, at, proto->buffer, proto->buffered, &proto->error) != LT_OK)
            return NULL;
    }
    return proto->buffer + (at - proto->buffered_at);
}

static bool take_varint(lt_proto *proto, lt_span *span, int64_t *value) {
    const int longest = 10;
    int available = (int)lt_min(longest, lt_span_bytes(*span));
    const unsigned char *bytes = buffered(proto, span->at, available);
    if (!bytes)
        return false;
    uint64_t bits = 0;
    for (int i = 0; i < available; i++) {
        bits |= (uint64_t)(bytes[i] & 0x7f) << (7 * i);
        if (bytes[i] < 0x80) {
            span->at += i + 1;
            *value = (int64_t)bits;
            return true;
        }
    }
    return available < longest ? overruns(proto, *span, available + 1) : damaged(proto, span->at);
}

bool lt_proto_varint(lt_proto *proto, lt_span *values, int64_t *value) {
    return values->at < values->end && take_varint(proto, values, value);
}

static bool take_bytes(lt_proto *proto, lt_span *message, int64_t bytes, lt_field *field) {
    if (bytes < 0 || bytes > lt_span_bytes(*message))
        return overruns(proto, *message, bytes);
    field->span = (lt_span){message->at, message->at + bytes};
    message->at += bytes;
    return true;
}

bool lt_proto_next(lt_proto *proto, lt_span *message, lt_field *field) {
    int64_t tag = 0, length = 0;
    if (!lt_proto_varint(proto, message, &tag))
        return false;
    if (tag < 8 || tag > UINT32_MAX)
        return damaged(proto, message->at - 1);
    *field = (lt_field){.number = (int)(tag >> 3), .span.at = message->at};
    switch (tag & 7) {
    case LT_WIRE_VARINT:
        if (!take_varint(proto, message, &field->integer))
            return false;
        field->span.end = message->at;
        return true;
    case LT_WIRE_FIXED64:
        return take_bytes(proto, message, 8, field);
    case LT_WIRE_BYTES:
        return take_varint(proto, message, &length) && take_bytes(proto, message, length, field);
    case LT_WIRE_FIXED32:
        return take_bytes(proto, message, 4, field);
    default:
        return damaged(proto, message->at - 1);
    }
}

bool lt_proto_find(lt_proto *proto, lt_span *message, int number, lt_field *field) {
    while (lt_proto_next(proto, message, field))
        if (field->number == number)
            return true;
    return false;
}

lt_field lt_proto_last(lt_proto *proto, lt_span message, int number) {
    lt_field last = {0};
    for (lt_field field; lt_proto_find(proto, &message, number, &field);)
        last = field;
    return last;
}

void lt_proto_read(lt_proto *proto, lt_span span, void *data) {
    int64_t bytes = lt_span_bytes(span);
    if (bytes == 0 || !lt_proto_ok(proto))
        return;
    if (bytes > (int64_t)sizeof proto->buffer) {
        lt_file_read(proto->file, span.at, data, bytes, &proto->error);
        return;
    }
    const unsigned char *source = buffered(proto, span.at, bytes);
    if (source)
        memcpy(data, source, (size_t)bytes);
}

lt_field_counts lt_proto_tally(lt_proto *proto, lt_span message) {
    lt_field_counts tally = {0};
    for (lt_field field; lt_proto_next(proto, &message, &field);)
        if (field.number < LT_COUNT(tally.of))
            tally.of[field.number]++;
    return tally;
}

int64_t lt_proto_repeated(lt_proto *proto, const lt_repeated *repeated, void *values, int64_t capacity) {
    int64_t count = 0, width = repeated->element_bytes;
    lt_span message = repeated->message;
    for (lt_field field; lt_proto_find(proto, &message, repeated->number, &field);) {
        if (repeated->varints) {
            for (int64_t value; lt_proto_varint(proto, &field.span, &value); count++)
                if (count < capacity)
                    memcpy((char *)values + count * width, &value, (size_t)width);
            continue;
        }
        int64_t more = lt_span_bytes(field.span) / width;
        if (lt_span_bytes(field.span) % width)
            damaged(proto, field.span.at);
        if (more > 0 && count + more <= capacity)
            lt_proto_read(proto, field.span, (char *)values + count * width);
        count += more;
    }
    return count;
}
