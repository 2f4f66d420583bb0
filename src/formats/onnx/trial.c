#include "formats/onnx/trial.h"

lt_status lt_trial_start(lt_trial *trial, const lt_model *model, const lt_shape *shapes, lt_heap *heap,
                         lt_error *error) {
    int count = model->graph.input_count;
    *trial = (lt_trial){.model = *model, .zone = {.heap = heap}};
    trial->model.processing = NULL;
    trial->model.inputs = LT_NEW(&trial->zone, lt_declared, count);
    lt_given *given = LT_NEW(&trial->zone, lt_given, count);
    if (!trial->model.inputs || !given)
        return lt_out_of_memory(error);
    for (int i = 0; i < count; i++) {
        trial->model.inputs[i] = (lt_declared){model->inputs[i].name, model->inputs[i].dtype, shapes[i], {0}};
        given[i] = (lt_given){.dtype = model->inputs[i].dtype, .shape = shapes[i]};
    }

    lt_error failure = {0};
    if (lt_lowering_start(&trial->model, given, false, heap, &trial->lowering, &failure) == LT_OK) {
        lt_lowering *lowering = trial->lowering;
        while (!lt_frame_advance(lowering, lowering->main) && lt_lowering_ok(lowering) && lowering->question_count > 0)
            lt_close_questions(lowering);
        failure = lowering->whole.error;
    }
    return failure.status == LT_ERROR_SYSTEM ? lt_fail(error, LT_ERROR_SYSTEM, "%s", failure.message) : LT_OK;
}

void lt_trial_end(lt_trial *trial) {
    lt_lowering_end(trial->lowering);
    lt_zone_release(&trial->zone);
}

const lt_node *lt_trial_tensor(const lt_trial *trial, int slot) {
    const lt_onnx_graph *graph = &trial->model.graph;
    if (!trial->lowering)
        return NULL;
    int value = slot < graph->input_count ? slot : graph->outputs[slot - graph->input_count] - graph->first_value;
    return trial->lowering->main->values[value].tensor;
}
