#include "train/step_graph.h"

#include "ops/compose.h"
#include "passes/autodiff.h"
#include "session/failure.h"
#include "train/loss.h"

/* ---- The description ---- */

static lt_step_slots number_slots(int inputs, int outputs, int weights) {
    lt_step_slots slot = {.seed = inputs + outputs};
    slot.loss = slot.seed + 1;
    slot.loss_scale = slot.loss + 1;
    slot.targets = slot.loss_scale + 1;
    slot.target_counts = slot.targets + outputs;
    slot.input_gradients = slot.target_counts + outputs;
    slot.weights = slot.input_gradients + inputs;
    slot.weight_results = slot.weights + weights;
    slot.count = slot.weight_results + weights;
    return slot;
}

lt_status lt_step_spec_init(lt_step_spec *spec, lt_session *session, const lt_parameters *parameters, lt_error *error) {
    *spec = (lt_step_spec){.session = session,
                           .parameters = parameters,
                           .slot = number_slots(session->input_count, session->output_count, parameters->count)};
    spec->inputs = LT_NEW(&session->zone, lt_step_input, session->input_count);
    spec->outputs = LT_NEW(&session->zone, lt_step_output, session->output_count);
    spec->weights = LT_NEW(&session->zone, lt_step_weight, parameters->count);
    return spec->inputs && spec->outputs && spec->weights ? LT_OK : lt_out_of_memory(error);
}

bool lt_is_frozen_in_model(const lt_parameter *parameter) {
    return parameter->role == LT_ROLE_STATISTIC ? !parameter->moves : parameter->role == LT_ROLE_BUFFER;
}

static void append_byte(lt_key_builder *key, int value) {
    lt_key_append(key, &(char){(char)value}, 1);
}

void lt_key_append_step(lt_key_builder *key, const lt_step_spec *spec) {
    append_byte(key, (int)spec->kind);
    append_byte(key, (int)spec->holding);
    for (const lt_step_input *input = spec->inputs; input < spec->inputs + spec->session->input_count; input++)
        append_byte(key, input->gets_gradient ? 1 + (int)input->gradient_dtype : 0);
    for (const lt_step_output *output = spec->outputs; output < spec->outputs + spec->session->output_count; output++) {
        char kind[] = {output->wanted, (char)output->loss, spec->kind == LT_STEP_SPLIT && output->unused,
                       (char)output->gradient_dtype};
        lt_key_append(key, kind, sizeof kind);
        lt_key_append_given(key, &output->target);
    }
    for (const lt_step_weight *weight = spec->weights; weight < spec->weights + spec->parameters->count; weight++)
        append_byte(key, weight->has_slot | weight->in_memory << 1 | weight->frozen << 2 | weight->on_device << 3);
}

/* ---- Forward ---- */

typedef struct builder {
    lt_step_spec *spec;
    const lt_session *session;
    lt_graph *graph;
    lt_forward forward;
    int inputs, outputs, weights; /* The number of each. */
    lt_seed *seeds;               /* The gradients that flow into the outputs, from which autodiff starts. */
    int seed_count;
    lt_node *loss_scale; /* NULL if this graph does not scale the loss. */
} builder;

static lt_port memory_port(int slot) {
    return (lt_port){.slot = slot, .in_memory = true};
}

static lt_port weight_port(const lt_step_spec *spec, int index) {
    if (!spec->weights[index].has_slot)
        return (lt_port){.slot = LT_NO_SLOT};
    return (lt_port){.slot = spec->slot.weights + index,
                     .in_memory = spec->weights[index].in_memory,
                     .on_device = spec->weights[index].on_device,
                     .weight = true};
}

static lt_status lower_forward(builder *b, lt_error *error) {
    lt_port *ports = LT_NEW(&b->graph->zone, lt_port, b->weights);
    if (!ports) {
        lt_out_of_memory(error);
        return LT_ERROR_SYSTEM;
    }
    for (int i = 0; i < b->weights; i++)
        ports[i] = weight_port(b->spec, i);
    lt_training_request request = {.inputs = b->session->given,
                                   .parameters = b->spec->parameters,
                                   .ports = ports,
                                   .eval = b->session->options.eval,
                                   .seed = memory_port(b->spec->slot.seed)};
    return lt_lower_for_training(b->session->model, &request, b->graph, &b->forward, error);
}

/* Outputs are copied out, never used in place: the backward pass must not read what the caller may have changed. */
static lt_status add_forward_outputs(builder *b, lt_phase *phase, lt_error *error) {
    const lt_step_spec *spec = b->spec;
    lt_phase_result *results = LT_NEW(&b->graph->zone, lt_phase_result, b->outputs);
    if (!results)
        return lt_out_of_memory(error);
    phase->results = results;
    for (int i = 0; i < b->outputs; i++) {
        lt_node *node = b->forward.outputs[i];
        if (!spec->outputs[i].wanted)
            continue;
        lt_graph_output(b->graph, node, (lt_port){.slot = b->inputs + i});
        results[phase->result_count++] = (lt_phase_result){b->inputs + i, node->dtype, node->shape, false};
    }
    for (int i = 0; i < b->weights; i++)
        if (b->forward.moved[i] && !spec->weights[i].frozen)
            lt_graph_output(b->graph, b->forward.moved[i], memory_port(spec->slot.weight_results + i));
    return LT_OK;
}

