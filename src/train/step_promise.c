#include "train/step_promise.h"

#include "session/promise.h"
#include "session/reports.h"
#include "train/batches.h"
#include "train/roles.h"
#include "train/step_plan.h"
#include "train/weights.h"

/* ---- Describing the step ---- */

static bool lacks_room_for_gradients(const lt_trainer *trainer) {
    return !trainer->state.file && !lt_session_device(trainer->session) &&
           (trainer->low_memory || trainer->session->options.budget_bytes == LT_BUDGET_SMALLEST);
}

/* Clipping needs the norm of all gradients before the first update. And a step in which a gradient overflows float16 is
 * repeated, so it must not have changed a weight by then. Where there is no room to hold the gradients for that second
 * reason, step_run.c makes a trial run instead. */
static lt_gradient_holding choose_holding(const lt_trainer *trainer) {
    if (trainer->options.clip_norm > 0)
        return LT_HOLD_ALWAYS;
    bool updates = trainer->options.optimizer != LT_OPTIMIZER_NONE;
    return updates && !lacks_room_for_gradients(trainer) ? LT_HOLD_IF_SCALED : LT_HOLD_NEVER;
}

static void describe_outputs(lt_trainer *trainer) {
    const lt_session *session = trainer->session;
    for (int i = 0; i < session->output_count; i++) {
        const lt_objective *objective = &trainer->objectives[i];
        /* A forward call computes every output, so that the backward call finds its plan whatever is bound by then. */
        bool wanted = trainer->call != LT_CALL_STEP || session->bindings[session->input_count + i].to != LT_UNBOUND;
        trainer->step.outputs[i] = (lt_step_output){.wanted = wanted,
                                                    .loss = objective->loss,
                                                    .target = objective->target,
                                                    .unused = objective->unused,
                                                    .gradient_dtype = objective->gradient.dtype};
    }
}

static void describe_step(lt_trainer *trainer) {
    lt_step_spec *step = &trainer->step;
    step->kind = trainer->call == LT_CALL_STEP           ? LT_STEP_WITH_LOSS
                 : trainer->call == LT_CALL_FORWARD_ONLY ? LT_STEP_FORWARD_ONLY
                                                         : LT_STEP_SPLIT;
    step->holding = choose_holding(trainer);
    for (int i = 0; i < trainer->session->input_count; i++)
        step->inputs[i] = (lt_step_input){trainer->input_gradients[i].data != NULL, trainer->input_gradients[i].dtype};
    describe_outputs(trainer);
    for (int i = 0; i < trainer->parameters.count; i++) {
        const lt_weight *weight = &trainer->weights[i];
        lt_step_weight *described = &step->weights[i];
        described->has_slot = lt_weight_has_slot(weight);
        described->in_memory = described->has_slot && (weight->memory || weight->offset < trainer->state.resident);
        described->on_device = weight->memory ? trainer->session->options.device_memory
                                              : lt_state_is_on_device(&trainer->state, weight->offset);
        described->frozen = weight->info.frozen;
    }
}

/* ---- The promise ---- */

typedef struct request {
    lt_trainer *trainer;
    int64_t batch;       /* The size of the batch that is about to run. */
    int64_t other_batch; /* The epoch's other size of batch, or 0 if there is none to check. */
    lt_report *report;
    lt_memory_estimate *estimate;
} request;

/* The optimiser's passes are no part of the plan, but they are of the step. */
static void count_updates(const lt_trainer *trainer, const lt_device *device) {
    int moments = lt_moment_count(&trainer->options);
    for (int i = 0; i < trainer->parameters.count; i++) {
        const lt_weight *weight = &trainer->weights[i];
        if (!lt_weight_trains(weight) || !trainer->step.weights[i].reached)
            continue;
        int on_host = !trainer->step.weights[i].on_device;
        for (int m = 0; m < moments; m++)
            on_host += !lt_state_is_on_device(&trainer->state, weight->moments[m]);
        lt_summarise_traffic(&trainer->session->summary, device->update_traffic(weight->count, moments, on_host));
    }
}

