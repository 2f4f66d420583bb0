#include "train/step_run.h"

#include <inttypes.h>
#include <math.h>

#include "session/failure.h"
#include "session/ports.h"
#include "train/batches.h"
#include "train/weights.h"

typedef struct runner {
    lt_trainer *trainer;
    lt_run *run;
    lt_half half; /* What the next execution covers. */
    const lt_backend *backend;
    lt_updater updater;
    lt_update_rule rule;
    double squares;         /* The sum of the squares of all gradients so far, for clipping. */
    float scale;            /* The factor on the loss, and so on the gradients that are handed over. */
    lt_error batch_failure; /* Why a batch could not be read. The executor only learns that a callback failed. */
} runner;

/* ---- Slots ---- */

/* In a split step, the target's slot holds the output's gradient. */
static lt_storage target_storage(runner *self, int output) {
    lt_trainer *trainer = self->trainer;
    if (trainer->call == LT_CALL_STEP)
        return lt_batch_source_storage(&trainer->sources[trainer->session->input_count + output], &self->batch_failure);
    return lt_bound_memory(trainer->session, trainer->objectives[output].gradient.data);
}

static lt_status fill_slots(runner *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    const lt_step_slots *slot = &trainer->step.slot;
    lt_storage *slots = trainer->slots;
    int inputs = trainer->session->input_count;
    for (int i = 0; i < inputs; i++) {
        slots[i] = lt_batch_source_storage(&trainer->sources[i], &self->batch_failure);
        slots[slot->input_gradients + i] = lt_bound_memory(trainer->session, trainer->input_gradients[i].data);
    }
    for (int i = 0; i < trainer->session->output_count; i++) {
        trainer->objectives[i].target_count = 0;
        if (!self->run->writes_outputs)
            slots[inputs + i] = lt_discarding_storage();
        slots[slot->targets + i] = target_storage(self, i);
        slots[slot->target_counts + i] = (lt_storage){.memory = &trainer->objectives[i].target_count};
    }
    trainer->loss = 0;
    slots[slot->loss] = (lt_storage){.memory = &trainer->loss};
    slots[slot->loss_scale] = (lt_storage){.memory = &self->scale};
    slots[slot->seed] = (lt_storage){.memory = &trainer->ticket.seed};
    for (int i = 0; i < trainer->parameters.count; i++) {
        lt_weight *weight = &trainer->weights[i];
        slots[slot->weights + i] = lt_weight_values(trainer, i).storage;
        slots[slot->weight_results + i] = (lt_storage){.memory = weight->new_statistic};
        /* A statistic must keep its value if its layer lies in a branch that is not taken. */
        if (weight->new_statistic && lt_weight_has_slot(weight))
            LT_TRY(lt_copy_statistic(trainer, i, false, error));
        weight->info.has_gradient &= !lt_goes_backward(trainer);
    }
    return LT_OK;
}

static lt_status check_count(const lt_float_array *gradient, const char *kind, const char *name, const lt_shape *shape,
                             lt_error *error) {
    if (!gradient->data || gradient->count == (size_t)lt_shape_elements(shape))
        return LT_OK;
    return lt_fail(error, LT_ERROR_USAGE, "%s '%s' has shape %s, but its gradient has %zu elements", kind, name,
                   lt_shape_text(shape).text, gradient->count);
}

static lt_status check_gradient_sizes(const lt_trainer *trainer, const lt_plan *plan, lt_error *error) {
    const lt_session *session = trainer->session;
    int inputs = session->input_count;
    for (int i = 0; i < inputs; i++)
        LT_TRY(check_count(&trainer->input_gradients[i], "input", session->bindings[i].declared.name,
                           &session->given[i].shape, error));
    for (int i = 0; trainer->call == LT_CALL_BACKWARD && i < plan->graph.output_count; i++) {
        const lt_output *output = &plan->graph.outputs[i];
        int slot = output->port.slot;
        if (slot < inputs + session->output_count)
            LT_TRY(check_count(&trainer->objectives[slot - inputs].gradient, "output",
                               session->bindings[slot].declared.name, &output->node->shape, error));
    }
    return LT_OK;
}

/* ---- Gradients ---- */

static int64_t step_number(const lt_trainer *trainer) {
    return trainer->public_state.steps + 1;
}

