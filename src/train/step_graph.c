/* Builds the graph of a training step: the forward pass, the loss, and the gradients. */
#include <string.h>

#include "ops/compose.h"
#include "passes/autodiff.h"
#include "train/loss.h"
#include "train/trainer.h"

typedef struct builder {
    lt_trainer *trainer;
    lt_graph *graph;
    lt_forward forward;
    int inputs, outputs, weights;
    lt_seed *seeds;
    int seed_count;
    lt_node *scale; /* of the loss; NULL without float16 */
} builder;

static bool is_split(const lt_trainer *trainer) {
    return trainer->job == LT_FORWARD_FIRST || trainer->job == LT_BACKWARD;
}

/* A forward pass has all outputs, so that its plan is the backward pass's whatever is bound by then. */
static bool wants_output(const lt_trainer *trainer, int output) {
    const lt_session *session = trainer->session;
    return trainer->job != LT_WHOLE_STEP || session->bindings[session->input_count + output].to != LT_UNBOUND;
}

static lt_port port_of(const lt_trainer *trainer, int index) {
    const lt_weight *weight = &trainer->weights[index];
    if (!lt_weight_has_slot(weight))
        return (lt_port){.slot = LT_NO_SLOT};
    bool in_memory = weight->memory || weight->offset < trainer->state.resident;
    return (lt_port){.slot = trainer->slot.weights + index, .in_memory = in_memory, .weight = true};
}

/* ---- The key ---- */

#define GOAL_KEY_BYTES (8 + LT_MAX_RANK * sizeof(int64_t))

size_t lt_step_key_bytes(const lt_trainer *trainer) {
    const lt_session *session = trainer->session;
    return 2 + (size_t)session->input_count + (size_t)session->output_count * GOAL_KEY_BYTES +
           (size_t)trainer->parameters.count;
}

static char *append(char *at, const void *bytes, size_t length) {
    return (char *)memcpy(at, bytes, length) + length;
}

void lt_make_step_key(lt_trainer *trainer) {
    const lt_session *session = trainer->session;
    char *at = trainer->purpose.key.bytes;
    trainer->purpose.pauses = is_split(trainer);
    *at++ = (char)(is_split(trainer) ? LT_BACKWARD : trainer->job);
    *at++ = (char)lt_lacks_room_for_gradients(trainer);
    for (int i = 0; i < session->input_count; i++)
        *at++ = (char)(trainer->input_gradients[i].data ? 1 + trainer->input_gradients[i].dtype : 0);
    for (int i = 0; i < session->output_count; i++) {
        const lt_given *target = &trainer->goals[i].given;
        char kind[] = {(char)trainer->goals[i].loss,
                       wants_output(trainer, i),
                       (char)trainer->goals[i].gradient.dtype,
                       (char)target->dtype,
                       (char)target->shape.rank,
                       target->column_major,
                       target->in_memory,
                       is_split(trainer) && trainer->goals[i].unused};
        at = append(at, kind, sizeof kind);
        at = append(at, target->shape.dims, (size_t)lt_max(target->shape.rank, 0) * sizeof(int64_t));
    }
    for (int i = 0; i < trainer->parameters.count; i++) {
        lt_port port = port_of(trainer, i);
        *at++ = (char)(port.weight | port.in_memory << 1 | trainer->weights[i].info.frozen << 2);
    }
    trainer->purpose.key.length = (size_t)(at - trainer->purpose.key.bytes);
}

/* ---- Forward ---- */

static lt_status lower_forward(builder *b, lt_error *error) {
    lt_trainer *trainer = b->trainer;
    lt_port *ports = LT_NEW(&b->graph->zone, lt_port, b->weights);
    if (!ports) {
        lt_out_of_memory(error);
        return LT_ERROR_SYSTEM;
    }
    for (int i = 0; i < b->weights; i++)
        ports[i] = port_of(trainer, i);
    lt_training_request request = {.inputs = trainer->session->given,
                                   .parameters = &trainer->parameters,
                                   .ports = ports,
                                   .eval = trainer->session->options.eval,
                                   .seed = {.slot = trainer->slot.seed, .in_memory = true}};
    return lt_lower_for_training(trainer->session->model, &request, b->graph, &b->forward, error);
}

