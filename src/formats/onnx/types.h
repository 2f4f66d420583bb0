/* ONNX's element types (TensorProto.DataType), and how they map to lowtide's. */
#ifndef LT_FORMATS_ONNX_TYPES_H
#define LT_FORMATS_ONNX_TYPES_H

#include "formats/onnx/structure.h"

/* The types that have no lt_dtype, and are held in another while a model is lowered: a string as its int64 index in
 * the model's table, and an integer of less than a byte as a byte. */
enum { LT_ONNX_STRING = 8, LT_ONNX_UINT4 = 21, LT_ONNX_INT4 = 22, LT_ONNX_UINT2 = 25, LT_ONNX_INT2 = 26 };

/* The bits of an integer type of less than a byte, and 0 for any other type. */
static inline int lt_onnx_narrow_bits(int64_t type) {
    return type == LT_ONNX_UINT4 || type == LT_ONNX_INT4 ? 4 : type == LT_ONNX_UINT2 || type == LT_ONNX_INT2 ? 2 : 0;
}

/* The type that holds such an integer. */
static inline lt_dtype lt_onnx_narrow_dtype(int64_t type) {
    return type == LT_ONNX_INT4 || type == LT_ONNX_INT2 ? LT_I8 : LT_U8;
}

/* False if lowtide has no such type. */
bool lt_onnx_dtype(int64_t onnx_type, lt_dtype *dtype);

int lt_onnx_type_of(lt_dtype dtype);
const char *lt_onnx_type_name(int64_t onnx_type);

/* The number of the TensorProto field that holds elements of this type, where the raw bytes do not. */
int lt_onnx_element_field(lt_dtype dtype);

/* Describes the tensor, but gives it no name. Narrow integers are described as the vector of the bytes that they are
 * packed in. False if lowtide lacks the type. */
bool lt_onnx_stored(const lt_onnx_tensor *tensor, lt_stored *stored);

#endif