static lt_status promise_batch(const request *self, int64_t batch, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_select_batch(trainer, batch);
    lt_lay_out_state(trainer);
    describe_step(trainer);
    lt_status status = lt_promise_step(&trainer->step, self->report, self->estimate, error);
    trainer->scale.used = trainer->step.loss_is_scaled;
    if (status == LT_ERROR_DATA && batch > 0 && batch < lt_batch_size_at(&trainer->sampler, 0))
        lt_error_context(error, "an epoch's last batch is short, and can be dropped");
    LT_TRY(status);
    trainer->session->summary.spill_bytes += lt_spilled_state_bytes(trainer);
    const lt_device *device = lt_session_device(trainer->session);
    if (device && trainer->options.optimizer != LT_OPTIMIZER_NONE && trainer->call != LT_CALL_FORWARD_ONLY)
        count_updates(trainer, device);
    return LT_OK;
}

/* The other batch was promised first. When it runs, the cache may also hold the plan that has been made since. */
static int64_t promise_beside_latest_plan(const lt_cache *cache, int64_t promise, int64_t budget) {
    int64_t latest = cache->phases ? cache->phases->heap.live : 0;
    return lt_min(promise + (latest <= lt_cache_allowance(budget) ? latest : 0), budget);
}

/* Promises both sizes of batch. It leaves `batch` selected, and the larger of each figure in the summary. */
static lt_status promise_both(const request *self, lt_error *error) {
    lt_summary *summary = &self->trainer->session->summary;
    if (!self->other_batch)
        return promise_batch(self, self->batch, error);
    lt_error other_error;
    lt_status other_status = promise_batch(self, self->other_batch, &other_error);
    if (other_status == LT_ERROR_CANCELLED)
        return lt_fail(error, other_status, "%s", other_error.message);
    lt_summary other = *summary;
    lt_status status = promise_batch(self, self->batch, error);
    if (status != LT_OK && status != LT_ERROR_BUDGET)
        return status;
    if (other_status != LT_OK &&
        (status == LT_OK || other_status != LT_ERROR_BUDGET || other.min_bytes > summary->min_bytes)) {
        *summary = other;
        *error = other_error;
        return other_status;
    }
    const lt_cache *cache = &self->trainer->session->cache;
    if (status == LT_OK && other.gpu)
        other.host_bytes = promise_beside_latest_plan(cache, other.host_bytes, other.host_budget_bytes);
    else if (status == LT_OK)
        other.planned_bytes = promise_beside_latest_plan(cache, other.planned_bytes, other.budget_bytes);
    summary->host_bytes = lt_max(summary->host_bytes, other.host_bytes);
    summary->budget_bytes = lt_max(summary->budget_bytes, other.budget_bytes);
    summary->planned_bytes = lt_max(summary->planned_bytes, other.planned_bytes);
    summary->min_bytes = lt_max(summary->min_bytes, other.min_bytes);
    summary->spill_bytes = lt_max(summary->spill_bytes, other.spill_bytes);
    return status;
}

/* A guess from the options and the weights' types. Only a graph tells for certain, and none may have been built yet. */
static bool uses_float16(const lt_trainer *trainer) {
    lt_precision precision = trainer->session->options.precision;
    for (int i = 0; precision == LT_PRECISION_OF_MODEL && i < trainer->parameters.count; i++)
        if (trainer->parameters.items[i].tensor.dtype == LT_F16)
            return true;
    return precision == LT_PRECISION_FP16 || trainer->scale.used;
}

static bool could_use_less_memory(lt_trainer *trainer) {
    lt_lay_out_state(trainer);
    if (lt_session_device(trainer->session))
        return !trainer->state.exists && trainer->state.device_to > trainer->state.device_from;
    if (trainer->state.file)
        return trainer->state.resident > trainer->statistic_bytes;
    return choose_holding(trainer) == LT_HOLD_IF_SCALED && uses_float16(trainer);
}

/* Falls back on the low-memory mode if the budget is too small otherwise. */
static lt_status promise_fitting(const request *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_status status = promise_both(self, error);
    if (status != LT_ERROR_BUDGET || !could_use_less_memory(trainer))
        return status;
    trainer->low_memory = true;
    /* A state that exists moves to the disk first, since the planner is about to use the memory that it frees. */
    if (trainer->state.exists)
        LT_TRY(lt_make_state(trainer, error));
    lt_summary *summary = &trainer->session->summary, usual = *summary;
    lt_error usual_error = *error;
    status = promise_both(self, error);
    trainer->low_memory = status == LT_OK || trainer->state.exists;
    /* Where the weights are tiny, the usual mode may have the lower floor. */
    if (status == LT_ERROR_BUDGET && !trainer->low_memory && usual.min_bytes < summary->min_bytes) {
        *summary = usual;
        *error = usual_error;
    }
    return status;
}

