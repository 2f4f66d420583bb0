/* A trainer's promise. It covers both sizes of batch, and turns lean before it refuses a budget. With a spill
 * directory, a lean trainer keeps only the statistics in memory. Without one, it holds no gradients for float16. */
#include "report/report.h"
#include "session/promise.h"
#include "train/trainer.h"

typedef struct inquiry {
    lt_trainer *trainer;
    int64_t batch, other_batch; /* the second is 0 if there is no other to check */
    lt_report *report;
    lt_memory_estimate *estimate;
} inquiry;

static lt_status promise_batch(const inquiry *self, int64_t batch, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_select_batch(trainer, batch);
    lt_lay_out_state(trainer);
    lt_make_step_key(trainer);
    lt_status status = lt_promise(trainer->session, self->report, self->estimate, error);
    if (status == LT_ERROR_DATA && batch > 0 && batch < lt_batch_size_at(&trainer->sampler, 0))
        lt_error_context(error, "an epoch's last batch is short, and can be dropped");
    LT_TRY(status);
    trainer->session->summary.spill_bytes += lt_spilled_state_bytes(trainer);
    return LT_OK;
}

/* Leaves the batch selected, and the summary with the larger needs of the two. */
static lt_status promise_both(const inquiry *self, lt_error *error) {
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
    summary->budget_bytes = lt_max(summary->budget_bytes, other.budget_bytes);
    summary->planned_bytes = lt_max(summary->planned_bytes, other.planned_bytes);
    summary->min_bytes = lt_max(summary->min_bytes, other.min_bytes);
    summary->spill_bytes = lt_max(summary->spill_bytes, other.spill_bytes);
    return status;
}

/* Only a graph tells for certain, and there may be none yet. */
static bool uses_float16(const lt_trainer *trainer) {
    lt_precision precision = trainer->session->options.precision;
    for (int i = 0; precision == LT_PRECISION_OF_MODEL && i < trainer->parameters.count; i++)
        if (trainer->parameters.items[i].tensor.dtype == LT_F16)
            return true;
    return precision == LT_PRECISION_FP16 || trainer->scale.used;
}

static bool could_be_leaner(lt_trainer *trainer) {
    lt_lay_out_state(trainer);
    if (trainer->state.file)
        return trainer->state.resident > trainer->statistic_bytes;
    bool updates_early = trainer->options.optimizer != LT_OPTIMIZER_NONE && trainer->options.clip_norm == 0;
    return updates_early && uses_float16(trainer) && !lt_lacks_room_for_gradients(trainer);
}

static lt_status promise_fitting(const inquiry *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_status status = promise_both(self, error);
    if (status != LT_ERROR_BUDGET || !could_be_leaner(trainer))
        return status;
    trainer->lean = true;
    /* A state that exists moves first, since the planner is about to count on its memory. */
    if (trainer->state.exists)
        LT_TRY(lt_make_state(trainer, error));
    status = promise_both(self, error);
    trainer->lean = status == LT_OK || trainer->state.exists;
    return status;
}

/* The smallest budget is the lean state's, whatever this budget can afford. */
static lt_status promise_with_floor(const inquiry *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_summary *summary = &trainer->session->summary;
    if (!self->report || !could_be_leaner(trainer))
        return promise_fitting(self, error);
    trainer->lean = true;
    lt_status status = promise_both(self, error);
    trainer->lean = false;
    lt_cache_release(&trainer->session->cache); /* those plans would count, and will never run */
    if (status != LT_OK && status != LT_ERROR_BUDGET)
        return status;
    int64_t floor = summary->min_bytes;
    lt_floor lean = self->estimate->floor;
    LT_TRY(promise_fitting(self, error));
    if (floor < summary->min_bytes) {
        summary->min_bytes = floor;
        self->estimate->floor = lean;
    }
    return LT_OK;
}

/* Asks for the batch at `position`, and for the epoch's other size too if `both`. */
static inquiry inquire(lt_trainer *trainer, int64_t position, bool both) {
    const lt_sampler *sampler = &trainer->sampler;
    inquiry self = {.trainer = trainer};
    if (trainer->job != LT_WHOLE_STEP)
        return self;
    int64_t first = lt_batch_size_at(sampler, 0);
    int64_t last = lt_batch_size_at(sampler, (lt_batches_in_epoch(sampler) - 1) * sampler->batch);
    self.batch = lt_batch_size_at(sampler, position);
    if (both && first != last)
        self.other_batch = self.batch == first ? last : first;
    return self;
}

lt_status lt_promise_step(lt_purpose *purpose, lt_memory_estimate *estimate, lt_error *error) {
    lt_trainer *trainer = lt_trainer_of(purpose);
    LT_TRY(lt_open_feeds(trainer, true, error));
    inquiry self = inquire(trainer, trainer->sampler.position, trainer->checked_samples != trainer->sampler.samples);
    self.estimate = estimate;
    LT_TRY(promise_fitting(&self, error));
    LT_TRY(lt_check_roles(trainer, error));
    trainer->checked_samples = trainer->sampler.samples;
    return lt_make_state(trainer, error);
}

static lt_status conclude(const inquiry *self, lt_error *error) {
    const lt_trainer *trainer = self->trainer;
    lt_setting setting = {.trains = true, .weight_bytes = lt_min(trainer->state.resident, trainer->weight_bytes)};
    setting.optimizer_bytes = trainer->state.resident - setting.weight_bytes;
    return lt_conclude_report(trainer->session, self->estimate, setting, self->report, error);
}

static lt_status plan(lt_trainer *trainer, lt_report *report, lt_error *error) {
    trainer->job = LT_FORWARD_FIRST;
    for (int i = 0; i < trainer->session->output_count; i++)
        trainer->job = trainer->goals[i].loss == LT_LOSS_NONE ? trainer->job : LT_WHOLE_STEP;
    LT_TRY(lt_open_feeds(trainer, false, error));
    lt_memory_estimate estimate;
    inquiry self = inquire(trainer, 0, true);
    self.report = report;
    self.estimate = &estimate;
    LT_TRY(promise_with_floor(&self, error));
    trainer->checked_samples = trainer->sampler.samples;
    if (!report)
        return lt_check_roles(trainer, error);
    lt_error obstacle; /* A report moves nothing, and is useful before the roles are settled. */
    if (lt_check_roles(trainer, &obstacle) != LT_OK)
        lt_trainer_warn(trainer, "%s", obstacle.message);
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
    lt_status status = plan(trainer, made, error);
    lt_close_files(trainer->session);
    if (status == LT_OK && report)
        *report = made;
    else
        lt_report_free(made);
    return status;
}