/* This is called before every update, since some gradients may be complete before the loss is. Until then the loss
 * reads as 0. */
static lt_status check_loss(const lt_trainer *trainer, lt_error *error) {
    for (int i = 0; i < trainer->session->output_count; i++)
        if (isnan(trainer->objectives[i].target_count))
            return lt_fail(error, LT_ERROR_DATA,
                           "%.400s: in step %" PRId64 ", the target for '%.200s' has a value that is no class: classes "
                           "count from 0 along the output's axis 1, and -100 is ignored",
                           lt_origin_of(trainer->session, &trainer->objectives[i].target), step_number(trainer),
                           lt_session_output(trainer->session, i)->name);
    if (isfinite(trainer->loss))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA,
                   "the loss of step %" PRId64 " is not finite: the rate may be too high, or the data not finite",
                   step_number(trainer));
}

static lt_status check_statistics(const lt_trainer *trainer, lt_error *error) {
    for (const lt_weight *weight = trainer->weights; weight < trainer->weights + trainer->parameters.count; weight++)
        for (int64_t i = 0; weight->new_statistic && !weight->info.frozen && i < weight->count; i++)
            if (!isfinite(weight->new_statistic[i]))
                return lt_fail(error, LT_ERROR_DATA,
                               "in step %" PRId64 ", the running statistic '%.300s' is not finite",
                               step_number(trainer), weight->info.name);
    return LT_OK;
}

static lt_update_rule unscaled(const runner *self, lt_update_rule rule) {
    rule.scale /= self->scale;
    return rule;
}

static lt_status update(runner *self, int index, const lt_storage *gradient, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    const lt_weight *weight = &trainer->weights[index];
    lt_update tensors = {
        .count = weight->count, .gradient = *gradient, .weight = trainer->slots[trainer->step.slot.weights + index]};
    for (int m = 0; m < self->rule.moments; m++)
        tensors.moments[m] = lt_state_at(&trainer->state, weight->moments[m]);
    bool finite;
    trainer->updated = true;
    lt_update_rule rule = unscaled(self, self->rule);
    LT_TRY(self->backend->update(&self->updater, &rule, &tensors, &finite, error));
    if (finite)
        return LT_OK;
    LT_TRY(check_loss(trainer, error));
    return lt_fail(error, LT_ERROR_DATA,
                   "in step %" PRId64 ", the update of weight '%.300s' is not finite: the rate may be too high, or the "
                   "data not finite",
                   step_number(trainer), weight->info.name);
}

static lt_status take_gradient(void *user, int slot, const lt_storage *gradient, lt_error *error) {
    runner *self = user;
    lt_trainer *trainer = self->trainer;
    int index = slot - trainer->step.slot.weight_results;
    lt_weight *weight = &trainer->weights[index];
    LT_TRY(check_loss(trainer, error));
    bool again = weight->info.has_gradient; /* True if the step is being repeated after an overflow. */
    weight->info.has_gradient = true;
    /* Only a backward call without an optimiser may still be cancelled once it has delivered a gradient. */
    self->run->must_finish = trainer->call != LT_CALL_BACKWARD || trainer->options.optimizer != LT_OPTIMIZER_NONE;
    if (weight->gradient && !again) {
        bool finite;
        lt_update_rule add = unscaled(self, lt_rule_add);
        lt_update sum = {.count = weight->count,
                         .gradient = *gradient,
                         .weight = lt_bound_memory(trainer->session, weight->gradient)};
        LT_TRY(self->backend->update(&self->updater, &add, &sum, &finite, error));
        const lt_run_options *options = &self->run->options;
        if (options->gradient_ready && !options->gradient_ready(options->user, index) && !self->run->must_finish)
            return lt_fail(error, LT_ERROR_CANCELLED, "the run was cancelled");
    }
    if (!lt_step_holds_gradients(&trainer->step))
        return trainer->options.optimizer == LT_OPTIMIZER_NONE ? LT_OK : update(self, index, gradient, error);
    weight->held_gradient = *gradient;
    bool clips = trainer->options.clip_norm > 0;
    return clips ? self->backend->add_squares(&self->updater, gradient, weight->count, &self->squares, error) : LT_OK;
}

