/* Writes ONNX models field by field, valid or not. Whatever `open_` starts, close_message ends. Lists of names are
 * parted by spaces. */
#ifndef LT_TESTS_ONNX_WRITER_H
#define LT_TESTS_ONNX_WRITER_H

#include "formats/open.h"
#include "support/scratch_file.h"

enum { ONNX_FLOAT = 1, ONNX_INT64 = 7, ONNX_BOOL = 9 };

#define DIMS(...) (&(lt_shape){LT_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

typedef struct onnx_writer {
    unsigned char *bytes;
    size_t count, capacity;
    size_t starts[256]; /* of the open messages */
    int depth;
    int opset; /* 18 at first */
} onnx_writer;

void put_integer(onnx_writer *w, int field, int64_t value);
void put_bytes(onnx_writer *w, int field, const void *bytes, size_t count);
void put_text(onnx_writer *w, int field, const char *text);
void open_message(onnx_writer *w, int field);
void close_message(onnx_writer *w);

/* A model with its graph open. */
onnx_writer start_model(void);

/* Both close the graph and add the opset. The second also writes the file. */
void end_model(onnx_writer *w);
void finish_model(onnx_writer *w, scratch_file *f);
void free_model(onnx_writer *w);

/* Finishes, frees and opens it. */
lt_status open_model(onnx_writer *w, scratch_file *f, lt_model **model);

/* In a graph. */
void put_input(onnx_writer *w, const char *name, int type, const lt_shape *shape);
void put_output(onnx_writer *w, const char *name);
void put_typed_output(onnx_writer *w, const char *name, int type, const lt_shape *shape);
void open_initializer(onnx_writer *w, const char *name, int type, const lt_shape *shape);
void put_weight(onnx_writer *w, const char *name, const lt_shape *shape); /* floats, all 0 */
void put_floats(onnx_writer *w, const char *name, const lt_shape *shape, const float *values);
void put_int64s(onnx_writer *w, const char *name, const lt_shape *values);
void open_node(onnx_writer *w, const char *type, const char *inputs, const char *outputs);
void put_node(onnx_writer *w, const char *type, const char *inputs, const char *outputs);

/* In a node. A subgraph is two messages deep. */
void put_int_attribute(onnx_writer *w, const char *name, int64_t value);
void put_ints_attribute(onnx_writer *w, const char *name, const lt_shape *values);
void open_subgraph(onnx_writer *w, const char *name);
void close_subgraph(onnx_writer *w);

#endif
