#include "session/promise.h"

#include "report/report.h"
#include "session/phase_loop.h"

static lt_status count_phase(const lt_phase_loop *loop, const lt_prepared *prepared, lt_memory_estimate *estimate,
                             lt_error *error) {
    estimate->phases = loop->phases;
    estimate->peak = lt_max(estimate->peak, prepared->peak);
    if (loop->floor.bytes > estimate->floor.bytes)
        estimate->floor = loop->floor;
    if (!prepared->plan)
        return LT_OK;
    estimate->spill_bytes = lt_max(estimate->spill_bytes, prepared->plan->spill_bytes);
    estimate->seconds += prepared->plan->seconds;
    lt_report *report = loop->options.report;
    if (!report)
        return LT_OK;
    LT_TRY(lt_report_add_plan(report, prepared->plan, loop->phases - 1, NULL, error));
    return lt_report_split(report, prepared->plan, prepared->running, loop->carried_bytes, error);
}

/* Goes on past a phase that does not fit, since a later one may need more still. */
static lt_status loop_phases(lt_phase_loop *loop, bool keep_first, lt_memory_estimate *estimate, lt_error *error) {
    for (bool last = false; !last;) {
        lt_prepared *prepared;
        lt_status status = lt_phase_loop_next(loop, &prepared, error);
        estimate->unbounded = loop->lowering_failed && loop->phases > 1;
        if (status != LT_OK)
            return estimate->unbounded && !loop->options.report ? LT_OK : status;
        last = prepared->phase.last;
        if (prepared->first && !last) {
            /* The first plan is held while the others are made, and for later runs so are they. */
            bool single_run = loop->session->options.single_run;
            estimate->headroom = prepared->heap.live + (single_run ? 0 : lt_cache_allowance(loop->options.budget));
        }
        status = count_phase(loop, prepared, estimate, error);
        if (status == LT_OK)
            status = lt_phase_loop_finish_phase(loop, &prepared->phase, error);
        if (keep_first && prepared->first && prepared->plan)
            lt_cache_add(&loop->session->cache, prepared);
        else
            lt_prepared_free(prepared);
        LT_TRY(status);
    }
    return LT_OK;
}

static lt_status run_dry_loop(lt_session *session, lt_loop_options options, bool keep_first,
                              lt_memory_estimate *estimate, lt_error *error) {
    *estimate = (lt_memory_estimate){.budget = options.budget, .preferred = options.preferred};
    options.dry = true;
    if (options.report)
        lt_report_clear(options.report);
    lt_phase_loop loop;
    lt_status status = lt_phase_loop_start(&loop, session, &options, error);
    if (status == LT_OK)
        status = loop_phases(&loop, keep_first, estimate, error);
    estimate->carry_limit = session->spill ? loop.large_peak : LT_NO_LIMIT;
    estimate->spill_bytes += loop.spilled_bytes;
    lt_phase_loop_end(&loop);
    if (status != LT_OK && estimate->unbounded)
        lt_error_context(error, "no peak can be promised; a run holds each part to the budget as it comes");
    return status;
}

/* The options under which the smallest budget is found: whatever can be spilled is. */
static lt_loop_options lean_options(const lt_session *session, int64_t budget, lt_report *report) {
    return (lt_loop_options){.preferred = budget,
                             .budget = budget,
                             .carry_limit = session->spill ? 0 : LT_NO_LIMIT,
                             .find_floor = report != NULL,
                             .report = report};
}

static lt_status look_smallest(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error) {
    lt_loop_options options = lean_options(session, LT_NO_LIMIT, report);
    options.preferred = LT_BUDGET_SMALLEST;
    LT_TRY(run_dry_loop(session, options, true, estimate, error));
    if (estimate->unbounded)
        return LT_OK;
    lt_floor floor = estimate->floor;
    /* One phase sets the floor, and the others can be faster within it. */
    if (estimate->phases > 1)
        LT_TRY(run_dry_loop(session, lean_options(session, floor.bytes, report), true, estimate, error));
    estimate->floor = floor;
    estimate->budget = floor.bytes;
    return LT_OK;
}

