/* Finds where a tensor's elements lie. They stay in the file unless they are few, or have to be decoded. */
#ifndef LT_FORMATS_ONNX_READING_READ_TENSOR_H
#define LT_FORMATS_ONNX_READING_READ_TENSOR_H

#include "formats/onnx/reading/reader.h"

/* The shape of a TensorProto; that of a scalar after a failure. */
lt_shape lt_read_dims(lt_proto *proto, lt_span message);

/* Reads a TensorProto, and returns the symbol of its name. `in_main_graph` is true for an initializer of the main
 * graph, which is the only kind of tensor that the caller's statements apply to. */
int lt_read_tensor(lt_reader *reader, lt_span message, bool in_main_graph, lt_onnx_tensor *tensor);

#endif
