#include "api/promise.h"

#include "api/tour.h"
#include "report/report.h"

static lt_status count_phase(const lt_tour *tour, const lt_prepared *prepared, lt_outlook *outlook, lt_error *error) {
    outlook->phases = tour->phases;
    outlook->peak = lt_max(outlook->peak, prepared->peak);
    if (tour->floor.bytes > outlook->floor.bytes)
        outlook->floor = tour->floor;
    if (!prepared->plan)
        return LT_OK;
    outlook->spill_bytes = lt_max(outlook->spill_bytes, prepared->plan->spill_bytes);
    outlook->seconds += prepared->plan->seconds;
    lt_report *report = tour->terms.report;
    if (!report)
        return LT_OK;
    LT_TRY(lt_report_add_plan(report, prepared->plan, tour->phases - 1, NULL, error));
    return lt_report_split(report, prepared->plan, prepared->running, tour->carried_bytes, error);
}

/* Goes on past a phase that does not fit, since a later one may need more still. */
static lt_status tour_phases(lt_tour *tour, bool keep_first, lt_outlook *outlook, lt_error *error) {
    for (bool last = false; !last;) {
        lt_prepared *prepared;
        lt_status status = lt_tour_next(tour, &prepared, error);
        outlook->unbounded = tour->lowering_failed && tour->phases > 1;
        if (status != LT_OK)
            return outlook->unbounded && !tour->terms.report ? LT_OK : status;
        last = prepared->phase.last;
        if (prepared->first && !last) {
            /* The first plan is held while the others are made, and for later runs so are they. */
            bool single_run = tour->session->options.single_run;
            outlook->headroom = prepared->heap.live + (single_run ? 0 : lt_cache_allowance(tour->terms.budget));
        }
        status = count_phase(tour, prepared, outlook, error);
        if (status == LT_OK)
            status = lt_tour_finish_phase(tour, &prepared->phase, error);
        if (keep_first && prepared->first && prepared->plan)
            lt_cache_add(&tour->session->cache, prepared);
        else
            lt_prepared_free(prepared);
        LT_TRY(status);
    }
    return LT_OK;
}

static lt_status tour_dry(lt_session *session, lt_terms terms, bool keep_first, lt_outlook *outlook, lt_error *error) {
    *outlook = (lt_outlook){.budget = terms.budget, .preferred = terms.preferred};
    terms.dry = true;
    if (terms.report)
        lt_report_clear(terms.report);
    lt_tour tour;
    lt_status status = lt_tour_start(&tour, session, &terms, error);
    if (status == LT_OK)
        status = tour_phases(&tour, keep_first, outlook, error);
    outlook->carry_limit = session->spill ? tour.large_peak : LT_NO_LIMIT;
    outlook->spill_bytes += tour.spilled_bytes;
    lt_tour_end(&tour);
    if (status != LT_OK && outlook->unbounded)
        lt_error_context(error, "no peak can be promised; a run holds each part to the budget as it comes");
    return status;
}

/* The terms under which the smallest budget is found: whatever can be spilled is. */
static lt_terms lean_terms(const lt_session *session, int64_t budget, lt_report *report) {
    return (lt_terms){.preferred = budget,
                      .budget = budget,
                      .carry_limit = session->spill ? 0 : LT_NO_LIMIT,
                      .find_floor = report != NULL,
                      .report = report};
}

static lt_status look_smallest(lt_session *session, lt_report *report, lt_outlook *outlook, lt_error *error) {
    lt_terms terms = lean_terms(session, LT_NO_LIMIT, report);
    terms.preferred = LT_BUDGET_SMALLEST;
    LT_TRY(tour_dry(session, terms, true, outlook, error));
    if (outlook->unbounded)
        return LT_OK;
    lt_floor floor = outlook->floor;
    /* One phase sets the floor, and the others can be faster within it. */
    if (outlook->phases > 1)
        LT_TRY(tour_dry(session, lean_terms(session, floor.bytes, report), true, outlook, error));
    outlook->floor = floor;
    outlook->budget = floor.bytes;
    return LT_OK;
}

