/* Finds each node's operator, so that a model is refused when it is opened, with a list of all that lowtide lacks. */
#ifndef LT_FORMATS_ONNX_READING_RESOLVE_H
#define LT_FORMATS_ONNX_READING_RESOLVE_H

#include "formats/onnx/reading/reader.h"

/* Looks only at the nodes that the outputs need. */
void lt_resolve_operators(lt_reader *reader);

#endif