/* ---- The gradients that flow into the outputs ---- */

/* Choosing a scale takes a backend that reports overflow. On any other, it is for the caller to scale the loss. */
static void add_loss_scale(builder *b) {
    lt_precision precision = b->session->options.precision;
    bool has_f16 = precision == LT_PRECISION_FP16;
    for (int id = 0; id < b->graph->node_count && precision == LT_PRECISION_OF_MODEL; id++)
        has_f16 |= b->graph->nodes[id]->precision == LT_F16;
    if (!has_f16 || !b->session->machine.backend->reports_overflow)
        return;
    b->spec->loss_is_scaled = true;
    b->loss_scale = lt_graph_input(b->graph, LT_F32, &(lt_shape){0}, memory_port(b->spec->slot.loss_scale));
}

/* The nodes that compute the gradient of a 16-bit output are marked as part of a 16-bit layer, so that the passes widen
 * them to float32 like the rest of that layer. add_seed ends the marking. */
static void use_precision_of(const builder *b, const lt_node *output) {
    b->graph->precision = lt_dtype_is_half(output->dtype) ? output->dtype : LT_F32;
}

static void add_seed(builder *b, lt_node *output, lt_node *gradient) {
    if (b->loss_scale && gradient)
        gradient = lt_binary(b->graph, LT_FN_MUL, gradient, lt_cast_like(b->graph, b->loss_scale, gradient));
    b->seeds[b->seed_count++] = (lt_seed){output, gradient};
    b->graph->precision = LT_F32;
}

/* Returns NULL for a loss that takes no target. */
static lt_node *add_target(builder *b, int index) {
    const lt_step_output *output = &b->spec->outputs[index];
    lt_given given = output->target;
    if (!lt_loss_takes_target(output->loss))
        return NULL;
    if (given.shape.rank < 0)
        lt_usual_target(output->loss, b->forward.outputs[index], &given.dtype, &given.shape);
    lt_node *target = lt_given_leaf(b->graph, &given, b->spec->slot.targets + index);
    if (given.dtype == LT_BOOL) /* Any byte but 0 is true, and Pillow's masks use 255. This makes them all 1. */
        target = lt_binary(b->graph, LT_FN_OR, target, target);
    return lt_in_given_order(b->graph, &given, target);
}

static lt_status add_losses(builder *b, lt_error *error) {
    const lt_step_spec *spec = b->spec;
    lt_node *sum = NULL;
    for (int i = 0; i < b->outputs; i++) {
        const lt_step_output *output = &spec->outputs[i];
        if (output->loss == LT_LOSS_NONE)
            continue;
        use_precision_of(b, b->forward.outputs[i]);
        lt_loss_nodes loss = lt_build_loss(b->graph, output->loss, b->forward.outputs[i], add_target(b, i));
        if (lt_graph_status(b->graph, error) != LT_OK)
            return lt_error_context(error, "%s: the %s loss of output '%s'", lt_origin_of(b->session, &output->target),
                                    lt_loss_text(output->loss), lt_session_output(b->session, i)->name);
        if (loss.target_count)
            lt_graph_output(b->graph, loss.target_count, memory_port(spec->slot.target_counts + i));
        sum = sum ? lt_binary(b->graph, LT_FN_ADD, sum, loss.value) : loss.value;
        add_seed(b, b->forward.outputs[i], loss.gradient);
    }
    if (b->seed_count == 0)
        return lt_fail(error, LT_ERROR_USAGE, "no output has a loss");
    lt_graph_output(b->graph, sum, memory_port(spec->slot.loss));
    return LT_OK;
}

/* An unused output is left out, and not given a gradient of zeros. Zeros would cost time, and would turn an infinite
 * derivative into NaN. */
static void add_given_gradients(builder *b) {
    const lt_step_spec *spec = b->spec;
    for (int i = 0; i < b->outputs; i++) {
        lt_node *output = b->forward.outputs[i];
        if (!lt_dtype_is_float(output->dtype) || spec->outputs[i].unused)
            continue;
        lt_node *given = lt_graph_input(b->graph, spec->outputs[i].gradient_dtype, &output->shape,
                                        (lt_port){.slot = spec->slot.targets + i});
        use_precision_of(b, output);
        add_seed(b, output, lt_cast(b->graph, given, output->dtype));
    }
}

/* ---- The gradients of weights and inputs ---- */

