#include "formats/onnx/onnx.h"

#include <stdio.h>
#include <string.h>

#include "formats/onnx/lowering/axis_evidence.h"
#include "formats/onnx/lowering/main_graph.h"
#include "formats/onnx/operators/nchwc_block.h"
#include "formats/onnx/reading/metadata.h"
#include "formats/onnx/reading/read_model.h"
#include "formats/onnx/training/batches.h"
#include "formats/onnx/training/parameters.h"
#include "formats/onnx/training/save.h"

static void close_model(lt_model *base) {
    lt_onnx_model *model = (lt_onnx_model *)base;
    for (int i = 0; i < model->file_count; i++)
        lt_file_close(model->files[i]);
    lt_zone_release(&model->zone);
}

static lt_layer_label layer_at(const lt_model *base, int index) {
    const lt_onnx_node *node = &lt_as_onnx(base)->graph.nodes[index];
    return (lt_layer_label){node->name, node->type};
}

static const lt_file *file_at(const lt_model *base, int index) {
    const lt_onnx_model *model = lt_as_onnx(base);
    return index < model->file_count ? model->files[index] : NULL;
}

static const lt_model_ops onnx_ops = {
    .close = close_model,
    .layer = layer_at,
    .file = file_at,
    .metadata = lt_read_metadata,
    .lower = lt_onnx_lower,
    .output = lt_onnx_output,
    .mark_live = lt_onnx_mark_live,
    .show_axes = lt_onnx_show_axes,
    .parameters = lt_onnx_parameters,
    .check_batch = lt_onnx_check_batch,
    .extension = ".onnx",
    .save = lt_onnx_save,
    .saved_bytes = lt_onnx_saved_bytes,
};

/* A new opset mostly adds types and operators, which are refused by name, so its models are worth running. */
static lt_status warn_of_new_opset(lt_onnx_model *model, lt_error *error) {
    if (model->newest_opset <= LT_ONNX_KNOWN_OPSET)
        return LT_OK;
    char message[512];
    snprintf(message, sizeof message,
             "%.300s: opset %d is newer than lowtide " LT_VERSION " knows; its operators run as opset %d defines them",
             model->base.name, model->newest_opset, LT_ONNX_KNOWN_OPSET);
    model->base.warning = lt_zone_string(&model->zone, message, strlen(message));
    return model->base.warning ? LT_OK : lt_out_of_memory(error);
}

static lt_status fill_in(lt_onnx_model *model, const lt_model_source *source, lt_error *error) {
    LT_TRY(lt_read_onnx_model(model, source, error));
    model->foreign = source->foreign;
    model->foreign_user = source->user;
    model->base.ops = &onnx_ops;
    model->base.name = lt_file_path(model->files[0]);
    model->base.layer_count = model->graph.node_count;
    LT_TRY(lt_find_channel_block(model, error));
    return warn_of_new_opset(model, error);
}

lt_status lt_onnx_open(lt_heap *heap, const lt_model_source *source, lt_model **model, lt_error *error) {
    *model = NULL;
    lt_zone zone = {.heap = heap};
    lt_onnx_model *opened = LT_NEW(&zone, lt_onnx_model, 1);
    if (!opened)
        return lt_out_of_memory(error);
    opened->zone = zone;
    lt_status status = fill_in(opened, source, error);
    if (status == LT_OK)
        *model = &opened->base;
    else
        close_model(&opened->base);
    return status;
}
