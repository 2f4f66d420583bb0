/* Reads graphs and functions, with their nodes and attributes. */
#ifndef LT_FORMATS_ONNX_READING_READ_GRAPH_H
#define LT_FORMATS_ONNX_READING_READ_GRAPH_H

#include "formats/onnx/reading/reader.h"

/* Both leave the symbols of names where the numbers of values belong, until lt_link_graph replaces them. */
void lt_read_graph(lt_reader *reader, lt_span message, lt_onnx_graph *graph);
void lt_read_function(lt_reader *reader, lt_span message, lt_onnx_function *function);

#endif
