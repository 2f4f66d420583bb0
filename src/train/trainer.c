/* Opening and closing a trainer, and the calls that only take notes. */
#include "train/trainer.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "train/loss.h"

#define USUAL_BATCH 32

lt_status lt_check_trainer(const lt_trainer *trainer, lt_error *error) {
    if (!trainer)
        return lt_fail(error, LT_ERROR_USAGE, "the trainer is NULL");
    if (trainer->public_state.damaged)
        return lt_fail(error, LT_ERROR_USAGE, "an earlier call failed with some weights changed; resume a checkpoint");
    return LT_OK;
}

void lt_trainer_warn(const lt_trainer *trainer, const char *format, ...) {
    const lt_session_options *options = &trainer->session->options;
    if (!options->warn)
        return;
    char message[sizeof((lt_error *)0)->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    options->warn(options->user, message);
}

/* ---- Opening ---- */

static lt_status check_loss(lt_loss loss, lt_error *error) {
    return lt_loss_text(loss) ? LT_OK : lt_fail(error, LT_ERROR_USAGE, "%d is not a loss", (int)loss);
}

static lt_status settle_options(lt_trainer_options *options, const lt_trainer_options *given, lt_error *error) {
    LT_TRY(lt_copy_options(options, sizeof *options, given, error));
    if (options->batch < LT_BATCH_OF_MODEL)
        return lt_fail(error, LT_ERROR_USAGE, "the batch size is negative");
    LT_TRY(check_loss(options->loss, error));
    return lt_settle_optimiser(options, error);
}

static int64_t batch_of_model(const lt_session *session) {
    const lt_tensor_info *input = lt_session_input(session, 0);
    return input && input->shape.rank > 0 && input->shape.dims[0] > 0 ? input->shape.dims[0] : USUAL_BATCH;
}

static lt_trainer_slots number_slots(int inputs, int outputs, int weights) {
    lt_trainer_slots slot = {.seed = inputs + outputs};
    slot.loss = slot.seed + 1;
    slot.scale = slot.loss + 1;
    slot.goals = slot.scale + 1;
    slot.terms = slot.goals + outputs;
    slot.input_gradients = slot.terms + outputs;
    slot.weights = slot.input_gradients + inputs;
    slot.results = slot.weights + weights;
    slot.count = slot.results + weights;
    return slot;
}

static lt_status make_tables(lt_trainer *trainer, lt_error *error) {
    lt_session *session = trainer->session;
    lt_zone *zone = &session->zone;
    int inputs = session->input_count, outputs = session->output_count;
    trainer->scale.exponent = LT_FIRST_SCALE_EXPONENT;
    trainer->slot = number_slots(inputs, outputs, trainer->parameters.count);
    trainer->slots = LT_NEW(zone, lt_storage, trainer->slot.count);
    trainer->input_gradients = LT_NEW(zone, lt_floats, inputs);
    trainer->goals = LT_NEW(zone, lt_goal, outputs);
    trainer->feeds = LT_NEW(zone, lt_feed, inputs + outputs);
    trainer->purpose.key.bytes = LT_NEW(zone, char, (int64_t)lt_step_key_bytes(trainer));
    trainer->buffer.bytes = LT_UPDATE_BUFFER_BYTES * (session->spill ? session->machine.hardware.threads : 1);
    trainer->buffer.memory = LT_NEW(zone, char, trainer->buffer.bytes);
    if (!trainer->slots || !trainer->input_gradients || !trainer->goals || !trainer->feeds ||
        !trainer->purpose.key.bytes || !trainer->buffer.memory)
        return lt_out_of_memory(error);
    for (int i = 0; i < inputs; i++)
        trainer->feeds[i] = (lt_feed){.binding = &session->bindings[i], .given = &session->given[i]};
    for (int i = 0; i < outputs; i++) {
        lt_goal *goal = &trainer->goals[i];
        goal->loss = trainer->options.loss;
        goal->target.declared = *lt_session_output(session, i);
        trainer->feeds[inputs + i] = (lt_feed){.binding = &goal->target, .given = &goal->given};
    }
    return LT_OK;
}

static void finish_call(lt_purpose *purpose) {
    lt_trainer *trainer = lt_trainer_of(purpose);
    lt_graph_release(&trainer->graph);
    lt_close_targets(trainer);
}

static lt_status start(lt_trainer *trainer, lt_error *error) {
    lt_session *session = trainer->session;
    lt_trainer_options *options = &trainer->options;
    if (options->batch == LT_BATCH_OF_MODEL)
        options->batch = batch_of_model(session);
    trainer->purpose.holds_files = options->batch != 0;
    trainer->rate = options->rate;
    trainer->sampler =
        (lt_sampler){.shuffle = options->shuffle, .drop_last = options->drop_last, .seed = options->seed};
    trainer->state.heap.parent = session->heap.parent;
    lt_graph_init(&trainer->graph, &session->work);
    if (session->spill)
        LT_TRY(lt_file_temporary(&session->paths, session->options.spill_directory, &trainer->state.file, error));
    LT_TRY(lt_list_weights(trainer, error));
    LT_TRY(make_tables(trainer, error));
    session->loading_bytes = session->work.peak;
    return LT_OK;
}

lt_status lt_trainer_open_on(lt_heap *parent, const lt_model_source *source, const lt_session_options *session_options,
                             const lt_trainer_options *options, lt_trainer **trainer, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (trainer)
        *trainer = NULL;
    if (!source || !trainer)
        return lt_fail(error, LT_ERROR_USAGE, "lt_trainer_open needs a model and a place for the trainer");
    lt_trainer_options settled;
    lt_session *session;
    LT_TRY(settle_options(&settled, options, error));
    LT_TRY(lt_session_open_on(parent, source, session_options, &session, error));
    lt_trainer *opened = LT_NEW(&session->zone, lt_trainer, 1);
    if (!opened) {
        lt_session_close(session);
        return lt_out_of_memory(error);
    }
    opened->purpose = (lt_purpose){
        .promise = lt_promise_step, .lower = lt_lower_step, .execute = lt_execute_step, .finish = finish_call};
    opened->session = session;
    opened->options = settled;
    session->purpose = &opened->purpose;
    lt_status status = start(opened, error);
    if (status == LT_OK)
        *trainer = opened;
    else
        lt_trainer_close(opened);
    return status;
}

lt_status lt_trainer_open(const char *model_path, const lt_session_options *session_options,
                          const lt_trainer_options *options, lt_trainer **trainer, lt_error *error) {
    return lt_trainer_open_on(NULL, LT_MODEL_AT(model_path), session_options, options, trainer, error);
}

lt_status lt_trainer_open_from(const lt_model_source *source, const lt_session_options *session_options,
                               const lt_trainer_options *options, lt_trainer **trainer, lt_error *error) {
    return lt_trainer_open_on(NULL, source, session_options, options, trainer, error);
}

void lt_trainer_close(lt_trainer *trainer) {
    if (!trainer)
        return;
    lt_claim_release(&trainer->checkpoint.claim);
    lt_claim_release(&trainer->saved.claim);
    lt_state_release(&trainer->state);
    lt_file_close(trainer->state.file);
    lt_session_close(trainer->session); /* the trainer lies in its zone */
}

lt_session *lt_trainer_session(lt_trainer *trainer) {
    return trainer ? trainer->session : NULL;
}

const lt_trainer_state *lt_trainer_state_of(const lt_trainer *trainer) {
    return trainer ? &trainer->public_state : NULL;
}

lt_status lt_trainer_set_rate(lt_trainer *trainer, double rate, lt_error *error) {
    if (!trainer || !(rate >= 0 && isfinite(rate)))
        return lt_fail(error, LT_ERROR_USAGE, "lt_trainer_set_rate needs a trainer, and a finite rate of at least 0");
    trainer->rate = rate;
    return LT_OK;
}

lt_status lt_trainer_seed_next(lt_trainer *trainer, uint64_t seed, lt_error *error) {
    LT_TRY(lt_check_trainer(trainer, error));
    trainer->seeded = true;
    trainer->next_seed = seed;
    return LT_OK;
}

lt_status lt_trainer_name_schedule(lt_trainer *trainer, const char *name, lt_error *error) {
    if (!trainer || !name || strlen(name) >= sizeof trainer->schedule)
        return lt_fail(error, LT_ERROR_USAGE, "lt_trainer_name_schedule needs a trainer, and a name of up to %d bytes",
                       LT_SETTING_BYTES - 1);
    memcpy(trainer->schedule, name, strlen(name) + 1);
    return LT_OK;
}

/* ---- Bindings ---- */

static lt_status check_output(const lt_trainer *trainer, int output, bool complete, lt_error *error) {
    if (!trainer || !lt_session_output(trainer->session, output))
        return lt_fail(error, LT_ERROR_USAGE, "the model has no output %d", output);
    return complete ? LT_OK : lt_fail(error, LT_ERROR_USAGE, "the target for output %d is bound to NULL", output);
}

lt_status lt_trainer_set_loss(lt_trainer *trainer, int output, lt_loss loss, lt_error *error) {
    LT_TRY(check_output(trainer, output, true, error));
    LT_TRY(check_loss(loss, error));
    trainer->goals[output].loss = loss;
    return LT_OK;
}

lt_status lt_bind_target_memory(lt_trainer *trainer, int output, lt_dtype dtype, const lt_shape *shape,
                                const void *data, lt_error *error) {
    LT_TRY(check_output(trainer, output, shape, error));
    return lt_bind_data(&trainer->goals[output].target, "target", LT_TO_MEMORY, (lt_storage){.memory = (void *)data},
                        dtype, shape, error);
}

lt_status lt_bind_target_callback(lt_trainer *trainer, int output, lt_dtype dtype, const lt_shape *shape,
                                  lt_region_callback read, void *user, lt_error *error) {
    LT_TRY(check_output(trainer, output, shape && read, error));
    return lt_bind_data(&trainer->goals[output].target, "target", LT_TO_CALLBACK,
                        (lt_storage){.callback = read, .user = user}, dtype, shape, error);
}

lt_status lt_bind_target_file(lt_trainer *trainer, int output, const char *path, lt_error *error) {
    LT_TRY(check_output(trainer, output, path, error));
    return lt_bind_path(trainer->session, &trainer->goals[output].target, path, error);
}

static lt_status bind_output_gradient(lt_trainer *trainer, int output, lt_floats gradient, lt_error *error) {
    LT_TRY(check_output(trainer, output, true, error));
    trainer->goals[output].gradient = gradient;
    return LT_OK;
}

static lt_status bind_input_gradient(lt_trainer *trainer, int input, lt_floats gradient, lt_error *error) {
    if (!trainer || !lt_session_input(trainer->session, input))
        return lt_fail(error, LT_ERROR_USAGE, "the model has no input %d", input);
    trainer->input_gradients[input] = gradient;
    return LT_OK;
}

lt_status lt_bind_output_gradient(lt_trainer *trainer, int output, const float *data, size_t count, lt_error *error) {
    return bind_output_gradient(trainer, output, (lt_floats){(float *)data, count, LT_F32}, error);
}

lt_status lt_bind_output_gradient_f64(lt_trainer *trainer, int output, const double *data, size_t count,
                                      lt_error *error) {
    return bind_output_gradient(trainer, output, (lt_floats){(double *)data, count, LT_F64}, error);
}

lt_status lt_bind_input_gradient(lt_trainer *trainer, int input, float *data, size_t count, lt_error *error) {
    return bind_input_gradient(trainer, input, (lt_floats){data, count, LT_F32}, error);
}

lt_status lt_bind_input_gradient_f64(lt_trainer *trainer, int input, double *data, size_t count, lt_error *error) {
    return bind_input_gradient(trainer, input, (lt_floats){data, count, LT_F64}, error);
}
