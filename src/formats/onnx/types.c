#include "formats/onnx/types.h"

#include "formats/onnx/fields.h"

/* Indexed by TensorProto.DataType. `field` is the one that holds the elements where the raw bytes do not, and is 0 for
 * a type that lowtide lacks. */
static const struct {
    const char *name;
    int field;
    lt_dtype dtype;
} types[] = {
    {.name = "undefined"},
    {"float32", TENSOR_FLOATS, LT_F32},
    {"uint8", TENSOR_INT32S, LT_U8},
    {"int8", TENSOR_INT32S, LT_I8},
    {"uint16", TENSOR_INT32S, LT_U16},
    {"int16", TENSOR_INT32S, LT_I16},
    {"int32", TENSOR_INT32S, LT_I32},
    {"int64", TENSOR_INT64S, LT_I64},
    {.name = "string"},
    {"bool", TENSOR_INT32S, LT_BOOL},
    {"float16", TENSOR_INT32S, LT_F16},
    {"float64", TENSOR_DOUBLES, LT_F64},
    {"uint32", TENSOR_UINT64S, LT_U32},
    {"uint64", TENSOR_UINT64S, LT_U64},
    {.name = "complex64"},
    {.name = "complex128"},
    {"bfloat16", TENSOR_INT32S, LT_BF16},
    {.name = "float8e4m3fn"},
    {.name = "float8e4m3fnuz"},
    {.name = "float8e5m2"},
    {.name = "float8e5m2fnuz"},
    {.name = "uint4"},
    {.name = "int4"},
    {.name = "float4e2m1"},
    {.name = "float8e8m0"},
    {.name = "uint2"},
    {.name = "int2"},
};

bool lt_onnx_dtype(int64_t onnx_type, lt_dtype *dtype) {
    if (onnx_type < 0 || onnx_type >= LT_COUNT(types) || !types[onnx_type].field)
        return false;
    *dtype = types[onnx_type].dtype;
    return true;
}

int lt_onnx_type_of(lt_dtype dtype) {
    int type = LT_COUNT(types) - 1;
    while (type > 0 && (!types[type].field || types[type].dtype != dtype))
        type--;
    return type;
}

const char *lt_onnx_type_name(int64_t onnx_type) {
    return onnx_type >= 0 && onnx_type < LT_COUNT(types) ? types[onnx_type].name : "unknown";
}

int lt_onnx_element_field(lt_dtype dtype) {
    return types[lt_onnx_type_of(dtype)].field;
}

bool lt_onnx_stored(const lt_onnx_tensor *tensor, lt_stored *stored) {
    *stored = (lt_stored){.shape.rank = tensor->rank, .storage.memory = (void *)tensor->memory};
    for (int axis = 0; axis < tensor->rank; axis++)
        stored->shape.dims[axis] = tensor->dims[axis];
    if (!tensor->memory)
        stored->storage = (lt_storage){.file = tensor->file, .offset = tensor->offset};
    int bits = lt_onnx_narrow_bits(tensor->type);
    if (bits)
        stored->shape = (lt_shape){1, {lt_ceil_div(lt_shape_elements(&stored->shape) * bits, 8)}};
    stored->dtype = bits ? LT_U8 : LT_I64;
    return bits || tensor->type == LT_ONNX_STRING || lt_onnx_dtype(tensor->type, &stored->dtype);
}
