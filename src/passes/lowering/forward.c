#include "passes/lowering/forward.h"

#include "passes/attention/chain.h"
#include "passes/attention/recognise.h"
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

/* Calls `visit` on each of the places in which `forward` names a node. */
static void for_each_root(const lt_lowering *lowering, lt_forward *forward, void (*visit)(lt_graph *, lt_node **),
                          lt_graph *graph) {
    int parameters = lowering->training->parameters->count;
    lt_node **lists[] = {forward->inputs, forward->outputs, forward->leaves, forward->moved, &forward->seed};
    const int counts[] = {lowering->model->input_count, lowering->model->output_count, parameters, parameters, 1};
    for (int list = 0; list < LT_COUNT(lists); list++)
        for (int i = 0; i < counts[list]; i++)
            if (lists[list][i])
                visit(graph, &lists[list][i]);
}

static void push_output(lt_graph *graph, lt_node **root) {
    lt_graph_output(graph, *root, (lt_port){.slot = LT_NO_SLOT});
}

static void take_output(lt_graph *graph, lt_node **root) {
    *root = graph->outputs[graph->output_count++].node;
}

/* Replaces the lowering's graph by one with attention primitives. The roots are outputs for as long as the pass runs,
 * so that it keeps them and tells their replacements. */
static void fuse_attention(lt_lowering *lowering, lt_forward *forward) {
    lt_graph *graph = &lowering->graph, fused;
    int outputs = graph->output_count;
    for_each_root(lowering, forward, push_output, graph);
    if (!lt_lowering_ok(lowering))
        return;
    lt_graph_init(&fused, graph->zone.heap);
    lt_rewrite rewrite;
    if (lt_rewrite_begin(&rewrite, graph, &fused))
        lt_recognise_trained_attention(&rewrite);
    if (lt_rewrite_end(&rewrite, &graph->error) != LT_OK) {
        lt_graph_release(&fused);
        return;
    }
    fused.output_count = outputs;
    for_each_root(lowering, forward, take_output, &fused);
    fused.output_count = outputs;
    lt_graph_release(graph);
    *graph = fused;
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
    if (lt_lowering_ok(lowering) && lt_may_have_attention(&lowering->graph))
        fuse_attention(lowering, lowering->forward);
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
