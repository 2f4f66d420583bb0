/* Runs a training step or half of one, and applies each gradient as the executor hands it over. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "train/trainer.h"

#define DROPOUT_STREAM UINT64_C(0xd509) /* keeps its seeds apart from those of shuffling */

typedef struct runner {
    lt_trainer *trainer;
    lt_execution outer; /* as the session made it */
    lt_updater updater;
    lt_update_rule rule;
    double squares; /* of all gradients so far */
    float scale;    /* of the loss, and so of the gradients that are handed over */
    lt_error feed_failure;
} runner;

/* ---- Slots ---- */

static lt_storage goal_storage(runner *self, int output) {
    lt_trainer *trainer = self->trainer;
    if (trainer->job == LT_WHOLE_STEP)
        return lt_feed_storage(&trainer->feeds[trainer->session->input_count + output], &self->feed_failure);
    return (lt_storage){.memory = trainer->goals[output].gradient.data};
}

static void fill_slots(runner *self) {
    lt_trainer *trainer = self->trainer;
    const lt_trainer_slots *slot = &trainer->slot;
    lt_storage *slots = trainer->slots;
    int inputs = trainer->session->input_count;
    for (int i = 0; i < inputs; i++) {
        slots[i] = lt_feed_storage(&trainer->feeds[i], &self->feed_failure);
        slots[slot->input_gradients + i] = (lt_storage){.memory = trainer->input_gradients[i].data};
    }
    for (int i = 0; i < trainer->session->output_count; i++) {
        trainer->goals[i].terms = 0;
        slots[inputs + i] = trainer->purpose.without_outputs ? lt_discarding_storage() : self->outer.slots[inputs + i];
        slots[slot->goals + i] = goal_storage(self, i);
        slots[slot->terms + i] = (lt_storage){.memory = &trainer->goals[i].terms};
    }
    trainer->loss = 0;
    slots[slot->loss] = (lt_storage){.memory = &trainer->loss};
    slots[slot->scale] = (lt_storage){.memory = &self->scale};
    slots[slot->seed] = (lt_storage){.memory = &trainer->ticket.seed};
    for (int i = 0; i < trainer->parameters.count; i++) {
        lt_weight *weight = &trainer->weights[i];
        slots[slot->weights + i] = lt_weight_values(trainer, i).storage;
        slots[slot->results + i] = (lt_storage){.memory = weight->moved};
        if (weight->moved && lt_weight_has_slot(weight)) /* its layer may lie in a branch that is not taken */
            memcpy(weight->moved, slots[slot->weights + i].memory, (size_t)weight->count * sizeof(float));
        weight->info.has_gradient &= trainer->job == LT_FORWARD_ONLY || trainer->job == LT_FORWARD_FIRST;
    }
}

static lt_status check_count(const lt_floats *gradient, const char *kind, const char *name, const lt_shape *shape,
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
    for (int i = 0; trainer->job == LT_BACKWARD && i < plan->graph.output_count; i++) {
        const lt_output *output = &plan->graph.outputs[i];
        int slot = output->port.slot;
        if (slot < inputs + session->output_count)
            LT_TRY(check_count(&trainer->goals[slot - inputs].gradient, "output", session->bindings[slot].declared.name,
                               &output->node->shape, error));
    }
    return LT_OK;
}

/* ---- Gradients ---- */

static int64_t step_number(const lt_trainer *trainer) {
    return trainer->public_state.steps + 1;
}

/* Called before every update, since the loss need not be the first to be complete. Until it is, it reads as 0. */
static lt_status check_loss(const lt_trainer *trainer, lt_error *error) {
    for (const lt_goal *goal = trainer->goals; goal < trainer->goals + trainer->session->output_count; goal++)
        if (isnan(goal->terms))
            return lt_fail(error, LT_ERROR_DATA,
                           "%.400s: in step %" PRId64 ", the target for '%.200s' has a value that is no class: classes "
                           "count from 0 along the output's axis 1, and -100 is ignored",
                           goal->given.origin ? goal->given.origin : lt_session_model_path(trainer->session),
                           step_number(trainer), goal->target.declared.name);
    if (isfinite(trainer->loss))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA,
                   "the loss of step %" PRId64 " is not finite: the rate may be too high, or the data not finite",
                   step_number(trainer));
}

