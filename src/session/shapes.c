/* lt_infer_outputs: finds the shapes and types of a model's outputs without planning it. */
#include "passes/lowering/shapes.h"
#include "base/options.h"
#include "formats/open.h"

lt_status lt_infer_outputs(const lt_model_source *source, lt_dtype *dtypes, lt_shape *shapes, int count,
                           lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (!source || !dtypes || !shapes)
        return lt_fail(error, LT_ERROR_USAGE, "lt_infer_outputs needs a model and places for the types and shapes");
    lt_heap heap = {0};
    lt_model *model;
    lt_model_source whole;
    LT_TRY(lt_copy_options(&whole, sizeof whole, source, error));
    LT_TRY(lt_model_open(&heap, &whole, &model, error));
    int outputs = model->output_count;
    lt_status status = count == outputs ? lt_model_infer_outputs(model, &heap, dtypes, shapes, error)
                                        : lt_fail(error, LT_ERROR_USAGE, "%.400s: the model has %d outputs, not %d",
                                                  model->name, outputs, count);
    lt_model_close(model);
    return status;
}
