#include "session/promise.h"

#include "report/report.h"
#include "report/split.h"

bool lt_recall_estimate(const lt_prepared *first, lt_memory_estimate *estimate) {
    if (!first || !first->estimate.phases)
        return false;
    *estimate = first->estimate;
    return true;
}

lt_prepare_options lt_make_room_for_dry_run(lt_session *session, lt_report *report) {
    int64_t budget = session->options.budget_bytes;
    bool smallest = budget == LT_BUDGET_SMALLEST;
    /* The smallest budget is not known yet, so nothing in the cache is certain to fit in it. */
    int64_t host_budget = lt_host_budget(session);
    if (host_budget == LT_BUDGET_SMALLEST)
        lt_cache_set_ceiling(&session->cache, 0);
    lt_cache_set_ceiling(&session->cache, host_budget == LT_BUDGET_SMALLEST
                                              ? LT_NO_LIMIT
                                              : host_budget - lt_session_fixed_bytes(session));
    return (lt_prepare_options){.preferred = budget,
                                .budget = smallest ? LT_NO_LIMIT : budget,
                                .dry = true,
                                .find_floor = report != NULL,
                                .report = report};
}

void lt_start_dry_run(const lt_prepare_options *options, lt_memory_estimate *estimate) {
    *estimate = (lt_memory_estimate){.budget = options->budget, .preferred = options->preferred};
    if (options->report)
        lt_report_clear(options->report);
}

lt_status lt_count_phase(const lt_prepare_options *options, const lt_prepared *prepared, int64_t carried_bytes,
                         lt_memory_estimate *estimate, lt_error *error) {
    estimate->phases++;
    estimate->peak = lt_max(estimate->peak, prepared->peak);
    estimate->host_peak = lt_max(estimate->host_peak, prepared->host_peak);
    if (prepared->floor.bytes > estimate->floor.bytes)
        estimate->floor = prepared->floor;
    if (!prepared->plan)
        return LT_OK;
    estimate->spill_bytes = lt_max(estimate->spill_bytes, lt_disk_spill_bytes(prepared));
    lt_add_traffic(&estimate->traffic, prepared->traffic);
    estimate->seconds += prepared->plan->seconds;
    if (!options->report)
        return LT_OK;
    LT_TRY(lt_report_add_plan(options->report, prepared->plan, estimate->phases - 1, NULL, error));
    return lt_report_split(options->report, prepared->plan, prepared->running,
                           prepared->plan->machine.backend->device ? 0 : carried_bytes, error);
}

void lt_end_dry_phase(lt_session *session, lt_prepared *prepared, bool keep) {
    if (keep && prepared->first && prepared->plan)
        lt_cache_add(&session->cache, prepared);
    else
        lt_prepared_free(prepared);
}

lt_status lt_estimate_only_phase(lt_preparation *preparation, const lt_key *key, const lt_phase *phase,
                                 int64_t held_bytes, lt_prepared **prepared, lt_memory_estimate *estimate,
                                 lt_error *error) {
    lt_session *session = preparation->session;
    const lt_prepare_options *options = &preparation->options;
    lt_start_dry_run(options, estimate);
    if (!options->report && (*prepared = lt_cache_find(&session->cache, key))) {
        lt_graph_release(phase->graph);
        return lt_count_phase(options, *prepared, held_bytes, estimate, error);
    }
    LT_TRY(lt_optimise_phase(preparation, key, phase, NULL, error));
    LT_TRY(lt_plan_phase(preparation, prepared, error));
    lt_status status = lt_count_phase(options, *prepared, held_bytes, estimate, error);
    lt_end_dry_phase(session, *prepared, true);
    *prepared = lt_cache_find(&session->cache, key);
    return status;
}

static int64_t whole(double count) {
    return count < 0x1p61 ? (int64_t)count : INT64_C(1) << 61;
}

void lt_summarise_traffic(lt_summary *summary, lt_traffic traffic) {
    summary->moved_bytes += whole(traffic.moved_bytes);
    summary->link_bytes += whole(traffic.link_bytes);
    summary->launches += whole(traffic.launches);
}

lt_status lt_make_promise(lt_session *session, lt_prepared *first, bool found_floor, lt_memory_estimate *estimate,
                          lt_error *error) {
    if (session->options.budget_bytes == LT_BUDGET_SMALLEST && !estimate->unbounded)
        estimate->budget = estimate->floor.bytes;
    LT_TRY(lt_check_host_budget(session, estimate->host_peak, error));
    if (estimate->peak > estimate->budget)
        return lt_refuse_budget(session, estimate->budget, &estimate->floor, error);
    bool on_device = lt_session_device(session) != NULL;
    int64_t host_budget = on_device ? lt_host_budget(session) : estimate->budget;
    int64_t host_peak = on_device ? estimate->host_peak : estimate->peak;
    estimate->headroom = lt_min(estimate->headroom, host_budget - host_peak);
    if (first)
        first->estimate = *estimate;
    int64_t other_plans = lt_cache_limit(&session->cache, lt_cache_allowance(host_budget));
    int64_t host_promise = lt_min(host_peak + lt_max(estimate->headroom, other_plans) + estimate->slack, host_budget);
    lt_heap_limit_spares(&session->heap,
                         lt_min(session->cache.spares.ceiling, host_promise - lt_session_fixed_bytes(session)));
    lt_summary *summary = &session->summary;
    summary->budget_bytes = estimate->budget;
    summary->planned_bytes = on_device ? estimate->peak : host_promise;
    summary->host_bytes = on_device ? host_promise : 0;
    summary->moved_bytes = summary->link_bytes = summary->launches = 0;
    summary->window_runs = summary->chunk_frames = summary->delay_frames = summary->state_bytes = 0;
    lt_summarise_traffic(summary, estimate->traffic);
    summary->min_bytes = found_floor ? estimate->floor.bytes : 0;
    summary->spill_bytes = estimate->spill_bytes + session->lent_spill_bytes;
    summary->estimated_seconds = estimate->seconds;
    summary->data_dependent = estimate->phases > 1 || estimate->unbounded;
    return LT_OK;
}

lt_prepare_options lt_real_run_options(const lt_memory_estimate *estimate, lt_report *profile) {
    return (lt_prepare_options){
        .preferred = estimate->preferred, .budget = estimate->budget, .spare = estimate->headroom, .report = profile};
}
