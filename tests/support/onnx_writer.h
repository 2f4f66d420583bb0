/* Writes ONNX models field by field, whether they are valid or not. End whatever an `open_` function starts with
 * close_message. A list of names is one string, with spaces between the names. */
#ifndef LT_TESTS_ONNX_WRITER_H
#define LT_TESTS_ONNX_WRITER_H

#include "formats/open.h"
#include "support/scratch_file.h"

enum { ONNX_FLOAT = 1, ONNX_INT64 = 7, ONNX_BOOL = 9 };

#define DIMS(...) (&(lt_shape){LT_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

typedef struct onnx_writer {
    unsigned char *bytes;
    size_t count, capacity;
    size_t starts[256]; /* The offset of each message that is still open. */
    int depth;
    int opset; /* start_model sets this to 18. */
} onnx_writer;

void put_integer(onnx_writer *w, int field, int64_t value);
void put_bytes(onnx_writer *w, int field, const void *bytes, size_t count);
void put_text(onnx_writer *w, int field, const char *text);
void open_message(onnx_writer *w, int field);
void close_message(onnx_writer *w);

/* Starts a model, and opens its graph. */
onnx_writer start_model(void);

/* end_model closes the graph and adds the opset. finish_model does that and then writes the file. */
void end_model(onnx_writer *w);
void finish_model(onnx_writer *w, scratch_file *f);
void free_model(onnx_writer *w);

/* Writes the model to the file, frees the writer, and opens the file with the library. */
lt_status open_written_model(onnx_writer *w, scratch_file *f, lt_model **model);

/* Call these while a graph is open. */
void put_input(onnx_writer *w, const char *name, int type, const lt_shape *shape);
void put_output(onnx_writer *w, const char *name);
void put_typed_output(onnx_writer *w, const char *name, int type, const lt_shape *shape);
void open_initializer(onnx_writer *w, const char *name, int type, const lt_shape *shape);
void put_weight(onnx_writer *w, const char *name, const lt_shape *shape); /* The weight is float32 zeros. */
void put_floats(onnx_writer *w, const char *name, const lt_shape *shape, const float *values);
void put_int64s(onnx_writer *w, const char *name, const lt_shape *values);
void open_node(onnx_writer *w, const char *type, const char *inputs, const char *outputs);
void put_node(onnx_writer *w, const char *type, const char *inputs, const char *outputs);

/* Call these while a node is open. A subgraph opens two messages, so end it with close_subgraph. */
void put_int_attribute(onnx_writer *w, const char *name, int64_t value);
void put_ints_attribute(onnx_writer *w, const char *name, const lt_shape *values);
void open_subgraph(onnx_writer *w, const char *name);
void close_subgraph(onnx_writer *w);

#endif