static lt_status update_held(runner *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    trainer->gradient_norm = sqrt(self->squares) / self->scale;
    if (trainer->options.optimizer == LT_OPTIMIZER_NONE)
        return LT_OK;
    if (!isfinite(trainer->gradient_norm))
        return lt_fail(error, LT_ERROR_DATA, "the gradients of step %" PRId64 " are not finite", step_number(trainer));
    self->rule = lt_rule_for(&trainer->options, trainer->rate, step_number(trainer), trainer->gradient_norm);
    for (int i = 0; i < trainer->parameters.count; i++)
        if (trainer->weights[i].info.has_gradient)
            LT_TRY(update(self, i, &trainer->weights[i].held_gradient, error));
    return LT_OK;
}

/* ---- Running ---- */

/* A backward call repeats the forward pass unless the arena still holds that pass's activations. */
static lt_half choose_half(const lt_trainer *trainer, bool arena_intact) {
    if (trainer->call == LT_CALL_FORWARD)
        return LT_FORWARD_HALF;
    bool saved = trainer->call == LT_CALL_BACKWARD && arena_intact && trainer->saved_pass == trainer->ticket.number;
    return saved ? LT_BACKWARD_HALF : LT_BOTH_HALVES;
}

/* If a gradient overflows float16, the step is repeated from its start at a lower loss scale. */
static lt_status execute_in_range(runner *self, lt_execute_request request, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    for (;;) {
        self->scale = lt_scale_factor(&trainer->step_scale);
        self->squares = 0;
        request.half = self->half;
        self->half = LT_BOTH_HALVES;
        lt_status status = lt_execute_phase(self->run, &request, error);
        if (status == LT_OK || !self->run->gradient_overflowed || trainer->updated ||
            !lt_scale_lower(&trainer->step_scale))
            return status;
    }
}

static lt_status discard_gradient(void *user, int slot, const lt_storage *gradient, lt_error *error) {
    (void)slot, (void)gradient;
    return check_loss(((const runner *)user)->trainer, error);
}

/* A step that updates each weight as its gradient arrives cannot be repeated after an overflow. So it is preceded by a
 * trial run, which changes nothing and finds a scale at which no gradient overflows. The real run then computes the
 * same bits. */
static lt_status execute_scaled(runner *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_execute_request real = {.slots = trainer->slots, .take = take_gradient, .user = self};
    lt_execute_request trial = {.slots = trainer->slots, .take = discard_gradient, .user = self, .untimed = true};
    bool updates_early = trainer->options.optimizer != LT_OPTIMIZER_NONE && !lt_step_holds_gradients(&trainer->step);
    trainer->step_scale = trainer->scale;
    if (lt_goes_backward(trainer) && trainer->scale.used && updates_early)
        LT_TRY(execute_in_range(self, trial, error));
    return execute_in_range(self, real, error);
}

lt_status lt_run_step(lt_trainer *trainer, lt_run *run, lt_prepared *prepared, lt_error *error) {
    const lt_session *session = trainer->session;
    LT_TRY(lt_begin_phase(run, prepared, 0, trainer->slots, error));
    runner self = {
        .trainer = trainer,
        .run = run,
        .half = choose_half(trainer, run->warm),
        .backend = session->machine.backend,
        .updater = {&session->machine.hardware, session->threads, trainer->buffer.memory, lt_session_device(session)},
        .rule = lt_rule_for(&trainer->options, trainer->rate, step_number(trainer), 0)};
    /* The session calls the arena warm after a forward half too, but that has not prepared the backward pass's weights.
     */
    run->warm &= trainer->kept_weights_ready;
    trainer->kept_weights_ready = run->warm || self.half != LT_FORWARD_HALF;
    trainer->saved_pass = 0;
    LT_TRY(check_gradient_sizes(trainer, prepared->plan, error));
    LT_TRY(fill_slots(&self, error));
    lt_status status = execute_scaled(&self, error);
    if (self.batch_failure.status != LT_OK)
        *error = self.batch_failure;
    if (status != LT_OK)
        return error->status;
    LT_TRY(check_loss(trainer, error));
    if (trainer->call == LT_CALL_STEP)
        LT_TRY(check_statistics(trainer, error));
    return lt_goes_backward(trainer) && lt_step_holds_gradients(&trainer->step) ? update_held(&self, error) : LT_OK;
}
