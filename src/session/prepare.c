#include "session/prepare.h"

#include <inttypes.h>
#include <stdio.h>

#include "exec/execute.h"
#include "passes/optimise.h"
#include "report/finish.h"
#include "report/report.h"
#include "session/failure.h"

lt_status lt_refuse_budget(lt_session *session, int64_t budget, const lt_floor *floor, lt_error *error) {
    lt_reset_summary(session);
    session->summary.budget_bytes = budget;
    session->summary.min_bytes = floor->bytes;
    char cause[400] = "";
    if (floor->layer != LT_NO_LAYER)
        snprintf(cause, sizeof cause, "; its largest buffer, of %.1f MiB, is for node '%.200s' (%.50s)",
                 (double)floor->layer_bytes / LT_MIB, lt_model_layer_name(session->model, floor->layer),
                 lt_model_layer_type(session->model, floor->layer));
    bool could_spill = !session->spill && session->machine.backend->spill_space == &lt_file_space;
    bool tiny = budget < LT_MIB / 10; /* The user has most likely left out the unit. */
    return lt_fail(error, LT_ERROR_BUDGET,
                   "%.400s: a budget of %.*f %s is too small: the smallest that works is %" PRId64 " MiB (%" PRId64
                   " bytes)%s%s",
                   lt_session_model_path(session), !tiny, (double)budget / (tiny ? 1 : LT_MIB), tiny ? "bytes" : "MiB",
                   lt_ceil_div(floor->bytes, LT_MIB), floor->bytes, cause,
                   could_spill ? ". With a spill directory it may be less" : "");
}

lt_status lt_check_host_budget(lt_session *session, int64_t peak, lt_error *error) {
    int64_t budget = session->options.host_budget_bytes;
    if (!lt_session_device(session) || peak <= budget)
        return LT_OK;
    lt_reset_summary(session);
    session->summary.host_bytes = peak;
    return lt_fail(error, LT_ERROR_BUDGET,
                   "%.400s: a budget of %.1f MiB for the host is too small: it needs %" PRId64 " MiB, of which %" PRId64
                   " are for the GPU's libraries",
                   lt_session_model_path(session), (double)budget / LT_MIB, lt_ceil_div(peak, LT_MIB),
                   lt_session_device(session)->host_bytes / LT_MIB);
}

lt_preparation lt_start_preparation(lt_session *session, const lt_prepare_options *options, bool first,
                                    int64_t carried_bytes) {
    session->work.peak = session->work.live;
    return (lt_preparation){.session = session,
                            .options = *options,
                            .first = first,
                            .carried_bytes = carried_bytes,
                            .lowering_base = lt_session_fixed_bytes(session) + carried_bytes};
}

/* ---- Optimising ---- */

static lt_status copy_phase(lt_preparation *self, const lt_key *key, const lt_phase *phase, const lt_model_sizes *sizes,
                            lt_error *error) {
    lt_prepared *prepared = self->prepared = lt_prepared_new(&self->session->heap, key, phase);
    if (!prepared)
        return lt_out_of_memory(error);
    prepared->first = self->first;
    if (!sizes)
        return LT_OK;
    size_t bytes = (size_t)self->session->model->layer_count * sizeof *sizes->layers;
    prepared->sizes = (lt_model_sizes){lt_zone_copy(&prepared->zone, sizes->layers, bytes), sizes->layerwise_bytes};
    return prepared->sizes.layers ? LT_OK : lt_out_of_memory(error);
}

lt_status lt_optimise_phase(lt_preparation *preparation, const lt_key *key, const lt_phase *phase,
                            const lt_model_sizes *sizes, lt_error *error) {
    lt_session *session = preparation->session;
    lt_graph_init(&preparation->graph, &session->work);
    lt_status status = copy_phase(preparation, key, phase, sizes, error);
    const lt_graph_pass *passes = session->machine.backend->passes;
    if (status == LT_OK &&
        lt_optimise_with(passes, phase->graph, session->options.precision, &preparation->graph, error) != LT_OK)
        status = lt_name_failed_layer(session, LT_NO_LAYER, error);
    lt_graph_release(phase->graph);
    if (status != LT_OK) {
        lt_graph_release(&preparation->graph);
        lt_prepared_free(preparation->prepared);
    }
    return status;
}

/* ---- Planning ---- */

static bool keeps_narrow_weights(const lt_graph *graph) {
    for (int id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op->packs && lt_dtype_bytes(graph->nodes[id]->dtype) < 4)
            return true;
    return false;
}