static void add_weight_gradient(const builder *b, int index, lt_node *gradient) {
    lt_step_spec *spec = b->spec;
    int after = lt_step_holds_gradients(spec) ? LT_NO_SLOT : spec->slot.weights + index;
    while (gradient && gradient->op == &lt_op_reshape) /* The optimiser needs only the order of the elements. */
        gradient = gradient->inputs[0];
    if (!gradient)
        return;
    spec->weights[index].reached = true;
    lt_graph_output(b->graph, gradient,
                    (lt_port){.slot = spec->slot.weight_results + index, .handed = true, .after = after});
}

static void add_input_gradient(const builder *b, int index, lt_node *gradient) {
    const lt_given *given = &b->session->given[index];
    lt_dtype dtype = b->spec->inputs[index].gradient_dtype;
    lt_node *values = gradient ? lt_in_given_order(b->graph, given, lt_cast(b->graph, gradient, dtype))
                               : lt_filled(b->graph, dtype, &given->shape, 0);
    if (b->loss_scale)
        values = lt_binary(b->graph, LT_FN_DIV, values, lt_cast(b->graph, b->loss_scale, dtype));
    lt_graph_output(b->graph, values, memory_port(b->spec->slot.input_gradients + index));
}

/* `index` counts the weights, and then the inputs. Returns NULL for a tensor that gets no gradient. */
static lt_node *wanted_leaf(const builder *b, int index) {
    const lt_step_spec *spec = b->spec;
    if (index >= b->weights)
        return spec->inputs[index - b->weights].gets_gradient ? b->forward.inputs[index - b->weights] : NULL;
    bool trains = !spec->weights[index].frozen && spec->parameters->items[index].role != LT_ROLE_STATISTIC;
    return trains ? b->forward.leaves[index] : NULL;
}

static lt_status add_gradients(builder *b, lt_error *error) {
    int count = 0, total = b->weights + b->inputs;
    lt_node **wanted = LT_NEW(&b->graph->zone, lt_node *, total),
            **gradients = LT_NEW(&b->graph->zone, lt_node *, total);
    int *indices = LT_NEW(&b->graph->zone, int, total);
    if (!wanted || !gradients || !indices)
        return lt_out_of_memory(error);
    for (int index = 0; index < total; index++)
        if ((wanted[count] = wanted_leaf(b, index)))
            indices[count++] = index;
    LT_TRY(lt_graph_status(b->graph, error));
    if (lt_differentiate(b->graph, b->seeds, b->seed_count, b->loss_scale, wanted, count, gradients, error) != LT_OK)
        return lt_name_failed_layer(b->session, b->graph->layer, error);

    int outputs_before = b->graph->output_count;
    b->graph->backward = true;
    b->graph->layer = LT_NO_LAYER;
    for (int i = count - 1; i >= 0; i--) /* The last weights' gradients are the first to be complete. */
        if (indices[i] < b->weights)
            add_weight_gradient(b, indices[i], gradients[i]);
    for (int i = 0; i < count; i++)
        if (indices[i] >= b->weights)
            add_input_gradient(b, indices[i] - b->weights, gradients[i]);
    LT_TRY(lt_graph_status(b->graph, error));
    if (b->spec->kind == LT_STEP_WITH_LOSS && b->graph->output_count == outputs_before)
        return lt_fail(error, LT_ERROR_DATA, "%s: there is nothing to train: %s", lt_session_model_path(b->session),
                       count ? "the loss depends on no weight that is trained" : "it has no weight that is not frozen");
    return LT_OK;
}

static lt_status add_backward(builder *b, lt_error *error) {
    b->seeds = LT_NEW(&b->graph->zone, lt_seed, b->outputs);
    if (!b->seeds)
        return lt_out_of_memory(error);
    b->graph->backward = true;
    b->graph->layer = LT_NO_LAYER;
    add_loss_scale(b);
    if (b->spec->kind == LT_STEP_SPLIT)
        add_given_gradients(b);
    else
        LT_TRY(add_losses(b, error));
    return add_gradients(b, error);
}

lt_status lt_build_step(lt_step_spec *spec, lt_graph *graph, lt_phase *phase, lt_model_sizes *sizes, lt_error *error) {
    builder b = {.spec = spec,
                 .session = spec->session,
                 .graph = graph,
                 .inputs = spec->session->input_count,
                 .outputs = spec->session->output_count,
                 .weights = spec->parameters->count};
    *phase = (lt_phase){.graph = graph, .last = true};
    LT_TRY(lower_forward(&b, error));
    *sizes = (lt_model_sizes){b.forward.layer_sizes, b.forward.layerwise_peak};
    LT_TRY(add_forward_outputs(&b, phase, error));
    if (spec->kind != LT_STEP_FORWARD_ONLY)
        LT_TRY(add_backward(&b, error));
    return lt_graph_status(graph, error);
}
