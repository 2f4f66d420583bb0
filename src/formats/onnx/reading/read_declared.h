/* Reads the types and shapes that a model declares for its inputs and outputs, and for the outputs of a Loop's body.
 * Those that it declares for other values are often stale, and are never read. */
#ifndef LT_FORMATS_ONNX_READING_READ_DECLARED_H
#define LT_FORMATS_ONNX_READING_READ_DECLARED_H

#include "formats/onnx/reading/reader.h"

/* The symbol of a ValueInfoProto's name. */
int lt_read_value_name(lt_reader *reader, lt_span value_info);

/* Sets the model's inputs and outputs from the main graph's message, once that graph is read. */
void lt_read_declared(lt_reader *reader, lt_span message);

/* Sets `body->items` from the message of a Loop's body, once that graph is read. */
void lt_read_items(lt_reader *reader, lt_span message, lt_onnx_graph *body);

#endif
