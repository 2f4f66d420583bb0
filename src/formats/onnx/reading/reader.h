/* The state of reading a model, and the texts, lists and memory that all parts of the reader need. Reading fails
 * softly: the first failure is kept in `proto.error`, and later calls do nothing. */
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
    lt_symbols names;     /* the names of values; a meaning is the value that the name stands for */
    lt_symbols types;     /* the types of nodes; a meaning is the local function with that name */
    lt_symbols locations; /* the paths of external data; a meaning is the index of a file of the model */
    lt_symbols constants; /* other texts and lists, which most nodes have in common with others */
    lt_symbols strings;   /* the elements of tensors of strings, and the names of classes */
    char *text;           /* room for LT_ONNX_MAX_TEXT bytes and a zero */
    lt_onnx_function *functions;
    int64_t item_count;
    int value_count;
    int opset; /* The opset of the graph that is being read. */
    int depth;
} lt_reader;

/* The functions below return NULL, "" or LT_EMPTY_NAME after a failure. */

void lt_reader_out_of_memory(lt_reader *reader);
void *lt_reader_array(lt_reader *reader, lt_zone *zone, int64_t count, size_t size);

/* An array for parts of the model, which count towards its limit. */
void *lt_reader_items(lt_reader *reader, lt_zone *zone, int64_t count, size_t size);

/* Reads a string into `reader->text` from offset `at` on, and returns the length that the text then has. */
int lt_read_text(lt_reader *reader, lt_span span, int at);

/* The symbol of the first `length` bytes of `text`. */
int lt_reader_intern(lt_reader *reader, lt_symbols *symbols, int length);

int lt_read_name(lt_reader *reader, lt_span span);
const char *lt_name_text(const lt_reader *reader, int name);

/* These intern a string, some bytes or a repeated number in the model's zone, so that equal ones share a copy. */
const char *lt_read_constant(lt_reader *reader, lt_span span);
const void *lt_keep_constant(lt_reader *reader, const void *bytes, int length);
const void *lt_read_list(lt_reader *reader, const lt_repeated *repeated, int64_t *count);

/* The symbol of "DOMAIN.NAME:OVERLOAD" in `types`. The default domain and an empty overload are left out. */
int lt_read_type(lt_reader *reader, lt_span domain, lt_span name, lt_span overload);
bool lt_read_is_default_domain(lt_reader *reader, lt_span domain);

#endif
