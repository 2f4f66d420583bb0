/* ONNX as an implementation of lt_model. */
#ifndef LT_FORMATS_ONNX_ONNX_H
#define LT_FORMATS_ONNX_ONNX_H

#include "graph/model.h"

/* The newest opset that the operators have been checked against. */
#define LT_ONNX_KNOWN_OPSET 29

/* Reads the model's structure, and leaves the weights in their files, which stay open. Its layers are the nodes of the
 * main graph. */
lt_status lt_onnx_open(lt_heap *heap, const lt_model_source *source, lt_model **model, lt_error *error);

#endif