/* Outputs are copied out, never used in place: the backward pass must not read what the caller may have changed. */
static lt_status add_forward_outputs(builder *b, lt_phase *phase, lt_error *error) {
    lt_trainer *trainer = b->trainer;
    lt_phase_result *results = LT_NEW(&b->graph->zone, lt_phase_result, b->outputs);
    if (!results)
        return lt_out_of_memory(error);
    phase->results = results;
    for (int i = 0; i < b->outputs; i++) {
        lt_node *node = b->forward.outputs[i];
        if (!wants_output(trainer, i))
            continue;
        lt_graph_output(b->graph, node, (lt_port){.slot = b->inputs + i});
        results[phase->result_count++] = (lt_phase_result){b->inputs + i, node->dtype, node->shape, false};
    }
    for (int i = 0; i < b->weights; i++)
        if (b->forward.moved[i] && !trainer->weights[i].info.frozen)
            lt_graph_output(b->graph, b->forward.moved[i],
                            (lt_port){.slot = trainer->slot.results + i, .in_memory = true});
    return LT_OK;
}

/* ---- What flows into the outputs ---- */

/* Steps that are replayed elsewhere report no overflow, so there the caller scales the loss. */
static void add_scale(builder *b) {
    const lt_session *session = b->trainer->session;
    bool has_f16 = session->options.precision == LT_PRECISION_FP16;
    for (int id = 0; id < b->graph->node_count && session->options.precision == LT_PRECISION_OF_MODEL; id++)
        has_f16 |= b->graph->nodes[id]->precision == LT_F16;
    if (!has_f16 || !session->machine.backend->reports_overflow)
        return;
    b->trainer->scale.used = true;
    b->scale =
        lt_graph_input(b->graph, LT_F32, &(lt_shape){0}, (lt_port){.slot = b->trainer->slot.scale, .in_memory = true});
}

/* What flows into a 16-bit output belongs to its layer, and so is computed in float32. */
static void enter_output(const builder *b, const lt_node *output) {
    b->graph->precision = lt_dtype_is_half(output->dtype) ? output->dtype : LT_F32;
}

static void add_seed(builder *b, lt_node *output, lt_node *gradient) {
    if (b->scale && gradient)
        gradient = lt_binary(b->graph, LT_FN_MUL, gradient, lt_cast_like(b->graph, b->scale, gradient));
    b->seeds[b->seed_count++] = (lt_seed){output, gradient};
    b->graph->precision = LT_F32;
}

static lt_node *add_target(builder *b, int output) {
    const lt_goal *goal = &b->trainer->goals[output];
    lt_given given = goal->given;
    if (!lt_loss_takes_target(goal->loss))
        return NULL;
    if (given.shape.rank < 0)
        lt_usual_target(goal->loss, b->forward.outputs[output], &given.dtype, &given.shape);
    lt_node *target = lt_given_leaf(b->graph, &given, b->trainer->slot.goals + output);
    if (given.dtype == LT_BOOL) /* any byte but 0 is true, and Pillow's masks have 255 */
        target = lt_binary(b->graph, LT_FN_OR, target, target);
    return lt_in_given_order(b->graph, &given, target);
}

static lt_status add_losses(builder *b, lt_error *error) {
    const lt_trainer *trainer = b->trainer;
    lt_node *sum = NULL;
    for (int i = 0; i < b->outputs; i++) {
        const lt_goal *goal = &trainer->goals[i];
        if (goal->loss == LT_LOSS_NONE)
            continue;
        enter_output(b, b->forward.outputs[i]);
        lt_loss_nodes loss = lt_build_loss(b->graph, goal->loss, b->forward.outputs[i], add_target(b, i));
        if (lt_graph_status(b->graph, error) != LT_OK)
            return lt_error_context(error, "%s: the %s loss of output '%s'",
                                    goal->given.origin ? goal->given.origin : lt_session_model_path(trainer->session),
                                    lt_loss_text(goal->loss), goal->target.declared.name);
        if (loss.terms)
            lt_graph_output(b->graph, loss.terms, (lt_port){.slot = trainer->slot.terms + i, .in_memory = true});
        sum = sum ? lt_binary(b->graph, LT_FN_ADD, sum, loss.value) : loss.value;
        add_seed(b, b->forward.outputs[i], loss.gradient);
    }
    if (b->seed_count == 0)
        return lt_fail(error, LT_ERROR_USAGE, "no output has a loss");
    lt_graph_output(b->graph, sum, (lt_port){.slot = trainer->slot.loss, .in_memory = true});
    return LT_OK;
}

/* An unused output is left out, not given zeros: those would cost time, and make NaN of an infinite slope. */
static void add_given_gradients(builder *b) {
    for (int i = 0; i < b->outputs; i++) {
        lt_node *output = b->forward.outputs[i];
        if (!lt_dtype_is_float(output->dtype) || b->trainer->goals[i].unused)
            continue;
        lt_node *given = lt_graph_input(b->graph, b->trainer->goals[i].gradient.dtype, &output->shape,
                                        (lt_port){.slot = b->trainer->slot.goals + i});
        enter_output(b, output);
        add_seed(b, output, lt_cast(b->graph, given, output->dtype));
    }
}

