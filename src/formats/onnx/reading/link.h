/* Resolves names to values, scope by scope, and sorts the nodes that lead to an output topologically. */
#ifndef LT_FORMATS_ONNX_READING_LINK_H
#define LT_FORMATS_ONNX_READING_LINK_H

#include "formats/onnx/reading/reader.h"

/* Links a graph that has just been read, together with its subgraphs. */
void lt_link_graph(lt_reader *reader, lt_onnx_graph *graph);

#endif
