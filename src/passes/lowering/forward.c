#include "passes/lowering/forward.h"

#include "passes/lowering/inputs.h"
#include "passes/lowering/outputs.h"
#include "passes/lowering/parameters.h"

static void lower_forward(lt_processor *processor, lt_forward *forward) {
    lt_lowering *lowering = processor->lowering;
    const lt_model *model = lowering->model;
    if (!model->ops->lower(lowering))
        return;
    for (int i = 0; i < model->output_count; i++)
        forward->outputs[i] = lt_finish_output(processor, model->ops->output(lowering, i), i);
    if (model->ops->check_batch && lt_lowering_ok(lowering))
        model->ops->check_batch(lowering);
    lowering->graph.layer = LT_NO_LAYER;
    lt_add_parameter_leaves(lowering);
    forward->seed = lowering->seed;
    forward->layerwise_peak = lt_layerwise_peak(lowering);
}

/* Moves the lists into the zone of the lowering's graph, and then that graph into the caller's. */
static void hand_over(lt_lowering *lowering, lt_graph *graph, lt_forward *forward) {
    const lt_model *model = lowering->model;
    lt_zone *zone = &lowering->graph.zone;
    size_t parameters = (size_t)lowering->training->parameters->count;
    forward->inputs = lt_zone_copy(zone, forward->inputs, (size_t)model->input_count * sizeof(lt_node *));
    forward->outputs = lt_zone_copy(zone, forward->outputs, (size_t)model->output_count * sizeof(lt_node *));
    forward->leaves = lt_zone_copy(zone, forward->leaves, parameters * sizeof(lt_node *));
    forward->moved = lt_zone_copy(zone, forward->moved, parameters * sizeof(lt_node *));
    forward->layer_sizes =
        lt_zone_copy(zone, lowering->layer_sizes, (size_t)model->layer_count * sizeof(lt_layer_size));
    if (!forward->inputs || !forward->outputs || !forward->leaves || !forward->moved || !forward->layer_sizes) {
        lt_out_of_memory(&lowering->graph.error);
        return;
    }
    lt_graph_release(graph);
    *graph = lowering->graph;
    lt_graph_init(&lowering->graph, zone->heap);
}

static lt_status lower_into(lt_lowering *lowering, lt_graph *graph, lt_error *error) {
    lt_processor processor = {.lowering = lowering, .processing = &(lt_processing){.model = lowering->model}};
    LT_TRY(lt_fit_inputs(&processor, lowering->training->inputs, error));
    lower_forward(&processor, lowering->forward);
    if (lt_lowering_ok(lowering))
        hand_over(lowering, graph, lowering->forward);
    return lt_lowering_outcome(lowering, error);
}

lt_status lt_lower_for_training(const lt_model *model, const lt_training_request *request, lt_graph *graph,
                                lt_forward *forward, lt_error *error) {
    lt_zone *zone = &graph->zone;
    *forward = (lt_forward){.inputs = LT_NEW(zone, lt_node *, model->input_count),
                            .outputs = LT_NEW(zone, lt_node *, model->output_count),
                            .leaves = LT_NEW(zone, lt_node *, request->parameters->count),
                            .moved = LT_NEW(zone, lt_node *, request->parameters->count)};
    bool allocated = forward->inputs && forward->outputs && forward->leaves && forward->moved;
    lt_lowering *lowering = allocated ? lt_lowering_new(model, zone->heap) : NULL;
    if (!lowering)
        return lt_out_of_memory(error);
    lowering->training = request;
    lowering->forward = forward;
    lowering->seed_port = request->seed;
    lowering->eval = request->eval;
    lt_status status = lower_into(lowering, graph, error);
    lt_lowering_free(lowering);
    return status;
}
