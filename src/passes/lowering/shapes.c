#include "passes/lowering/shapes.h"

#include "passes/lowering/inputs.h"

static lt_status give_declared_inputs(const lt_model *model, lt_given *given, lt_error *error) {
    for (int i = 0; i < model->input_count; i++) {
        const lt_declared *input = &model->inputs[i];
        if (input->shape.rank < 0 || !lt_shape_valid(&input->shape))
            return lt_fail(error, LT_ERROR_DATA, "%.400s: input '%.200s' has no fixed shape", model->name, input->name);
        given[i] = (lt_given){.dtype = input->dtype, .shape = input->shape};
    }
    return LT_OK;
}

static void describe_outputs(lt_lowering *lowering, lt_dtype *dtypes, lt_shape *shapes) {
    lowering->model->ops->lower(lowering);
    for (int i = 0; i < lowering->model->output_count && lt_lowering_ok(lowering); i++) {
        const lt_node *tensor = lowering->model->ops->output(lowering, i).tensor;
        if (!tensor) {
            lt_graph_fail(&lowering->graph, LT_ERROR_DATA, "output '%.200s' is no tensor of a fixed shape",
                          lowering->model->outputs[i].name);
            return;
        }
        dtypes[i] = tensor->dtype;
        shapes[i] = tensor->shape;
    }
}

lt_status lt_model_infer_outputs(const lt_model *model, lt_heap *heap, lt_dtype *dtypes, lt_shape *shapes,
                                 lt_error *error) {
    lt_zone zone = {.heap = heap};
    lt_lowering *lowering = NULL;
    lt_given *given = LT_NEW(&zone, lt_given, model->input_count);
    lt_status status = given ? give_declared_inputs(model, given, error) : lt_out_of_memory(error);
    if (status == LT_OK)
        status = lt_start_shape_lowering(model, given, false, heap, &lowering, error);
    if (lowering) {
        describe_outputs(lowering, dtypes, shapes);
        status = lt_lowering_outcome(lowering, error);
    }
    lt_lowering_free(lowering);
    lt_zone_release(&zone);
    return status;
}
