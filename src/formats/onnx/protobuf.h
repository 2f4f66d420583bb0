/* Walks the protobuf messages of a file through a small buffer, so that skipping a field costs nothing.
 *
 * It fails softly: the first failure is kept in `error`, and from then on there are no more fields. */
#ifndef LT_FORMATS_ONNX_PROTOBUF_H
#define LT_FORMATS_ONNX_PROTOBUF_H

#include "base/file.h"
#include "base/integers.h"

enum { LT_WIRE_VARINT = 0, LT_WIRE_FIXED64 = 1, LT_WIRE_BYTES = 2, LT_WIRE_FIXED32 = 5 };

typedef struct lt_proto {
    const lt_file *file;
    int64_t buffered_at, buffered;
    unsigned char buffer[4 * LT_KIB];
    lt_error error; /* does not name the file, unless reading it failed */
} lt_proto;

/* The range of the file that is still to be read of a message or a value. */
typedef struct lt_span {
    int64_t at, end;
} lt_span;

/* One field of a message. The values of a repeated number come packed in one field, or in a field each; either way the
 * fields' spans hold them one after another. */
typedef struct lt_field {
    int number;
    int64_t integer; /* the value, if the field is a varint */
    lt_span span;
} lt_field;

static inline int64_t lt_span_bytes(lt_span span) {
    return span.end - span.at;
}

static inline bool lt_proto_ok(const lt_proto *proto) {
    return proto->error.status == LT_OK;
}

/* Returns the status of the first failure, or LT_OK. The failure is also copied to `error`, with the file's name before
 * it. */
lt_status lt_proto_status(const lt_proto *proto, lt_error *error);

/* Fails with LT_ERROR_DATA, unless there is an earlier failure. */
void lt_proto_fail(lt_proto *proto, const char *format, ...) LT_PRINTF(2, 3);

/* Takes the next field off `message`; false if there is none. */
bool lt_proto_next(lt_proto *proto, lt_span *message, lt_field *field);

/* Takes fields off `message` up to the next one with this number. */
bool lt_proto_find(lt_proto *proto, lt_span *message, int number, lt_field *field);

/* The last field with this number, which is the one that counts in protobuf; all zeros if there is none. */
lt_field lt_proto_last(lt_proto *proto, lt_span message, int number);

/* Takes a varint off `values`; false if there is none. */
bool lt_proto_varint(lt_proto *proto, lt_span *values, int64_t *value);

void lt_proto_read(lt_proto *proto, lt_span span, void *data);

/* How often each of the low field numbers occurs in a message. */
typedef struct lt_field_counts {
    int64_t of[24];
} lt_field_counts;
lt_field_counts lt_proto_tally(lt_proto *proto, lt_span message);

/* A repeated numeric field of a message, and the width in which to store its values. */
typedef struct lt_repeated {
    lt_span message;
    int number;
    bool varints; /* True if the values are varints, which are cut to `element_bytes`. */
    int element_bytes;
} lt_repeated;

/* Stores at most `capacity` values, and returns how many there are. */
int64_t lt_proto_repeated(lt_proto *proto, const lt_repeated *repeated, void *values, int64_t capacity);

#endif
