#include "support/onnx_writer.h"

#include <stdlib.h>
#include <string.h>

static void insert(onnx_writer *w, size_t at, const void *bytes, size_t count) {
    if (w->count + count >= w->capacity) {
        w->capacity = 2 * (w->count + count) + 64;
        w->bytes = test_realloc(w->bytes, w->capacity);
    }
    memmove(w->bytes + at + count, w->bytes + at, w->count - at);
    memcpy(w->bytes + at, bytes, count);
    w->count += count;
}

static void insert_varint(onnx_writer *w, size_t at, uint64_t value) {
    unsigned char bytes[10];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (unsigned char)(value | 0x80);
    bytes[count++] = (unsigned char)value;
    insert(w, at, bytes, count);
}

void put_integer(onnx_writer *w, int field, int64_t value) {
    insert_varint(w, w->count, (uint64_t)field << 3);
    insert_varint(w, w->count, (uint64_t)value);
}

void open_message(onnx_writer *w, int field) {
    assert_true(w->depth < LT_COUNT(w->starts));
    insert_varint(w, w->count, (uint64_t)field << 3 | 2);
    w->starts[w->depth++] = w->count;
}

void close_message(onnx_writer *w) {
    size_t start = w->starts[--w->depth];
    insert_varint(w, start, w->count - start);
}

void put_bytes(onnx_writer *w, int field, const void *bytes, size_t count) {
    open_message(w, field);
    insert(w, w->count, bytes, count);
    close_message(w);
}

void put_text(onnx_writer *w, int field, const char *text) {
    put_bytes(w, field, text, strlen(text));
}

onnx_writer start_model(void) {
    onnx_writer w = {.opset = 18};
    put_integer(&w, 1, 8);
    open_message(&w, 7);
    return w;
}

void end_model(onnx_writer *w) {
    while (w->depth > 0)
        close_message(w);
    open_message(w, 8);
    put_integer(w, 2, w->opset);
    close_message(w);
}

void finish_model(onnx_writer *w, scratch_file *f) {
    end_model(w);
    scratch_file_write(f, w->bytes, w->count);
}

void free_model(onnx_writer *w) {
    test_free(w->bytes);
}

lt_status open_written_model(onnx_writer *w, scratch_file *f, lt_model **model) {
    finish_model(w, f);
    free_model(w);
    return lt_model_open(&f->heap, LT_MODEL_AT(f->path), model, &f->error);
}

static void put_value_info(onnx_writer *w, int field, const char *name, int type, const lt_shape *shape) {
    int depth = w->depth;
    open_message(w, field);
    put_text(w, 1, name);
    open_message(w, 2);
    open_message(w, 1);
    put_integer(w, 1, type);
    open_message(w, 2);
    for (int axis = 0; axis < shape->rank; axis++) {
        open_message(w, 1);
        put_integer(w, 1, shape->dims[axis]);
        close_message(w);
    }
    while (w->depth > depth)
        close_message(w);
}

void put_input(onnx_writer *w, const char *name, int type, const lt_shape *shape) {
    put_value_info(w, 11, name, type, shape);
}

void put_typed_output(onnx_writer *w, const char *name, int type, const lt_shape *shape) {
    put_value_info(w, 12, name, type, shape);
}

void put_output(onnx_writer *w, const char *name) {
    open_message(w, 12);
    put_text(w, 1, name);
    close_message(w);
}

static void put_integers(onnx_writer *w, int field, const lt_shape *values) {
    for (int i = 0; i < values->rank; i++)
        put_integer(w, field, values->dims[i]);
}

void open_initializer(onnx_writer *w, const char *name, int type, const lt_shape *shape) {
    open_message(w, 5);
    put_integers(w, 1, shape);
    put_integer(w, 2, type);
    put_text(w, 8, name);
}

void put_floats(onnx_writer *w, const char *name, const lt_shape *shape, const float *values) {
    open_initializer(w, name, ONNX_FLOAT, shape);
    put_bytes(w, 9, values, (size_t)lt_shape_elements(shape) * sizeof(float));
    close_message(w);
}

void put_weight(onnx_writer *w, const char *name, const lt_shape *shape) {
    float *zeros = test_calloc((size_t)lt_shape_elements(shape), sizeof(float));
    put_floats(w, name, shape, zeros);
    test_free(zeros);
}

void put_int64s(onnx_writer *w, const char *name, const lt_shape *values) {
    open_initializer(w, name, ONNX_INT64, DIMS(values->rank));
    put_integers(w, 7, values);
    close_message(w);
}

static void put_names(onnx_writer *w, int field, const char *names) {
    while (*names) {
        size_t length = strcspn(names, " ");
        put_bytes(w, field, names, length);
        names += length + (names[length] == ' ');
    }
}

void open_node(onnx_writer *w, const char *type, const char *inputs, const char *outputs) {
    open_message(w, 1);
    put_names(w, 1, inputs);
    put_names(w, 2, outputs);
    put_text(w, 4, type);
}

void put_node(onnx_writer *w, const char *type, const char *inputs, const char *outputs) {
    open_node(w, type, inputs, outputs);
    close_message(w);
}

static void open_attribute(onnx_writer *w, const char *name, int type) {
    open_message(w, 5);
    put_text(w, 1, name);
    put_integer(w, 20, type);
}

void put_int_attribute(onnx_writer *w, const char *name, int64_t value) {
    open_attribute(w, name, 2);
    put_integer(w, 3, value);
    close_message(w);
}

void put_ints_attribute(onnx_writer *w, const char *name, const lt_shape *values) {
    open_attribute(w, name, 7);
    put_integers(w, 8, values);
    close_message(w);
}

void open_subgraph(onnx_writer *w, const char *name) {
    open_attribute(w, name, 5);
    open_message(w, 6);
}

void close_subgraph(onnx_writer *w) {
    close_message(w);
    close_message(w);
}
