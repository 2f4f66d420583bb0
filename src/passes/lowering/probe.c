#include "passes/lowering/probe.h"

#include "passes/lowering/readback.h"

lt_status lt_probe_model(const lt_model *model, const lt_shape *shapes, lt_heap *heap, lt_lowering **probe,
                         lt_error *error) {
    *probe = NULL;
    for (int i = 0; i < model->input_count; i++)
        if (!lt_shape_valid(&shapes[i]))
            return LT_OK;
    lt_lowering *lowering = *probe = lt_lowering_new(model, heap);
    if (!lowering)
        return lt_out_of_memory(error);
    lowering->shapes_only = true;
    for (int i = 0; i < model->input_count; i++)
        lowering->inputs[i] =
            lt_graph_input(&lowering->graph, model->inputs[i].dtype, &shapes[i], (lt_port){.slot = i});
    while (lt_lowering_ok(lowering) && !model->ops->lower(lowering) && lowering->readback_count > 0)
        lt_close_readbacks(lowering);
    return lowering->graph.error.status == LT_ERROR_SYSTEM ? lt_graph_status(&lowering->graph, error) : LT_OK;
}

const lt_node *lt_probed_tensor(lt_lowering *probe, int slot) {
    if (!probe)
        return NULL;
    const lt_model *model = probe->model;
    return slot < model->input_count ? probe->inputs[slot]
                                     : model->ops->output(probe, slot - model->input_count).tensor;
}
