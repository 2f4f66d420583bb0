#include "session/execute.h"

#include "base/options.h"
#include "report/report.h"
#include "session/disk_room.h"
#include "session/failure.h"
#include "session/ports.h"

/* ---- Progress ---- */

/* Returns false if the caller cancels. */
static bool report_share(lt_run *run, double share) {
    bool paced = run->options.progress_seconds > 0;
    if (paced && lt_now() < run->next_progress)
        return true;
    bool goes_on = run->options.progress(run->options.user, share);
    if (paced)
        run->next_progress = lt_now() + run->options.progress_seconds;
    return goes_on || run->must_finish;
}

static bool report_seconds(lt_run *run, double seconds) {
    return report_share(run, seconds < run->estimate.seconds ? seconds / run->estimate.seconds : 1);
}

static bool report_phase(void *user, double done) {
    lt_run *run = user;
    return report_seconds(run, run->seconds_done + done * run->session->cache.in_use->plan->seconds);
}

static bool report_planning(void *user) {
    return report_share(user, 0);
}

/* ---- Phases ---- */

static int64_t *host_promise(lt_session *session) {
    return lt_session_device(session) ? &session->summary.host_bytes : &session->summary.planned_bytes;
}

/* Only a phase that the dry run could not bound raises the promise, and never past the budget. */
static void raise_promise(lt_session *session, int64_t bytes, int64_t host_bytes) {
    session->summary.planned_bytes = lt_max(session->summary.planned_bytes, bytes);
    session->summary.host_bytes = lt_max(session->summary.host_bytes, host_bytes);
    lt_cache_set_ceiling(&session->cache, *host_promise(session) - lt_session_fixed_bytes(session));
}

lt_status lt_begin_phase(lt_run *run, lt_prepared *prepared, int64_t spilled_bytes, lt_storage *slots,
                         lt_error *error) {
    lt_session *session = run->session;
    const lt_phase *phase = &prepared->phase;
    session->cache.in_use = prepared;
    run->phases++;
    if (prepared->first)
        prepared->estimate = run->estimate;
    raise_promise(session, prepared->peak, prepared->host_peak);
    int64_t spill_bytes = lt_max(run->estimate.spill_bytes, lt_disk_spill_bytes(prepared) + spilled_bytes);
    LT_TRY(lt_check_disk_room(session, phase, spill_bytes, error));
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++)
        if (run->writes_outputs && result->slot < lt_binding_count(session))
            LT_TRY(lt_place_output(session, result, &slots[result->slot], error));
    LT_TRY(lt_cache_fit_arena(&session->cache, error));
    if (run->profile)
        LT_TRY(lt_report_add_plan(run->profile, prepared->plan, run->phases - 1, &run->task_seconds, error));
    run->warm = lt_cache_set_warm(&session->cache, false);
    return LT_OK;
}

static lt_status hand_over(void *user, int slot, const lt_storage *storage, lt_error *error) {
    const lt_execute_request *request = ((const lt_run *)user)->request;
    return request->take(request->user, slot, storage, error);
}

lt_status lt_execute_phase(lt_run *run, const lt_execute_request *request, lt_error *error) {
    const lt_session *session = run->session;
    lt_storage spill = {.memory = session->cache.spill.memory};
    spill.file = spill.memory ? NULL : session->spill;
    lt_execution execution = {.arena = lt_cache_arena(&session->cache),
                              .warm = run->warm,
                              .slots = request->slots,
                              .spill = spill,
                              .threads = session->threads,
                              .progress = run->options.progress ? report_phase : NULL,
                              .user = run,
                              .take = request->take ? hand_over : NULL,
                              .half = request->half,
                              .task_seconds = request->untimed ? NULL : run->task_seconds};
    run->request = request;
    run->warm = false;
    run->session->cache.precedents.runs++;
    lt_status status = lt_execute(session->cache.in_use->plan, &execution, error);
    run->request = NULL;
    run->failed_node = execution.failed_node;
    run->gradient_overflowed = execution.gradient_overflowed;
    return status;
}

lt_status lt_end_phase(lt_run *run, lt_status status, lt_error *error) {
    lt_cache *cache = &run->session->cache;
    const lt_prepared *prepared = cache->in_use;
    if (status == LT_OK)
        lt_cache_set_warm(cache, true);
    cache->in_use = NULL;
    if (status != LT_OK) {
        lt_name_failed_node(run->session, run->failed_node, error);
        return status;
    }
    run->seconds_done += prepared->plan->seconds;
    if (run->profile)
        lt_report_add_times(run->profile, prepared->plan, run->task_seconds);
    return LT_OK;
}

/* ---- Runs ---- */

static void forget_results(const lt_run *run) {
    lt_session *session = run->session;
    for (int i = 0; run->writes_outputs && i < session->output_count; i++)
        session->bindings[session->input_count + i].actual = (lt_tensor_info){0};
}

lt_status lt_begin_run(lt_run *run, lt_session *session, const lt_run_options *options, bool writes_outputs,
                       lt_error *error) {
    *run = (lt_run){.session = session, .writes_outputs = writes_outputs};
    LT_TRY(lt_copy_options(&run->options, sizeof run->options, options, error));
    if (run->options.profile)
        *run->options.profile = NULL;
    if (!session)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_run needs a session");
    forget_results(run);
    lt_allow_for_profiles(session, run->options.profile != NULL);
    /* Planning has no steps to report after, so only a callback with an interval hears of it. */
    if (run->options.progress && run->options.progress_seconds > 0) {
        session->poll = (lt_poll){report_planning, run};
        run->next_progress = lt_now() + run->options.progress_seconds;
    }
    return LT_OK;
}

lt_status lt_start_work(lt_run *run, lt_error *error) {
    lt_session *session = run->session;
    session->poll = (lt_poll){0};
    run->next_progress = 0;
    raise_promise(session, 0, 0);
    if (run->options.progress && !report_seconds(run, 0))
        return lt_fail(error, LT_ERROR_CANCELLED, "the run was cancelled");
    if (run->options.profile)
        LT_TRY(lt_report_new(session->model, &run->profile, error));
    return run->writes_outputs ? lt_create_outputs(session, error) : LT_OK;
}

static void complete_summary(const lt_run *run) {
    lt_summary *summary = &run->session->summary;
    /* A plan with very many tasks for each layer outgrows the allowance for profiles, and the summary must show that.
     */
    if (run->profile)
        *host_promise(run->session) +=
            lt_max(2 * lt_report_own_bytes(run->profile) - run->session->profile_allowance, 0);
    if (summary->budget_bytes == LT_NO_LIMIT)
        summary->budget_bytes = summary->planned_bytes;
}

lt_status lt_end_run(lt_run *run, lt_status status, lt_error *error) {
    lt_session *session = run->session;
    session->poll = (lt_poll){0};
    if (status == LT_OK) {
        complete_summary(run);
        status = lt_commit_outputs(session, error);
    }
    lt_close_files(session);
    lt_allow_for_profiles(session, false);
    if (status != LT_OK) {
        forget_results(run);
        lt_report_free(run->profile);
    } else if (run->options.profile) {
        *run->options.profile = run->profile;
    }
    return status;
}