static lt_status try_plan(lt_preparation *self, const lt_plan_request *request, lt_error *error) {
    lt_prepared *prepared = self->prepared;
    return lt_plan_make(&self->graph, request, &prepared->heap, &prepared->plan, &prepared->floor, error);
}

/* All the host's memory that is held apart from the plan. */
static int64_t host_bytes_beside(const lt_preparation *self) {
    const lt_session *session = self->session;
    return lt_session_fixed_bytes(session) + self->carried_bytes + session->work.live + self->prepared->heap.live;
}

/* What the host's budget leaves for a device's plan and for what that spills. */
static int64_t host_room(const lt_preparation *self) {
    return lt_max(self->session->options.host_budget_bytes - host_bytes_beside(self), 1);
}

/* Adds up the weights and the tensors that depend on the data, and stops once that is more than `enough`. */
static int64_t bytes_of_everything(const lt_graph *graph, int64_t enough) {
    int64_t bytes = 0;
    for (int id = 0; id < graph->node_count && bytes <= enough; id++)
        bytes += graph->nodes[id]->constant && !lt_node_source(graph->nodes[id]) ? 0 : lt_node_bytes(graph->nodes[id]);
    return bytes;
}

/* Packing the weights would take most of a small phase's time in every run. So it keeps them in an arena of its own,
 * within what the promise has for the plans that are not running. */
static lt_status try_own_arena(lt_preparation *self, lt_plan_request request, lt_error *error) {
    const lt_prepare_options *options = &self->options;
    int64_t allowance = lt_cache_allowance(options->budget),
            room = options->dry ? allowance : lt_min(allowance, options->spare);
    if (self->prepared->phase.unpacks_weights || bytes_of_everything(&self->graph, room) > room / 2)
        return LT_ERROR_BUDGET;
    request.keep_weights = true;
    request.below_floor = false;
    request.limit_bytes = options->dry ? lt_min(request.limit_bytes, room) : room;
    lt_status status = try_plan(self, &request, error);
    self->prepared->has_own_arena = status == LT_OK;
    return status;
}

/* Plans within the preferred limit, or else at the floor. `beside` is what the budget has to hold apart from the plan.
 */
static lt_status plan_within(lt_preparation *self, int64_t beside, lt_tradeoffs *tradeoffs, lt_error *error) {
    lt_session *session = self->session;
    const lt_prepare_options *options = &self->options;
    const lt_prepared *prepared = self->prepared;
    bool smallest = options->preferred == LT_BUDGET_SMALLEST, only_phase = prepared->first && prepared->phase.last;
    bool on_device = lt_session_device(session) != NULL;
    lt_plan_request request = {
        .machine = session->machine,
        .limit_bytes = lt_max((smallest ? options->budget : options->preferred) - beside, 1),
        .host_limit = on_device && !session->spill ? host_room(self) : 0,
        .smallest = smallest,
        .below_floor = !options->dry && !prepared->first,
        .may_spill = session->spill || on_device,
        /* Large phases share the arena, so prepared weights can stay in it only if there is a single phase. Prepared
         * 4-bit weights would take eight times their size. */
        .keep_weights =
            (options->repeats || !session->options.single_run) && only_phase && !prepared->phase.unpacks_weights,
        .pauses = options->pauses,
        .find_floor = options->find_floor,
        .frugal = prepared->phase.unpacks_weights || keeps_narrow_weights(&self->graph),
        .precedents =
            options->may_vary && !on_device && !session->options.single_run ? &session->cache.precedents : NULL,
        .may_follow = session->finished_runs > 0, /* A session's first run has the plans that a report shows. */
        .tradeoffs = tradeoffs,
        .poll = session->poll,
    };
    /* A phase that filled the budget would evict the plans of the other phases, and every run would make them again. */
    bool has_others = !session->options.single_run && !only_phase && !on_device;
    lt_plan_request modest = request;
    modest.limit_bytes = options->budget - lt_cache_allowance(options->budget) - beside;
    modest.below_floor = false;
    lt_status status = LT_ERROR_BUDGET;
    if (has_others && !smallest)
        status = try_own_arena(self, request, error);
    if (status == LT_ERROR_BUDGET && has_others && !smallest && modest.limit_bytes > 0 &&
        modest.limit_bytes < request.limit_bytes)
        status = try_plan(self, &modest, error);
    if (status == LT_ERROR_BUDGET)
        status = try_plan(self, &request, error);
    if (status == LT_ERROR_BUDGET && prepared->floor.bytes <= options->budget - beside) {
        request.smallest = true;
        request.limit_bytes = prepared->floor.bytes;
        status = try_plan(self, &request, error);
    }
    return status;
}

