/* ONNX's element types (TensorProto.DataType), and how they map to lowtide's. */
#ifndef LT_FORMATS_ONNX_TYPES_H
#define LT_FORMATS_ONNX_TYPES_H

#include "formats/onnx/structure.h"

/* False if lowtide has no such type. */
bool lt_onnx_dtype(int64_t onnx_type, lt_dtype *dtype);

int lt_onnx_type_of(lt_dtype dtype);
const char *lt_onnx_type_name(int64_t onnx_type);

/* The number of the TensorProto field that holds elements of this type, where the raw bytes do not. */
int lt_onnx_element_field(lt_dtype dtype);

/* Describes the tensor, but gives it no name. False if lowtide lacks its type. */
bool lt_onnx_stored(const lt_onnx_tensor *tensor, lt_stored *stored);

#endif
