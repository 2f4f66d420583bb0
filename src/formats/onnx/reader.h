/* What the parts of the model reader share. They fail softly, into `proto.error`. */
#ifndef LT_FORMATS_ONNX_READER_H
#define LT_FORMATS_ONNX_READER_H

#include "formats/onnx/fields.h"
#include "formats/onnx/model.h"
#include "formats/onnx/protobuf.h"
#include "formats/onnx/symbols.h"

#define LT_ONNX_MAX_ITEMS 2000000 /* nodes, their inputs, outputs and attributes, and tensors, all together */
#define LT_ONNX_MAX_TEXT 65536    /* bytes of a name */

#define LT_EMPTY_NAME 0 /* the symbol of "" */

typedef struct lt_reader {
    lt_proto proto;
    lt_model *model;
    const lt_model_source *source;
    lt_symbols stated;    /* the names of `source->tensors`; a meaning is the index there, until the tensor is read */
    lt_zone work;         /* released once the model is open */
    lt_symbols names;     /* of values, in `work`; a meaning is the value that the name stands for */
    lt_symbols types;     /* of nodes; a meaning is the local function with that name */
    lt_symbols locations; /* of external data, in `work`; a meaning is one of the model's files */
    lt_symbols constants; /* other texts and lists, which most nodes have in common with others */
    char *text;           /* room for LT_ONNX_MAX_TEXT bytes and a zero */
    lt_onnx_function *functions;
    int64_t item_count;
    int value_count;
    int opset; /* of the graph being read */
    int depth;
} lt_reader;

/* Refuses a model that is past a limit of size, rank or nesting, before any of it is held. */
void lt_check_limits(lt_reader *reader, lt_span model);

/* Each refuses what is past its limit. A result says whether all is still well. */
bool lt_check_text(lt_proto *proto, int64_t bytes);
bool lt_check_rank(lt_proto *proto, int axes);
void lt_check_items(lt_proto *proto, int64_t items);
void lt_check_nesting(lt_proto *proto, int depth);

/* These give NULL, "" or the empty name after a failure. */

void lt_reader_out_of_memory(lt_reader *reader);
void *lt_reader_array(lt_reader *reader, lt_zone *zone, int64_t count, size_t size);

/* An array for parts of the model, which count towards its limit. */
void *lt_reader_items(lt_reader *reader, lt_zone *zone, int64_t count, size_t size);

/* Reads into `text` from `at` on, and returns the new length. */
int lt_read_text(lt_reader *reader, lt_span span, int at);

/* The symbol of the first `length` bytes of `text`. */
int lt_reader_intern(lt_reader *reader, lt_symbols *symbols, int length);

int lt_read_name(lt_reader *reader, lt_span span);
const char *lt_name_text(const lt_reader *reader, int name);

/* The model's one copy of these bytes. */
const char *lt_read_constant(lt_reader *reader, lt_span span);
const void *lt_keep_constant(lt_reader *reader, const void *bytes, int length);
const void *lt_read_list(lt_reader *reader, const lt_repeated *repeated, int64_t *count);

/* The symbol of "DOMAIN.NAME:OVERLOAD" in `types`, less what is empty or the default. */
int lt_read_type(lt_reader *reader, lt_span domain, lt_span name, lt_span overload);
bool lt_read_is_default_domain(lt_reader *reader, lt_span domain);

/* The shape of a TensorProto; that of a scalar after a failure. */
lt_shape lt_read_dims(lt_proto *proto, lt_span message);

/* Returns the tensor's name. The caller's statements apply only to a tensor that is `in_main_graph` as an initializer.
 */
int lt_read_tensor(lt_reader *reader, lt_span message, bool in_main_graph, lt_onnx_tensor *tensor);

/* The file that a TensorProto's external data names, and the tensor's place in it. */
void lt_locate_external(lt_reader *reader, lt_span message, int64_t bytes, lt_onnx_tensor *tensor);

/* Opens the source as the model's first file. */
void lt_reader_open_source(lt_reader *reader);

/* Adds the caller's memory to the model's files. NULL after a failure. */
const lt_file *lt_reader_open_memory(lt_reader *reader, const char *name, const void *data, size_t bytes);

/* These leave names where values belong. */
void lt_read_graph(lt_reader *reader, lt_span message, lt_onnx_graph *graph);
void lt_read_function(lt_reader *reader, lt_span message, lt_onnx_function *function);

int lt_read_value_name(lt_reader *reader, lt_span value_info);

/* The main graph's inputs and outputs, once it is read. */
void lt_read_declared(lt_reader *reader, lt_span message);

/* The outputs of a Loop's body, once it is read. */
void lt_read_items(lt_reader *reader, lt_span message, lt_onnx_graph *body);

/* Turns the names in a graph and its subgraphs into values, and orders the nodes. */
void lt_link_graph(lt_reader *reader, lt_onnx_graph *graph);

/* Finds the operator of every node that the outputs need, or lists all that are missing. */
void lt_resolve_operators(lt_reader *reader);

#endif
