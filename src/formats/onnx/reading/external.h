/* Opens the files of a model: its own, and those of its external data. */
#ifndef LT_FORMATS_ONNX_READING_EXTERNAL_H
#define LT_FORMATS_ONNX_READING_EXTERNAL_H

#include "formats/onnx/reading/reader.h"

/* Opens the reader's source as the model's first file. */
void lt_reader_open_source(lt_reader *reader);

/* Adds the caller's memory to the model's files. NULL after a failure. */
const lt_file *lt_reader_open_memory(lt_reader *reader, const char *name, const void *data, size_t bytes);

/* Sets the file and the offset of `tensor`, which takes `bytes`, from the external data entries of its TensorProto. */
void lt_locate_external(lt_reader *reader, lt_span message, int64_t bytes, lt_onnx_tensor *tensor);

#endif