static lt_status look_within(lt_session *session, int64_t budget, lt_report *report, lt_memory_estimate *estimate,
                             lt_error *error) {
    lt_loop_options lean = lean_options(session, budget, report), roomy = lean;
    roomy.carry_limit = session->spill ? budget / 2 : LT_NO_LIMIT;
    LT_TRY(run_dry_loop(session, roomy, true, estimate, error));
    if (!session->spill || estimate->carry_limit == 0)
        return LT_OK;
    if (estimate->peak > budget)
        return run_dry_loop(session, lean, true, estimate, error);
    if (report) {
        lt_memory_estimate spilled;
        lean.report = NULL;
        LT_TRY(run_dry_loop(session, lean, false, &spilled, error));
        if (spilled.floor.bytes < estimate->floor.bytes)
            estimate->floor = spilled.floor;
    }
    return LT_OK;
}

static lt_status find_first_phase(lt_session *session, lt_prepared **first, lt_error *error) {
    lt_phase_loop loop;
    lt_status status = lt_phase_loop_start(&loop, session, &(lt_loop_options){0}, error);
    *first = status == LT_OK ? lt_cache_find(&session->cache, &loop.key) : NULL;
    lt_phase_loop_end(&loop);
    return status;
}

static lt_status look_anew(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error) {
    int64_t budget = session->options.budget_bytes;
    /* A trainer promises one peak for all its steps, which planning beside an earlier step's arena would pass. */
    if (session->purpose)
        lt_cache_drop_arena(&session->cache);
    if (budget == LT_BUDGET_SMALLEST) {
        lt_cache_set_ceiling(&session->cache, 0);
        lt_cache_set_ceiling(&session->cache, LT_NO_LIMIT);
        LT_TRY(look_smallest(session, report, estimate, error));
    } else {
        lt_cache_set_ceiling(&session->cache, budget - lt_session_fixed_bytes(session));
        LT_TRY(look_within(session, budget, report, estimate, error));
    }
    if (estimate->peak > estimate->budget)
        return lt_refuse_budget(session, estimate->budget, &estimate->floor, error);
    estimate->headroom = lt_min(estimate->headroom, estimate->budget - estimate->peak);
    return LT_OK;
}

lt_status lt_promise(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error) {
    lt_prepared *first;
    LT_TRY(find_first_phase(session, &first, error));
    if (first && first->estimate.phases && !report) {
        *estimate = first->estimate;
    } else {
        LT_TRY(look_anew(session, report, estimate, error));
        LT_TRY(find_first_phase(session, &first, error));
        if (first)
            first->estimate = *estimate;
    }
    int64_t others = lt_cache_limit(&session->cache, lt_cache_allowance(estimate->budget));
    lt_summary *summary = &session->summary;
    summary->budget_bytes = estimate->budget;
    summary->planned_bytes = lt_min(estimate->peak + lt_max(estimate->headroom, others), estimate->budget);
    summary->min_bytes = report ? estimate->floor.bytes : 0;
    summary->spill_bytes = estimate->spill_bytes + session->lent_spill_bytes;
    summary->estimated_seconds = estimate->seconds;
    summary->data_dependent = estimate->phases > 1 || estimate->unbounded;
    return LT_OK;
}

lt_status lt_session_plan(lt_session *session, lt_report **report, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (report)
        *report = NULL;
    if (!session || session->purpose)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_plan needs a session that is not a trainer's");
    lt_report *made;
    lt_memory_estimate estimate;
    LT_TRY(lt_report_new(session->model, &made, error));
    lt_status status = lt_open_inputs(session, false, error);
    if (status == LT_OK)
        status = lt_promise(session, made, &estimate, error);
    if (status == LT_OK)
        status = lt_conclude_report(session, &estimate, (lt_setting){0}, made, error);
    lt_close_files(session);
    if (status == LT_OK && report)
        *report = made;
    else
        lt_report_free(made);
    return status;
}