/* With a device, the plan spills to the host's memory if there is room, and otherwise to the spill directory. */
static void account_for_host(lt_prepared *prepared, int64_t lowering_peak, int64_t beside, int64_t planning,
                             int64_t room) {
    const lt_plan *plan = prepared->plan;
    prepared->spills_to_host = plan && plan->spill_bytes > 0 && lt_plan_host_bytes(plan) <= room;
    int64_t running = !plan ? 0 : prepared->spills_to_host ? lt_plan_host_bytes(plan) : lt_plan_own_bytes(plan);
    prepared->host_peak = lt_max(lowering_peak, beside + lt_max(planning, running));
}

/* Sets the phase's plan, peak and floor. A phase that does not fit is no failure here, and is left without a plan. */
static lt_status plan_and_account(lt_preparation *self, lt_error *error) {
    const lt_session *session = self->session;
    lt_prepared *prepared = self->prepared;
    lt_floor *floor = &prepared->floor;
    int64_t lowering_peak = self->lowering_base + lt_max(session->work.peak + prepared->heap.live,
                                                         prepared->first ? session->loading_bytes : 0);
    bool on_device = lt_session_device(session) != NULL;
    int64_t host_beside = host_bytes_beside(self), room = host_room(self), heap_before = prepared->heap.live;
    int64_t beside = on_device ? lt_device_fixed_bytes(session) : host_beside;
    *floor = (lt_floor){.layer = LT_NO_LAYER};
    lt_tradeoffs tradeoffs = {0};
    bool reports = self->options.dry && self->options.report;
    lt_status status = plan_within(self, beside, reports ? &tradeoffs : NULL, error);
    if (status != LT_OK && status != LT_ERROR_BUDGET)
        return status;
    if (on_device) {
        account_for_host(prepared, lowering_peak, host_beside, prepared->heap.peak - heap_before, room);
        lowering_peak = 0; /* Lowering takes none of the device's memory. */
    }
    floor->bytes += beside;
    if (floor->bytes < lowering_peak)
        *floor = (lt_floor){.bytes = lowering_peak, .layer = LT_NO_LAYER, .seconds = floor->seconds};
    if (reports)
        lt_report_add_tradeoffs(self->options.report, &tradeoffs, beside, floor);
    if (status == LT_ERROR_BUDGET) {
        prepared->plan = NULL;
        prepared->peak = floor->bytes;
        return LT_OK;
    }
    if (on_device)
        prepared->traffic = lt_count_traffic(prepared->plan);
    /* The graph is freed before the arena is allocated. A later phase counts its graph all the same, because the real
     * run plans that phase again, within this figure. */
    prepared->running =
        beside + prepared->plan->resident_bytes - (prepared->first && !on_device ? self->graph.zone.bytes : 0);
    prepared->peak = lt_max(lowering_peak, lt_max(beside + prepared->plan->planning_bytes, prepared->running));
    return LT_OK;
}

/* Every failure names the model. */
static lt_status check_and_plan(lt_preparation *self, lt_error *error) {
    const lt_node *lacking = NULL;
    if (lt_graph_status(&self->graph, error) == LT_OK &&
        lt_check_kernels(self->session->machine.backend, &self->graph, &lacking, error) == LT_OK &&
        plan_and_account(self, error) == LT_OK)
        return LT_OK;
    return lt_name_failed_layer(self->session, lacking ? lacking->layer : LT_NO_LAYER, error);
}

lt_status lt_plan_phase(lt_preparation *preparation, lt_prepared **prepared, lt_error *error) {
    lt_session *session = preparation->session;
    const lt_prepare_options *options = &preparation->options;
    lt_prepared *made = preparation->prepared;
    lt_status status = check_and_plan(preparation, error);
    lt_graph_release(&preparation->graph);
    if (status == LT_OK && !options->dry && made->peak > options->budget)
        status = lt_refuse_budget(session, options->budget, &made->floor, error);
    if (status == LT_OK && !options->dry)
        status = lt_check_host_budget(session, made->host_peak, error);
    if (status != LT_OK) {
        lt_prepared_free(made);
        return status;
    }
    if (!options->dry)
        lt_cache_add(&session->cache, made);
    *prepared = made;
    return LT_OK;
}
