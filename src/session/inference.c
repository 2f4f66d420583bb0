/* Finds the shapes and types of a model's outputs without planning it. */
#include "formats/inference.h"

lt_status lt_infer_outputs(const char *model_path, lt_dtype *dtypes, lt_shape *shapes, int count, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (!model_path || !dtypes || !shapes)
        return lt_fail(error, LT_ERROR_USAGE, "lt_infer_outputs needs a path and places for the types and shapes");
    lt_heap heap = {0};
    lt_model *model;
    LT_TRY(lt_onnx_open(&heap, model_path, &model, error));
    int outputs;
    lt_model_outputs(model, &outputs);
    lt_status status = count == outputs ? lt_model_infer_outputs(model, &heap, dtypes, shapes, error)
                                        : lt_fail(error, LT_ERROR_USAGE, "%.400s: the model has %d outputs, not %d",
                                                  model_path, outputs, count);
    lt_model_close(model);
    return status;
}
