/* lt_trainer_step, lt_trainer_forward and lt_trainer_backward. Each is one run of the session. The trainer's counters
 * and running statistics change only after that run has succeeded. */
#include "session/promise.h"
#include "train/step_plan.h"
#include "train/step_promise.h"
#include "train/step_run.h"
#include "train/weights.h"

/* Keeps the seeds of dropout apart from those of shuffling. */
#define DROPOUT_STREAM UINT64_C(0xd509)

/* Only a device can fail here. */
static lt_status move_statistics(lt_trainer *trainer, lt_error *error) {
    lt_status status = LT_OK;
    for (int i = 0; i < trainer->parameters.count && status == LT_OK; i++)
        if (trainer->weights[i].new_statistic && !trainer->weights[i].info.frozen)
            status = lt_copy_statistic(trainer, i, true, error);
    trainer->updated |= status != LT_OK;
    return status;
}

static void finish_forward(lt_trainer *trainer) {
    trainer->passes++;
    trainer->seeded = false;
    trainer->saved_pass = trainer->call == LT_CALL_FORWARD ? trainer->passes : 0;
}

static void finish_backward(lt_trainer *trainer) {
    lt_trainer_state *state = &trainer->public_state;
    state->gradient_norm = trainer->gradient_norm;
    state->loss_scale = lt_scale_factor(&trainer->step_scale);
    lt_scale_count_step(&trainer->scale, &trainer->step_scale);
    if (trainer->updated)
        trainer->valid_from = trainer->passes + 1;
    state->steps += trainer->call == LT_CALL_STEP || trainer->updated;
    if (trainer->call != LT_CALL_STEP)
        return;
    lt_sampler_advance(&trainer->sampler, trainer->batch);
    state->loss = trainer->loss;
    state->epoch = trainer->sampler.epoch;
    state->position = trainer->sampler.position;
}

static lt_status promise_and_run(lt_trainer *trainer, lt_run *run, lt_error *error) {
    LT_TRY(lt_promise_trainer_call(trainer, &run->estimate, error));
    LT_TRY(lt_start_work(run, error));
    lt_prepare_options options = lt_real_run_options(&run->estimate, run->profile);
    lt_prepared *prepared;
    LT_TRY(lt_prepare_step(&trainer->step, &options, &prepared, error));
    return lt_end_phase(run, lt_run_step(trainer, run, prepared, error), error);
}

/* `ticket` is NULL for a new forward pass. */
static lt_status run_call(lt_trainer *trainer, lt_trainer_call call, const lt_ticket *ticket,
                          const lt_run_options *options, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    LT_TRY(lt_check_trainer(trainer, error));
    uint64_t seed = lt_mix(lt_mix(trainer->options.seed, DROPOUT_STREAM << 48), (uint64_t)trainer->passes);
    trainer->ticket = ticket ? *ticket : (lt_ticket){trainer->passes + 1, trainer->seeded ? trainer->next_seed : seed};
    trainer->call = call;
    trainer->updated = false;
    trainer->gradient_norm = 0;
    lt_run run;
    LT_TRY(lt_begin_run(&run, trainer->session, options, call != LT_CALL_BACKWARD, error));
    lt_status status = lt_end_run(&run, promise_and_run(trainer, &run, error), error);
    if (status == LT_OK && call != LT_CALL_BACKWARD)
        status = move_statistics(trainer, error);
    trainer->public_state.damaged = status != LT_OK && trainer->updated;
    LT_TRY(status);
    if (call != LT_CALL_BACKWARD)
        finish_forward(trainer);
    if (lt_goes_backward(trainer))
        finish_backward(trainer);
    return LT_OK;
}

lt_status lt_trainer_step(lt_trainer *trainer, const lt_run_options *options, lt_error *error) {
    return run_call(trainer, LT_CALL_STEP, NULL, options, error);
}

lt_status lt_trainer_forward(lt_trainer *trainer, const lt_run_options *options, lt_ticket *ticket, lt_error *error) {
    LT_TRY(run_call(trainer, ticket ? LT_CALL_FORWARD : LT_CALL_FORWARD_ONLY, NULL, options, error));
    if (ticket)
        *ticket = trainer->ticket;
    return LT_OK;
}

lt_status lt_trainer_backward(lt_trainer *trainer, const lt_ticket *ticket, const lt_run_options *options,
                              lt_error *error) {
    LT_TRY(lt_check_trainer(trainer, error));
    bool foreign = ticket && ticket->number == LT_PASS_ELSEWHERE;
    if (!foreign && (!ticket || ticket->number < 1 || ticket->number > trainer->passes))
        return lt_fail(error, LT_ERROR_USAGE, "a backward pass needs the ticket of a forward one");
    if (!foreign && ticket->number < trainer->valid_from)
        return lt_fail(error, LT_ERROR_USAGE, "the weights have changed since that forward pass");
    for (int i = 0; i < trainer->session->output_count; i++)
        trainer->objectives[i].unused = !trainer->objectives[i].gradient.data;
    return run_call(trainer, LT_CALL_BACKWARD, ticket, options, error);
}
