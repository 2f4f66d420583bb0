/* Lowers a model for training: parameters become slots, and layers in training mode take effect. */
#include "formats/onnx/batches.h"
#include "formats/onnx/driver.h"
#include "ops/compose.h"
#include "ops/elementwise/random.h"
#include "ops/reduce/reduce.h"

/* ---- Parameters ---- */

static lt_node *mark_parameter(lt_lowering *lowering, lt_node *node, int parameter) {
    lt_fact *fact = node ? lt_fact_of(lowering, node) : NULL;
    if (fact)
        fact->parameter = parameter + 1;
    return node;
}

/* The parameter that `node` is a value of, or -1. */
static int parameter_at(const lt_lowering *lowering, const lt_node *node) {
    return node->id < lowering->fact_capacity ? lowering->facts[node->id].parameter - 1 : -1;
}

static bool has_slot(const lt_training_request *request, int item) {
    return item < request->parameters->count && request->ports[item].slot != LT_NO_SLOT;
}

static lt_node *leaf_of(lt_lowering *lowering, int parameter) {
    const lt_training_request *request = lowering->training->request;
    lt_node **leaf = &lowering->training->forward->leaves[parameter];
    if (*leaf)
        return *leaf;
    const lt_shape *shape = &request->parameters->items[parameter].tensor.shape;
    lt_port port = request->ports[parameter];
    port.weight = true;
    lowering->weight_bytes += lt_shape_elements(shape) * (int64_t)sizeof(float);
    return *leaf = mark_parameter(lowering, lt_graph_input(&lowering->whole, LT_F32, shape, port), parameter);
}

static int item_of(const lt_lowering *lowering, int value) {
    return lowering->training->request->parameters->item_of[value - lowering->model->graph.first_value];
}

lt_node *lt_lower_parameter(lt_lowering *lowering, int value) {
    int item = lowering->training ? item_of(lowering, value) : -1;
    if (item < 0)
        return NULL;
    const lt_training_request *request = lowering->training->request;
    const lt_stored *tensor = &request->parameters->items[item].tensor;
    return has_slot(request, item) ? lt_cast(&lowering->whole, leaf_of(lowering, item), tensor->dtype)
                                   : lt_lower_stored(lowering, tensor);
}

/* An Identity that names a parameter is not lowered: its output is a leaf. */
static void untie(lt_lowering *lowering) {
    lt_frame *frame = lowering->main;
    const lt_onnx_graph *graph = frame->graph;
    for (int n = 0; n < graph->order_count; n++) {
        int value = graph->nodes[graph->order[n]].first_output;
        if (item_of(lowering, value) >= 0)
            frame->progress[n].done = frame->values[value - graph->first_value].known = true;
    }
}

/* ---- For operators ---- */

bool lt_trains(const lt_operation *op) {
    return ((const lt_attempt *)op)->lowering->training != NULL;
}

bool lt_evaluates(const lt_operation *op) {
    return ((const lt_attempt *)op)->lowering->eval;
}

lt_node *lt_draw(lt_operation *op, const lt_shape *shape) {
    lt_lowering *lowering = lt_attempt_of(op)->lowering;
    if (!lowering->seed)
        lowering->seed = lt_graph_input(op->graph, LT_I64, &(lt_shape){0}, lowering->seed_port);
    return lt_random(op->graph, lowering->seed, lowering->draws++, shape);
}

/* The statistic with a slot that `running` is, or is a cast or a repetition of; or -1. */
static int statistic_behind(const lt_lowering *lowering, const lt_node *running) {
    const lt_node *node = running;
    while (parameter_at(lowering, node) < 0 && node->constant && node->input_count > 0)
        node = node->inputs[0];
    int parameter = parameter_at(lowering, node);
    if (parameter < 0 || !lowering->training->request->parameters->items[parameter].moves)
        return -1;
    int64_t elements = lt_shape_elements(&node->shape);
    return elements > 0 && lt_shape_elements(&running->shape) % elements == 0 ? parameter : -1;
}

static lt_node *blended(lt_graph *graph, lt_node *running, lt_node *observed, lt_blend blend) {
    running = lt_widened(graph, running);
    return lt_binary(graph, LT_FN_ADD, lt_affine(graph, running, blend.running, 0),
                     lt_affine(graph, lt_cast_like(graph, observed, running), blend.observed, 0));
}

/* An InstanceNorm that keeps statistics is exported as a BatchNorm with a copy of them for each sample. */
static lt_node *mean_of_copies(lt_graph *graph, lt_node *observed, const lt_shape *shape) {
    int64_t elements = lt_shape_elements(shape), copies = lt_shape_elements(&observed->shape) / elements;
    if (copies > 1)
        observed = lt_reduce(graph, LT_REDUCE_MEAN, lt_reshape(graph, observed, &(lt_shape){2, {copies, elements}}), 1);
    return lt_reshape(graph, observed, shape);
}