static lt_status look_within(lt_session *session, int64_t budget, lt_report *report, lt_outlook *outlook,
                             lt_error *error) {
    lt_terms lean = lean_terms(session, budget, report), roomy = lean;
    roomy.carry_limit = session->spill ? budget / 2 : LT_NO_LIMIT;
    LT_TRY(tour_dry(session, roomy, true, outlook, error));
    if (!session->spill || outlook->carry_limit == 0)
        return LT_OK;
    if (outlook->peak > budget)
        return tour_dry(session, lean, true, outlook, error);
    if (report) {
        lt_outlook spilled;
        lean.report = NULL;
        LT_TRY(tour_dry(session, lean, false, &spilled, error));
        if (spilled.floor.bytes < outlook->floor.bytes)
            outlook->floor = spilled.floor;
    }
    return LT_OK;
}

static lt_status find_first_phase(lt_session *session, lt_prepared **first, lt_error *error) {
    lt_tour tour;
    lt_status status = lt_tour_start(&tour, session, &(lt_terms){0}, error);
    *first = status == LT_OK ? lt_cache_find(&session->cache, &tour.key) : NULL;
    lt_tour_end(&tour);
    return status;
}

static lt_status look_anew(lt_session *session, lt_report *report, lt_outlook *outlook, lt_error *error) {
    int64_t budget = session->options.budget_bytes;
    /* A trainer promises one peak for all its steps, which planning beside an earlier step's arena would pass. */
    if (session->purpose)
        lt_cache_drop_arena(&session->cache);
    if (budget == LT_BUDGET_SMALLEST) {
        lt_cache_set_ceiling(&session->cache, 0);
        lt_cache_set_ceiling(&session->cache, LT_NO_LIMIT);
        LT_TRY(look_smallest(session, report, outlook, error));
    } else {
        lt_cache_set_ceiling(&session->cache, budget - lt_session_fixed_bytes(session));
        LT_TRY(look_within(session, budget, report, outlook, error));
    }
    if (outlook->peak > outlook->budget)
        return lt_refuse_budget(session, outlook->budget, &outlook->floor, error);
    outlook->headroom = lt_min(outlook->headroom, outlook->budget - outlook->peak);
    return LT_OK;
}

lt_status lt_promise(lt_session *session, lt_report *report, lt_outlook *outlook, lt_error *error) {
    lt_prepared *first;
    LT_TRY(find_first_phase(session, &first, error));
    if (first && first->outlook.phases && !report) {
        *outlook = first->outlook;
    } else {
        LT_TRY(look_anew(session, report, outlook, error));
        LT_TRY(find_first_phase(session, &first, error));
        if (first)
            first->outlook = *outlook;
    }
    int64_t others = lt_cache_limit(&session->cache, lt_cache_allowance(outlook->budget));
    lt_summary *summary = &session->summary;
    summary->budget_bytes = outlook->budget;
    summary->planned_bytes = lt_min(outlook->peak + lt_max(outlook->headroom, others), outlook->budget);
    summary->min_bytes = report ? outlook->floor.bytes : 0;
    summary->spill_bytes = outlook->spill_bytes + session->lent_spill_bytes;
    summary->estimated_seconds = outlook->seconds;
    summary->data_dependent = outlook->phases > 1 || outlook->unbounded;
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
    lt_outlook outlook;
    LT_TRY(lt_report_new(session->model, &made, error));
    lt_status status = lt_open_inputs(session, false, error);
    if (status == LT_OK)
        status = lt_promise(session, made, &outlook, error);
    if (status == LT_OK)
        status = lt_conclude_report(session, &outlook, (lt_setting){0}, made, error);
    lt_close_files(session);
    if (status == LT_OK && report)
        *report = made;
    else
        lt_report_free(made);
    return status;
}
