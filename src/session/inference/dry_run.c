#include "session/inference/dry_run.h"

#include "session/inference/phase_loop.h"
#include "session/promise.h"

typedef struct dry_run {
    lt_session *session;
    lt_prepare_options options;
    int64_t carry_limit;
    bool caches_first; /* True if the real run is to find the first phase's plan in the cache. */
} dry_run;

static int64_t host_budget(const dry_run *self) {
    return lt_session_device(self->session) ? lt_host_budget(self->session) : self->options.budget;
}

/* Goes on past a phase that does not fit, since a later one may need more still. */
static lt_status count_phases(const dry_run *self, lt_phase_loop *loop, lt_memory_estimate *estimate, lt_error *error) {
    lt_session *session = self->session;
    for (bool last = false; !last;) {
        lt_prepared *prepared;
        lt_status status = lt_phase_loop_next(loop, &prepared, error);
        estimate->unbounded = loop->lowering_failed && loop->phases > 1;
        if (status != LT_OK)
            return estimate->unbounded && !self->options.report ? LT_OK : status;
        last = prepared->phase.last;
        /* The first phase's plan is held while the others are made. If there will be more runs, all plans are held. */
        if (prepared->first && !last)
            estimate->headroom =
                prepared->heap.live + (session->options.single_run ? 0 : lt_cache_allowance(host_budget(self)));
        status = lt_count_phase(&self->options, prepared, loop->carried_bytes, estimate, error);
        if (status == LT_OK)
            status = lt_phase_loop_finish_phase(loop, &prepared->phase, error);
        lt_end_dry_phase(session, prepared, self->caches_first);
        LT_TRY(status);
    }
    return LT_OK;
}

static lt_status run_dry(const dry_run *self, lt_memory_estimate *estimate, lt_error *error) {
    lt_start_dry_run(&self->options, estimate);
    lt_phase_loop loop;
    lt_status status = lt_phase_loop_start(&loop, self->session, &self->options, self->carry_limit, error);
    if (status == LT_OK)
        status = count_phases(self, &loop, estimate, error);
    estimate->carry_limit = self->session->spill ? loop.large_peak : LT_NO_LIMIT;
    estimate->spill_bytes += loop.spilled_bytes;
    lt_phase_loop_end(&loop);
    if (status != LT_OK && estimate->unbounded)
        lt_error_context(error, "no peak can be promised; a run holds each part to the budget as it comes");
    return status;
}

static lt_status estimate_smallest(dry_run spilling, lt_memory_estimate *estimate, lt_error *error) {
    LT_TRY(run_dry(&spilling, estimate, error));
    if (estimate->unbounded || estimate->phases == 1)
        return LT_OK;
    /* One phase sets the floor. The others are planned again, since they can be faster within that much memory. */
    lt_floor floor = estimate->floor;
    spilling.options.preferred = spilling.options.budget = floor.bytes;
    LT_TRY(run_dry(&spilling, estimate, error));
    estimate->floor = floor;
    return LT_OK;
}

/* Carried tensors first get up to half of the budget. They are all spilled only if the phases do not fit otherwise. */
static lt_status estimate_within_budget(dry_run spilling, lt_memory_estimate *estimate, lt_error *error) {
    bool may_spill = spilling.session->spill != NULL;
    dry_run roomy = spilling;
    roomy.carry_limit = may_spill ? host_budget(&spilling) / 2 : LT_NO_LIMIT;
    LT_TRY(run_dry(&roomy, estimate, error));
    if (!may_spill || estimate->carry_limit == 0)
        return LT_OK;
    if (estimate->peak > spilling.options.budget || estimate->host_peak > host_budget(&spilling))
        return run_dry(&spilling, estimate, error);
    if (!spilling.options.report)
        return LT_OK;
    /* A report names the smallest budget, which may be that of a run that spills. */
    lt_memory_estimate spilled;
    spilling.options.report = NULL;
    spilling.caches_first = false;
    LT_TRY(run_dry(&spilling, &spilled, error));
    if (spilled.floor.bytes < estimate->floor.bytes)
        estimate->floor = spilled.floor;
    return LT_OK;
}

/* A session that plans again after a run is likely to meet further shapes. */
static bool varies(const lt_session *session) {
    return session->finished_runs > 0 && session->options.budget_bytes != LT_BUDGET_SMALLEST;
}

static lt_status estimate_anew(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error) {
    dry_run spilling = {.session = session,
                        .options = lt_make_room_for_dry_run(session, report),
                        .carry_limit = session->spill ? 0 : LT_NO_LIMIT,
                        .caches_first = true};
    if (varies(session))
        lt_cache_expect_planning(&session->cache);
    return session->options.budget_bytes == LT_BUDGET_SMALLEST ? estimate_smallest(spilling, estimate, error)
                                                               : estimate_within_budget(spilling, estimate, error);
}

/* Sets `first` to NULL if the cache does not have the phase. */
static lt_status find_first_phase(lt_session *session, lt_prepared **first, lt_error *error) {
    lt_phase_loop loop;
    lt_status status = lt_phase_loop_start(&loop, session, &(lt_prepare_options){0}, 0, error);
    *first = status == LT_OK ? lt_cache_find(&session->cache, &loop.key.key) : NULL;
    lt_phase_loop_end(&loop);
    return status;
}

lt_status lt_promise_inference(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error) {
    lt_prepared *first;
    LT_TRY(find_first_phase(session, &first, error));
    if (report || !lt_recall_estimate(first, estimate)) {
        LT_TRY(estimate_anew(session, report, estimate, error));
        LT_TRY(find_first_phase(session, &first, error));
        estimate->slack = first && varies(session) ? lt_cache_slack(&session->cache, first) : 0;
    }
    return lt_make_promise(session, first, report != NULL, estimate, error);
}