lt_node *lt_move_statistic(lt_operation *op, lt_node *running, lt_node *observed, lt_blend blend) {
    lt_lowering *lowering = lt_attempt_of(op)->lowering;
    lt_graph *graph = op->graph;
    int parameter = statistic_behind(lowering, running);
    if (parameter < 0)
        return lt_cast_like(graph, blended(graph, running, observed, blend), running);
    lt_node **moved = &lowering->training->forward->moved[parameter];
    lt_node *before = *moved ? *moved : leaf_of(lowering, parameter);
    *moved = blended(graph, before, mean_of_copies(graph, observed, &before->shape), blend);
    lt_node *result =
        lt_shape_equal(&before->shape, &running->shape) ? *moved : blended(graph, running, observed, blend);
    return mark_parameter(lowering, lt_cast_like(graph, result, running), parameter);
}

void lt_refuse_question(lt_operation *op, const lt_node *asked) {
    const lt_lowering *lowering = lt_attempt_of(op)->lowering;
    while (asked->constant && asked->varies && asked->input_count > 0) {
        lt_node *const *input = asked->inputs;
        while (!(*input)->varies)
            input++;
        asked = *input;
    }
    int parameter = asked->constant ? parameter_at(lowering, asked) : -1;
    if (parameter >= 0)
        lt_refuse(op, "a size or an option of it comes from weight '%.200s', which therefore has to be frozen",
                  lowering->training->request->parameters->items[parameter].tensor.name);
    else
        lt_refuse(op, "its sizes, options or branches depend on the data, and such a model cannot be trained");
}

/* ---- The forward pass ---- */

static void lower_forward(lt_lowering *lowering, lt_forward *forward) {
    const lt_model *model = lowering->model;
    const lt_training_request *request = lowering->training->request;
    untie(lowering);
    if (!lt_frame_advance(lowering, lowering->main))
        return;
    for (int i = 0; i < model->graph.output_count; i++)
        forward->outputs[i] = lt_output_tensor(lowering, lt_frame_output(lowering, lowering->main, i), i);
    lt_check_batch_size(lowering);
    lowering->whole.layer = LT_NO_LAYER;
    for (int i = 0; i < request->parameters->count; i++)
        if (has_slot(request, i))
            leaf_of(lowering, i);
    lt_layers_find_peak(lowering);
    forward->seed = lowering->seed;
    forward->layerwise_peak = lowering->layerwise_peak;
}

/* Moves the lists to the whole graph's zone, and then the whole graph to the caller. */
static void hand_over(lt_lowering *lowering, lt_graph *graph, lt_forward *forward) {
    const lt_onnx_graph *model = &lowering->model->graph;
    lt_zone *zone = &lowering->whole.zone;
    size_t parameters = (size_t)lowering->training->request->parameters->count;
    forward->inputs = lt_zone_copy(zone, forward->inputs, (size_t)model->input_count * sizeof(lt_node *));
    forward->outputs = lt_zone_copy(zone, forward->outputs, (size_t)model->output_count * sizeof(lt_node *));
    forward->leaves = lt_zone_copy(zone, forward->leaves, parameters * sizeof(lt_node *));
    forward->moved = lt_zone_copy(zone, forward->moved, parameters * sizeof(lt_node *));
    forward->layer_sizes = lt_zone_copy(zone, lowering->layer_sizes, (size_t)model->node_count * sizeof(lt_layer_size));
    if (!forward->inputs || !forward->outputs || !forward->leaves || !forward->moved || !forward->layer_sizes) {
        lt_out_of_memory(&lowering->whole.error);
        return;
    }
    lt_graph_release(graph);
    *graph = lowering->whole;
    lt_graph_init(&lowering->whole, zone->heap);
}

lt_status lt_lower_for_training(const lt_model *model, const lt_training_request *request, lt_graph *graph,
                                lt_forward *forward, lt_error *error) {
    lt_zone *zone = &graph->zone;
    *forward = (lt_forward){.inputs = LT_NEW(zone, lt_node *, model->graph.input_count),
                            .outputs = LT_NEW(zone, lt_node *, model->graph.output_count),
                            .leaves = LT_NEW(zone, lt_node *, request->parameters->count),
                            .moved = LT_NEW(zone, lt_node *, request->parameters->count)};
    if (!forward->inputs || !forward->outputs || !forward->leaves || !forward->moved)
        return lt_out_of_memory(error);
    lt_training training = {request, forward};
    lt_lowering *lowering;
    LT_TRY(lt_lowering_open(model, request->inputs, &training, zone->heap, &lowering, error));
    lowering->eval = request->eval;
    lower_forward(lowering, forward);
    if (lt_lowering_ok(lowering))
        hand_over(lowering, graph, forward);
    lt_status status = lt_lowering_outcome(lowering, error);
    lt_lowering_end(lowering);
    return status;
}
