#include "train/trainer.h"

#include <math.h>
#include <string.h>

#include "session/bind.h"
#include "train/loss.h"

lt_status lt_check_trainer(const lt_trainer *trainer, lt_error *error) {
    if (!trainer)
        return lt_fail(error, LT_ERROR_USAGE, "the trainer is NULL");
    if (trainer->public_state.damaged)
        return lt_fail(error, LT_ERROR_USAGE, "an earlier call failed with some weights changed; resume a checkpoint");
    return LT_OK;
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
    LT_TRY(lt_check_loss(loss, error));
    trainer->objectives[output].loss = loss;
    return LT_OK;
}

lt_status lt_bind_target_memory(lt_trainer *trainer, int output, lt_dtype dtype, const lt_shape *shape,
                                const void *data, lt_error *error) {
    LT_TRY(check_output(trainer, output, shape, error));
    return lt_bind_data(&trainer->session->targets[output], "target", LT_TO_MEMORY,
                        (lt_storage){.memory = (void *)data}, dtype, shape, error);
}

lt_status lt_bind_target_callback(lt_trainer *trainer, int output, lt_dtype dtype, const lt_shape *shape,
                                  lt_region_callback read, void *user, lt_error *error) {
    LT_TRY(check_output(trainer, output, shape && read, error));
    return lt_bind_data(&trainer->session->targets[output], "target", LT_TO_CALLBACK,
                        (lt_storage){.callback = read, .user = user}, dtype, shape, error);
}

lt_status lt_bind_target_file(lt_trainer *trainer, int output, const char *path, lt_error *error) {
    LT_TRY(check_output(trainer, output, path, error));
    return lt_bind_path(trainer->session, &trainer->session->targets[output], path, error);
}

static lt_status bind_output_gradient(lt_trainer *trainer, int output, lt_float_array gradient, lt_error *error) {
    LT_TRY(check_output(trainer, output, true, error));
    trainer->objectives[output].gradient = gradient;
    return LT_OK;
}

static lt_status bind_input_gradient(lt_trainer *trainer, int input, lt_float_array gradient, lt_error *error) {
    if (!trainer || !lt_session_input(trainer->session, input))
        return lt_fail(error, LT_ERROR_USAGE, "the model has no input %d", input);
    trainer->input_gradients[input] = gradient;
    return LT_OK;
}

lt_status lt_bind_output_gradient(lt_trainer *trainer, int output, const float *data, size_t count, lt_error *error) {
    return bind_output_gradient(trainer, output, (lt_float_array){(float *)data, count, LT_F32}, error);
}

lt_status lt_bind_output_gradient_f64(lt_trainer *trainer, int output, const double *data, size_t count,
                                      lt_error *error) {
    return bind_output_gradient(trainer, output, (lt_float_array){(double *)data, count, LT_F64}, error);
}

lt_status lt_bind_input_gradient(lt_trainer *trainer, int input, float *data, size_t count, lt_error *error) {
    return bind_input_gradient(trainer, input, (lt_float_array){data, count, LT_F32}, error);
}

lt_status lt_bind_input_gradient_f64(lt_trainer *trainer, int input, double *data, size_t count, lt_error *error) {
    return bind_input_gradient(trainer, input, (lt_float_array){data, count, LT_F64}, error);
}
