/* What the parts of the model reader share. They fail softly, into `proto.error`. */
#ifndef LT_FORMATS_ONNX_READING_READER_H
#define LT_FORMATS_ONNX_READING_READER_H

#include "formats/onnx/fields.h"
#include "formats/onnx/reading/limits.h"
#include "formats/onnx/structure.h"
#include "formats/onnx/symbols.h"

#define LT_EMPTY_NAME 0 /* the symbol of "" */

typedef struct lt_reader {
    lt_proto proto;
    lt_onnx_model *model;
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

#endif