/* A report names the smallest budget of the low-memory mode, even if the present budget does not need that mode. */
static lt_status promise_with_floor(const request *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_summary *summary = &trainer->session->summary;
    if (!self->report || !could_use_less_memory(trainer))
        return promise_fitting(self, error);
    int64_t *budget = &trainer->session->options.budget_bytes, given = *budget;
    trainer->low_memory = true;
    /* A device's floor does not depend on what planning takes, so no search for the fastest plan need come with it. */
    *budget = lt_session_device(trainer->session) ? LT_BUDGET_SMALLEST : given;
    lt_status status = promise_both(self, error);
    *budget = given;
    trainer->low_memory = false;
    lt_cache_release(&trainer->session->cache); /* Those plans will never run, and would add to the promise. */
    if (status != LT_OK && status != LT_ERROR_BUDGET)
        return status;
    int64_t floor = summary->min_bytes;
    lt_floor lowest = self->estimate->floor;
    LT_TRY(promise_fitting(self, error));
    if (floor < summary->min_bytes) {
        summary->min_bytes = floor;
        self->estimate->floor = lowest;
    }
    return LT_OK;
}

/* Makes the request for the batch at `position`. With `both`, it also covers the epoch's other size of batch. */
static request request_at(lt_trainer *trainer, int64_t position, bool both) {
    const lt_sampler *sampler = &trainer->sampler;
    request self = {.trainer = trainer};
    if (trainer->call != LT_CALL_STEP)
        return self;
    int64_t first = lt_batch_size_at(sampler, 0);
    int64_t last = lt_batch_size_at(sampler, (lt_batches_in_epoch(sampler) - 1) * sampler->batch);
    self.batch = lt_batch_size_at(sampler, position);
    if (both && first != last)
        self.other_batch = self.batch == first ? last : first;
    return self;
}

lt_status lt_promise_trainer_call(lt_trainer *trainer, lt_memory_estimate *estimate, lt_error *error) {
    LT_TRY(lt_open_batch_sources(trainer, true, error));
    request self = request_at(trainer, trainer->sampler.position, trainer->checked_samples != trainer->sampler.samples);
    self.estimate = estimate;
    LT_TRY(promise_fitting(&self, error));
    LT_TRY(lt_check_roles(trainer, error));
    trainer->checked_samples = trainer->sampler.samples;
    return lt_make_state(trainer, error);
}

/* ---- Planning ---- */

static lt_status conclude(const request *self, lt_error *error) {
    const lt_trainer *trainer = self->trainer;
    const lt_state *state = &trainer->state;
    int64_t from = state->device_from, to = lt_session_device(trainer->session) ? state->device_to : state->resident;
    lt_report_context context = {.trains = true, .weight_bytes = lt_min(to, trainer->weight_bytes) - from};
    context.optimizer_bytes = to - from - context.weight_bytes;
    return lt_finish_session_report(trainer->session, self->estimate, context, self->report, error);
}

static lt_status plan(lt_trainer *trainer, lt_report *report, lt_error *error) {
    trainer->call = LT_CALL_FORWARD;
    for (int i = 0; i < trainer->session->output_count; i++)
        trainer->call = trainer->objectives[i].loss == LT_LOSS_NONE ? trainer->call : LT_CALL_STEP;
    LT_TRY(lt_open_batch_sources(trainer, false, error));
    lt_memory_estimate estimate;
    request self = request_at(trainer, 0, true);
    self.report = report;
    self.estimate = &estimate;
    LT_TRY(promise_with_floor(&self, error));
    trainer->checked_samples = trainer->sampler.samples;
    if (!report)
        return lt_check_roles(trainer, error);
    /* A report changes no weight and is useful before the roles are settled, so a doubt about them is only a warning.
     */
    lt_error obstacle;
    if (lt_check_roles(trainer, &obstacle) != LT_OK)
        lt_session_warn(trainer->session, "%s", obstacle.message);
    return conclude(&self, error);
}

lt_status lt_trainer_plan(lt_trainer *trainer, lt_report **report, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (report)
        *report = NULL;
    if (!trainer)
        return lt_check_trainer(trainer, error);
    lt_report *made = NULL;
    if (report)
        LT_TRY(lt_report_new(trainer->session->model, &made, error));
    return lt_end_planning(trainer->session, plan(trainer, made, error), made, report);
}
