/* Walks a model before it is read, and keeps nothing. A file that is past a limit is thus refused without taking any
 * memory, however late in the file the excess shows. */
#ifndef LT_FORMATS_ONNX_READING_PRECHECK_H
#define LT_FORMATS_ONNX_READING_PRECHECK_H

#include "formats/onnx/reading/reader.h"

/* Fails the reader if the ModelProto is past a limit of size, rank or nesting. */
void lt_precheck_model(lt_reader *reader, lt_span model);

#endif
