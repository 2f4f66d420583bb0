#include "train/open.h"

#include "base/new_file.h"
#include "base/options.h"
#include "session/open.h"
#include "train/loss.h"
#include "train/weights.h"

/* LT_BATCH_OF_MODEL stands for this size where the model's first axis is dynamic. */
#define USUAL_BATCH 32

static lt_status settle_options(lt_trainer_options *options, const lt_trainer_options *given, lt_error *error) {
    LT_TRY(lt_copy_options(options, sizeof *options, given, error));
    if (options->batch < LT_BATCH_OF_MODEL)
        return lt_fail(error, LT_ERROR_USAGE, "the batch size is negative");
    LT_TRY(lt_check_loss(options->loss, error));
    return lt_settle_optimiser(options, error);
}

static int64_t batch_of_model(const lt_session *session) {
    const lt_tensor_info *input = lt_session_input(session, 0);
    return input && input->shape.rank > 0 && input->shape.dims[0] > 0 ? input->shape.dims[0] : USUAL_BATCH;
}

static lt_status make_tables(lt_trainer *trainer, lt_error *error) {
    lt_session *session = trainer->session;
    lt_zone *zone = &session->zone;
    int inputs = session->input_count, outputs = session->output_count;
    LT_TRY(lt_step_spec_init(&trainer->step, session, &trainer->parameters, error));
    trainer->slots = LT_NEW(zone, lt_storage, trainer->step.slot.count);
    trainer->input_gradients = LT_NEW(zone, lt_float_array, inputs);
    trainer->objectives = LT_NEW(zone, lt_objective, outputs);
    trainer->sources = LT_NEW(zone, lt_batch_source, inputs + outputs);
    session->targets = LT_NEW(zone, lt_binding, outputs);
    trainer->buffer.bytes = LT_UPDATE_BUFFER_BYTES * (session->spill ? session->machine.hardware.threads : 1);
    trainer->buffer.memory = LT_NEW(zone, char, trainer->buffer.bytes);
    if (!trainer->slots || !trainer->input_gradients || !trainer->objectives || !trainer->sources ||
        !session->targets || !trainer->buffer.memory)
        return lt_out_of_memory(error);
    for (int i = 0; i < inputs; i++)
        trainer->sources[i] = (lt_batch_source){.binding = &session->bindings[i], .given = &session->given[i]};
    for (int i = 0; i < outputs; i++) {
        trainer->objectives[i].loss = trainer->options.loss;
        session->targets[i].declared = *lt_session_output(session, i);
        trainer->sources[inputs + i] =
            (lt_batch_source){.binding = &session->targets[i], .given = &trainer->objectives[i].target};
    }
    return LT_OK;
}

static lt_status start(lt_trainer *trainer, lt_error *error) {
    lt_session *session = trainer->session;
    lt_trainer_options *options = &trainer->options;
    const lt_backend *backend = session->machine.backend;
    if (!backend->update || !backend->add_squares)
        return lt_fail(error, LT_ERROR_USAGE, "the device '%s' cannot train, since its backend has no optimiser",
                       backend->name);
    if (options->batch == LT_BATCH_OF_MODEL)
        options->batch = batch_of_model(session);
    session->owned = true;
    /* The steps of an epoch must take their batches from the same files, whatever happens to the files' names. */
    session->keeps_input_open = options->batch != 0;
    trainer->scale.exponent = LT_FIRST_SCALE_EXPONENT;
    trainer->rate = options->rate;
    trainer->sampler =
        (lt_sampler){.shuffle = options->shuffle, .drop_last = options->drop_last, .seed = options->seed};
    trainer->state.backend = backend;
    trainer->state.heap.parent = session->heap.parent;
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
    opened->session = session;
    opened->options = settled;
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
    lt_unlock_path(&trainer->checkpoint.lock);
    lt_unlock_path(&trainer->saved.lock);
    lt_state_release(&trainer->state);
    lt_file_close(trainer->state.file);
    lt_session_close(trainer->session); /* This frees the trainer too, which lies in the session's zone. */
}