/* ---- Gradients ---- */

static void add_weight_gradient(const builder *b, int index, lt_node *gradient) {
    const lt_trainer *trainer = b->trainer;
    int after = lt_holds_gradients(trainer) ? LT_NO_SLOT : trainer->slot.weights + index;
    while (gradient && gradient->op == &lt_op_reshape) /* only the order of its elements matters */
        gradient = gradient->inputs[0];
    if (!gradient)
        return;
    trainer->weights[index].reached = true;
    lt_graph_output(b->graph, gradient,
                    (lt_port){.slot = trainer->slot.results + index, .handed = true, .after = after});
}

static void add_input_gradient(const builder *b, int index, lt_node *gradient) {
    const lt_given *given = &b->trainer->session->given[index];
    lt_dtype dtype = b->trainer->input_gradients[index].dtype;
    lt_node *values = gradient ? lt_in_given_order(b->graph, given, lt_cast(b->graph, gradient, dtype))
                               : lt_filled(b->graph, dtype, &given->shape, 0);
    if (b->scale)
        values = lt_binary(b->graph, LT_FN_DIV, values, lt_cast(b->graph, b->scale, dtype));
    lt_graph_output(b->graph, values, (lt_port){.slot = b->trainer->slot.input_gradients + index, .in_memory = true});
}

static lt_status blame_layer(const builder *b, lt_error *error) {
    const lt_session *session = b->trainer->session;
    int layer = b->graph->layer;
    if (layer != LT_NO_LAYER)
        lt_error_context(error, "node '%s' (%s)", lt_model_layer_name(session->model, layer),
                         lt_model_layer_type(session->model, layer));
    return lt_error_context(error, "%s", lt_session_model_path(session));
}

/* Weights are numbered from 0 here, and the inputs after them. NULL for one that needs no gradient. */
static lt_node *wanted_leaf(const builder *b, int index) {
    if (index < b->weights)
        return lt_weight_trains(&b->trainer->weights[index]) ? b->forward.leaves[index] : NULL;
    return b->trainer->input_gradients[index - b->weights].data ? b->forward.inputs[index - b->weights] : NULL;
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
    if (lt_differentiate(b->graph, b->seeds, b->seed_count, wanted, count, gradients, error) != LT_OK)
        return blame_layer(b, error);

    int outputs_before = b->graph->output_count;
    b->graph->backward = true;
    b->graph->layer = LT_NO_LAYER;
    for (int i = count - 1; i >= 0; i--) /* the last weights' gradients are the first to be complete */
        if (indices[i] < b->weights)
            add_weight_gradient(b, indices[i], gradients[i]);
    for (int i = 0; i < count; i++)
        if (indices[i] >= b->weights)
            add_input_gradient(b, indices[i] - b->weights, gradients[i]);
    LT_TRY(lt_graph_status(b->graph, error));
    if (b->trainer->job == LT_WHOLE_STEP && b->graph->output_count == outputs_before)
        return lt_fail(error, LT_ERROR_DATA, "%s: there is nothing to train: %s",
                       lt_session_model_path(b->trainer->session),
                       count ? "the loss depends on no weight that is trained" : "it has no weight that is not frozen");
    return LT_OK;
}

static lt_status add_backward(builder *b, lt_error *error) {
    b->seeds = LT_NEW(&b->graph->zone, lt_seed, b->outputs);
    if (!b->seeds)
        return lt_out_of_memory(error);
    b->graph->backward = true;
    b->graph->layer = LT_NO_LAYER;
    add_scale(b);
    if (is_split(b->trainer))
        add_given_gradients(b);
    else
        LT_TRY(add_losses(b, error));
    return add_gradients(b, error);
}

lt_status lt_lower_step(lt_purpose *purpose, lt_phase *phase, lt_model_sizes *sizes, lt_error *error) {
    lt_trainer *trainer = lt_trainer_of(purpose);
    lt_session *session = trainer->session;
    builder b = {.trainer = trainer,
                 .graph = &trainer->graph,
                 .inputs = session->input_count,
                 .outputs = session->output_count,
                 .weights = trainer->parameters.count};
    lt_graph_release(b.graph);
    *phase = (lt_phase){.graph = b.graph, .last = true};
    LT_TRY(lower_forward(&b, error));
    *sizes = (lt_model_sizes){b.forward.layer_sizes, b.forward.layerwise_peak};
    LT_TRY(add_forward_outputs(&b, phase, error));
    if (trainer->job != LT_FORWARD_ONLY)
        LT_TRY(add_backward(&b, error));
    return lt_graph_status(b.graph, error);
}