static lt_status check_statistics(const lt_trainer *trainer, lt_error *error) {
    for (const lt_weight *weight = trainer->weights; weight < trainer->weights + trainer->parameters.count; weight++)
        for (int64_t i = 0; weight->moved && !weight->info.frozen && i < weight->count; i++)
            if (!isfinite(weight->moved[i]))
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
        .count = weight->count, .gradient = *gradient, .weight = trainer->slots[trainer->slot.weights + index]};
    for (int m = 0; m < self->rule.moments; m++)
        tensors.moments[m] = lt_state_at(&trainer->state, weight->moments[m]);
    bool finite;
    trainer->updated = true;
    lt_update_rule rule = unscaled(self, self->rule);
    LT_TRY(lt_apply_update(&self->updater, &rule, &tensors, &finite, error));
    if (finite)
        return LT_OK;
    LT_TRY(check_loss(trainer, error));
    return lt_fail(error, LT_ERROR_DATA,
                   "in step %" PRId64 ", the update of weight '%.300s' is not finite: the rate may be too high, or the "
                   "data not finite",
                   step_number(trainer), weight->info.name);
}

static lt_status take(void *user, int slot, const lt_storage *gradient, lt_error *error) {
    runner *self = user;
    lt_trainer *trainer = self->trainer;
    int index = slot - trainer->slot.results;
    lt_weight *weight = &trainer->weights[index];
    LT_TRY(check_loss(trainer, error));
    bool again = weight->info.has_gradient; /* after an overflow */
    weight->info.has_gradient = trainer->delivered = true;
    if (weight->gradient && !again) {
        bool finite;
        lt_update_rule add = unscaled(self, lt_rule_add);
        lt_update sum = {.count = weight->count, .gradient = *gradient, .weight.memory = weight->gradient};
        LT_TRY(lt_apply_update(&self->updater, &add, &sum, &finite, error));
    }
    if (!lt_holds_gradients(trainer))
        return trainer->options.optimizer == LT_OPTIMIZER_NONE ? LT_OK : update(self, index, gradient, error);
    weight->held = *gradient;
    bool clips = trainer->options.clip_norm > 0;
    return clips ? lt_add_squares(&self->updater, gradient, weight->count, &self->squares, error) : LT_OK;
}

static lt_status update_held(runner *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    trainer->norm = sqrt(self->squares) / self->scale;
    if (trainer->options.optimizer == LT_OPTIMIZER_NONE)
        return LT_OK;
    if (!isfinite(trainer->norm))
        return lt_fail(error, LT_ERROR_DATA, "the gradients of step %" PRId64 " are not finite", step_number(trainer));
    self->rule = lt_rule_for(&trainer->options, trainer->rate, step_number(trainer), trainer->norm);
    for (int i = 0; i < trainer->parameters.count; i++)
        if (trainer->weights[i].info.has_gradient)
            LT_TRY(update(self, i, &trainer->weights[i].held, error));
    return LT_OK;
}

/* ---- Running ---- */

static bool report_progress(void *user, double done) {
    const runner *self = user;
    const lt_trainer *trainer = self->trainer;
    bool only_delivers = trainer->job == LT_BACKWARD && trainer->options.optimizer == LT_OPTIMIZER_NONE;
    return self->outer.progress(self->outer.user, done) || (trainer->delivered && !only_delivers);
}

static lt_half choose_half(const lt_trainer *trainer, bool arena_intact) {
    if (trainer->job == LT_FORWARD_FIRST)
        return LT_FORWARD_HALF;
    bool saved = trainer->job == LT_BACKWARD && arena_intact && trainer->saved_pass == trainer->ticket.number;
    return saved ? LT_BACKWARD_HALF : LT_BOTH_HALVES;
}

/* Where a gradient overflows float16, the step is repeated at a lower scale. */
static lt_status execute_in_range(runner *self, const lt_plan *plan, lt_execution *execution, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    for (;;) {
        self->scale = lt_scale_factor(&trainer->step_scale);
        self->squares = 0;
        lt_status status = lt_execute(plan, execution, error);
        execution->half = LT_BOTH_HALVES;
        execution->warm = false;
        if (status == LT_OK || !execution->gradient_overflowed || trainer->updated ||
            !lt_scale_lower(&trainer->step_scale))
            return status;
    }
}

static bool goes_backward(const lt_trainer *trainer) {
    return trainer->job == LT_WHOLE_STEP || trainer->job == LT_BACKWARD;
}

static lt_status discard(void *user, int slot, const lt_storage *gradient, lt_error *error) {
    (void)slot;
    (void)gradient;
    return check_loss(((const runner *)user)->trainer, error);
}

/* A rehearsal changes nothing, and finds a scale at which no gradient overflows. The real run then computes the same
 * bits, so it can update each weight as its gradient arrives. */
static lt_status execute_scaled(runner *self, const lt_plan *plan, lt_execution *execution, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    trainer->step_scale = trainer->scale;
    execution->take = discard;
    execution->task_seconds = NULL;
    if (goes_backward(trainer) && lt_guards_weights(trainer) && !lt_holds_gradients(trainer))
        LT_TRY(execute_in_range(self, plan, execution, error));
    execution->take = take;
    execution->task_seconds = self->outer.task_seconds;
    return execute_in_range(self, plan, execution, error);
}

