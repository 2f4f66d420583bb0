/* A run: the promise first, then the phases for real, then the output files. */
#include "report/report.h"
#include "session/blame.h"
#include "session/phase_loop.h"
#include "session/promise.h"
#include "session/space.h"

typedef struct run {
    lt_session *session;
    lt_run_options options;
    lt_memory_estimate estimate;
    lt_phase_loop loop;
    lt_report *profile;
    double seconds_done, phase_seconds; /* as estimated */
    double next_progress;               /* by the clock */
} run;

static bool makes_outputs(const lt_session *session) {
    return !session->purpose || !session->purpose->without_outputs;
}

static bool report_share(run *self, double share) {
    bool paced = self->options.progress_seconds > 0;
    if (paced && lt_now() < self->next_progress)
        return true;
    bool goes_on = self->options.progress(self->options.user, share);
    if (paced)
        self->next_progress = lt_now() + self->options.progress_seconds;
    return goes_on;
}

static bool report_progress(void *user, double done) {
    run *self = user;
    double total = self->estimate.seconds, so_far = self->seconds_done + done * self->phase_seconds;
    return report_share(self, so_far < total ? so_far / total : 1);
}

static bool report_planning(void *user) {
    return report_share(user, 0);
}

/* Only a phase that the dry loop could not bound may raise the promise, and never past the budget. */
static void raise_promise(lt_session *session, int64_t bytes) {
    session->summary.planned_bytes = lt_max(session->summary.planned_bytes, bytes);
    lt_cache_set_ceiling(&session->cache, session->summary.planned_bytes - lt_session_fixed_bytes(session));
}

static lt_status place_products(run *self, const lt_phase *phase, lt_error *error) {
    lt_session *session = self->session;
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++) {
        if (result->slot < session->input_count + session->output_count)
            LT_TRY(lt_place_output(session, result, &self->loop.slots[result->slot], error));
        else
            LT_TRY(lt_phase_loop_place(&self->loop, result, error));
    }
    return LT_OK;
}

static lt_status execute(run *self, const lt_prepared *prepared, lt_error *error) {
    lt_session *session = self->session;
    lt_cache *cache = &session->cache;
    lt_execution execution = {.arena = cache->arena.memory,
                              .warm = cache->warm == prepared,
                              .slots = self->loop.slots,
                              .spill = session->spill,
                              .threads = session->threads,
                              .progress = self->options.progress ? report_progress : NULL,
                              .user = self};
    if (self->profile)
        LT_TRY(
            lt_report_add_plan(self->profile, prepared->plan, self->loop.phases - 1, &execution.task_seconds, error));
    self->phase_seconds = prepared->plan->seconds;
    cache->warm = NULL;
    lt_status status = session->purpose ? session->purpose->execute(session->purpose, prepared->plan, &execution, error)
                                        : lt_execute(prepared->plan, &execution, error);
    if (status != LT_OK)
        lt_blame(session, execution.failed_node, error);
    LT_TRY(status);
    cache->warm = prepared;
    self->seconds_done += self->phase_seconds;
    if (self->profile)
        lt_report_add_times(self->profile, prepared->plan, execution.task_seconds);
    return LT_OK;
}

static lt_status run_phase(run *self, lt_prepared *prepared, lt_error *error) {
    lt_session *session = self->session;
    if (prepared->first)
        prepared->estimate = self->estimate;
    raise_promise(session, prepared->peak);
    int64_t spill_bytes = lt_max(self->estimate.spill_bytes, prepared->plan->spill_bytes + self->loop.spilled_bytes);
    LT_TRY(lt_check_space(session, &prepared->phase, spill_bytes, error));
    if (makes_outputs(session))
        LT_TRY(place_products(self, &prepared->phase, error));
    LT_TRY(lt_cache_fit_arena(&session->cache, error));
    LT_TRY(execute(self, prepared, error));
    return lt_phase_loop_finish_phase(&self->loop, &prepared->phase, error);
}

