#include "formats/open.h"

#include "formats/onnx/onnx.h"

static lt_status check_tensor(const lt_model_tensor *tensor, size_t index, lt_error *error) {
    if (!tensor->name)
        return lt_fail(error, LT_ERROR_USAGE, "tensor %zu of the model's source has no name", index);
    if ((unsigned)tensor->role > LT_TENSOR_CONSTANT)
        return lt_fail(error, LT_ERROR_USAGE, "tensor '%.200s': %d is no role", tensor->name, (int)tensor->role);
    if (!tensor->data && tensor->bytes > 0)
        return lt_fail(error, LT_ERROR_USAGE, "tensor '%.200s' has a size, but its data is NULL", tensor->name);
    return LT_OK;
}

static lt_status check_source(const lt_model_source *source, lt_error *error) {
    if (!source->path == !source->data)
        return lt_fail(error, LT_ERROR_USAGE, "a model needs either a path or data");
    if (source->bytes > PTRDIFF_MAX / 2)
        return lt_fail(error, LT_ERROR_USAGE, "a model cannot have %zu bytes", source->bytes);
    if (source->tensor_count > (source->tensors ? INT32_MAX : 0))
        return lt_fail(error, LT_ERROR_USAGE, "the model's source does not hold %zu tensors", source->tensor_count);
    for (size_t i = 0; i < source->tensor_count; i++)
        LT_TRY(check_tensor(&source->tensors[i], i, error));
    return LT_OK;
}

lt_status lt_model_open(lt_heap *heap, const lt_model_source *source, lt_model **model, lt_error *error) {
    *model = NULL;
    LT_TRY(check_source(source, error));
    return lt_onnx_open(heap, source, model, error);
}