lt_status lt_execute_step(lt_purpose *purpose, const lt_plan *plan, lt_execution *execution, lt_error *error) {
    lt_trainer *trainer = lt_trainer_of(purpose);
    runner self = {.trainer = trainer,
                   .outer = *execution,
                   .updater = {plan->machine.hardware.isa, execution->threads, trainer->buffer.memory},
                   .rule = lt_rule_for(&trainer->options, trainer->rate, step_number(trainer), 0)};
    execution->half = choose_half(trainer, execution->warm);
    /* The session takes a forward half for a complete run, but that has not prepared the backward pass's weights. */
    execution->warm &= trainer->kept_are_ready;
    trainer->kept_are_ready = execution->warm || execution->half != LT_FORWARD_HALF;
    trainer->saved_pass = 0;
    LT_TRY(check_gradient_sizes(trainer, plan, error));
    fill_slots(&self);
    execution->slots = trainer->slots;
    execution->progress = execution->progress ? report_progress : NULL;
    execution->user = &self;
    lt_status status = execute_scaled(&self, plan, execution, error);
    execution->user = self.outer.user;
    if (self.feed_failure.status != LT_OK)
        *error = self.feed_failure;
    if (status != LT_OK)
        return error->status;
    LT_TRY(check_loss(trainer, error));
    if (trainer->job == LT_WHOLE_STEP)
        LT_TRY(check_statistics(trainer, error));
    return goes_backward(trainer) && lt_holds_gradients(trainer) ? update_held(&self, error) : LT_OK;
}

static void finish_forward(lt_trainer *trainer) {
    for (int i = 0; i < trainer->parameters.count; i++) {
        const lt_weight *weight = &trainer->weights[i];
        if (weight->moved && !weight->info.frozen)
            memcpy(trainer->slots[trainer->slot.weights + i].memory, weight->moved,
                   (size_t)weight->count * sizeof(float));
    }
    trainer->passes++;
    trainer->seeded = false;
    trainer->saved_pass = trainer->job == LT_FORWARD_FIRST ? trainer->passes : 0;
}

static void finish_backward(lt_trainer *trainer) {
    lt_trainer_state *state = &trainer->public_state;
    state->gradient_norm = trainer->norm;
    state->loss_scale = lt_scale_factor(&trainer->step_scale);
    lt_scale_count_step(&trainer->scale, &trainer->step_scale);
    if (trainer->updated)
        trainer->valid_from = trainer->passes + 1;
    state->steps += trainer->job == LT_WHOLE_STEP || trainer->updated;
    if (trainer->job != LT_WHOLE_STEP)
        return;
    lt_sampler_advance(&trainer->sampler, trainer->batch);
    state->loss = trainer->loss;
    state->epoch = trainer->sampler.epoch;
    state->position = trainer->sampler.position;
}

/* `ticket` is NULL for a new forward pass. */
static lt_status run_job(lt_trainer *trainer, lt_job job, const lt_ticket *ticket, const lt_run_options *options,
                         lt_error *error) {
    LT_TRY(lt_check_trainer(trainer, error));
    uint64_t seed = lt_mix(lt_mix(trainer->options.seed, DROPOUT_STREAM << 48), (uint64_t)trainer->passes);
    trainer->ticket = ticket ? *ticket : (lt_ticket){trainer->passes + 1, trainer->seeded ? trainer->next_seed : seed};
    trainer->job = job;
    trainer->purpose.without_outputs = job == LT_BACKWARD;
    trainer->delivered = trainer->updated = false;
    trainer->norm = 0;
    lt_status status = lt_run(trainer->session, options, error);
    trainer->public_state.damaged = status != LT_OK && trainer->updated;
    LT_TRY(status);
    if (job != LT_BACKWARD)
        finish_forward(trainer);
    if (goes_backward(trainer))
        finish_backward(trainer);
    return LT_OK;
}

lt_status lt_trainer_step(lt_trainer *trainer, const lt_run_options *options, lt_error *error) {
    return run_job(trainer, LT_WHOLE_STEP, NULL, options, error);
}

lt_status lt_trainer_forward(lt_trainer *trainer, const lt_run_options *options, lt_ticket *ticket, lt_error *error) {
    LT_TRY(run_job(trainer, ticket ? LT_FORWARD_FIRST : LT_FORWARD_ONLY, NULL, options, error));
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
    for (lt_goal *goal = trainer->goals; goal < trainer->goals + trainer->session->output_count; goal++)
        goal->unused = !goal->gradient.data;
    return run_job(trainer, LT_BACKWARD, ticket, options, error);
}