static lt_status run_phases(run *self, lt_error *error) {
    lt_cache *cache = &self->session->cache;
    for (bool last = false; !last;) {
        lt_prepared *prepared;
        LT_TRY(lt_phase_loop_next(&self->loop, &prepared, error));
        last = prepared->phase.last;
        cache->in_use = prepared;
        lt_status status = run_phase(self, prepared, error);
        cache->in_use = NULL;
        LT_TRY(status);
        if (!self->estimate.unbounded)
            self->loop.options.preferred = self->estimate.peak;
    }
    return LT_OK;
}

static lt_status run_loop(run *self, lt_error *error) {
    lt_loop_options options = {.preferred = self->estimate.preferred,
                               .budget = self->estimate.budget,
                               .carry_limit = self->estimate.carry_limit,
                               .report = self->profile};
    lt_status status = lt_phase_loop_start(&self->loop, self->session, &options, error);
    if (status == LT_OK)
        status = run_phases(self, error);
    lt_phase_loop_end(&self->loop);
    return status;
}

static lt_status promise(lt_session *session, lt_memory_estimate *estimate, lt_error *error) {
    if (session->purpose)
        return session->purpose->promise(session->purpose, estimate, error);
    LT_TRY(lt_open_inputs(session, true, error));
    return lt_promise(session, NULL, estimate, error);
}

/* Planning has no steps to report, so only a callback with an interval hears of it. */
static lt_status promise_polling(run *self, lt_error *error) {
    lt_session *session = self->session;
    if (self->options.progress && self->options.progress_seconds > 0) {
        session->poll = (lt_poll){report_planning, self};
        self->next_progress = lt_now() + self->options.progress_seconds;
    }
    lt_status status = promise(session, &self->estimate, error);
    session->poll = (lt_poll){0};
    self->next_progress = 0;
    return status;
}

static lt_status run_to_the_end(run *self, lt_error *error) {
    lt_session *session = self->session;
    lt_allow_for_profiles(session, self->options.profile != NULL);
    LT_TRY(promise_polling(self, error));
    raise_promise(session, 0);
    if (self->options.progress && !report_progress(self, 0))
        return lt_fail(error, LT_ERROR_CANCELLED, "the run was cancelled");
    if (self->options.profile)
        LT_TRY(lt_report_new(session->model, &self->profile, error));
    if (makes_outputs(session))
        LT_TRY(lt_create_outputs(session, error));
    LT_TRY(run_loop(self, error));
    if (self->profile) /* a plan with very many tasks for each layer outgrows the allowance, which must show */
        session->summary.planned_bytes +=
            lt_max(2 * lt_report_own_bytes(self->profile) - session->profile_allowance, 0);
    if (session->summary.budget_bytes == LT_NO_LIMIT)
        session->summary.budget_bytes = session->summary.planned_bytes;
    return lt_commit_outputs(session, error);
}

static void forget_results(lt_session *session) {
    for (int i = 0; makes_outputs(session) && i < session->output_count; i++)
        session->bindings[session->input_count + i].actual = (lt_tensor_info){0};
}

lt_status lt_run(lt_session *session, const lt_run_options *options, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    run self = {.session = session};
    LT_TRY(lt_copy_options(&self.options, sizeof self.options, options, error));
    if (self.options.profile)
        *self.options.profile = NULL;
    if (!session)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_run needs a session");
    forget_results(session);
    lt_status status = run_to_the_end(&self, error);
    lt_close_files(session);
    lt_allow_for_profiles(session, false);
    if (status != LT_OK) {
        forget_results(session);
        lt_report_free(self.profile);
    } else if (self.options.profile) {
        *self.options.profile = self.profile;
    }
    return status;
}

lt_status lt_session_run(lt_session *session, const lt_run_options *options, lt_error *error) {
    if (session && session->purpose)
        return lt_fail(error, LT_ERROR_USAGE, "a trainer's session runs only through the trainer");
    return lt_run(session, options, error);
}
