#include "api/tour.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/codecs.h"
#include "ops/random.h"
#include "passes/passes.h"
#include "report/report.h"

/* A carried tensor up to this size is never spilled. */
#define SMALL_BYTES (64 * LT_KIB)

/* What a dry tour adds to every phase but the first, for the answers that a real one holds. */
#define ANSWER_ALLOWANCE (64 * LT_KIB)

static int port_count(const lt_session *session) {
    return session->input_count + session->output_count;
}

/* ---- The key ---- */

static lt_status extend_key(lt_tour *tour, const void *bytes, size_t length, lt_error *error) {
    lt_key *key = &tour->key;
    if (!key->bytes || key->length + length > tour->key_capacity) {
        tour->key_capacity = 2 * (key->length + length);
        char *larger = LT_NEW(&tour->zone, char, (int64_t)tour->key_capacity);
        if (!larger)
            return lt_out_of_memory(error);
        key->bytes = key->bytes ? memcpy(larger, key->bytes, key->length) : larger;
    }
    memcpy(key->bytes + key->length, bytes, length);
    key->length += length;
    return LT_OK;
}

static bool output_in_memory(const lt_binding *output) {
    return output->to == LT_TO_MEMORY || output->to == LT_TO_ALLOCATOR;
}

static lt_status start_key(lt_tour *tour, lt_error *error) {
    const lt_session *session = tour->session;
    for (const lt_given *input = session->given; input < session->given + session->input_count; input++) {
        char kind[] = {(char)input->dtype, (char)input->shape.rank, input->column_major, input->in_memory};
        LT_TRY(extend_key(tour, kind, sizeof kind, error));
        LT_TRY(extend_key(tour, input->shape.dims, (size_t)input->shape.rank * sizeof(int64_t), error));
    }
    if (session->purpose)
        LT_TRY(extend_key(tour, session->purpose->key.bytes, session->purpose->key.length, error));
    for (const lt_binding *output = session->bindings + session->input_count;
         !session->purpose && output < session->bindings + port_count(session); output++) {
        bool kind[] = {output_in_memory(output), output->to == LT_TO_FILE};
        LT_TRY(extend_key(tour, kind, sizeof kind, error));
    }
    for (const lt_binding *binding = session->bindings; binding < session->bindings + port_count(session); binding++) {
        int32_t codec = lt_is_encoded(binding) ? binding->encoder_number : lt_is_sequential(binding);
        LT_TRY(extend_key(tour, &codec, sizeof codec, error));
    }
    int64_t fixed = lt_session_fixed_bytes(session);
    return extend_key(tour, &fixed, sizeof fixed, error);
}

/* ---- Slots ---- */

static lt_status reach_slot(lt_tour *tour, int slot, lt_error *error) {
    if (slot < tour->slot_count)
        return LT_OK;
    int count = 2 * slot + 2;
    lt_storage *slots = LT_NEW(&tour->zone, lt_storage, count);
    lt_carried *carried = LT_NEW(&tour->zone, lt_carried, count);
    if (!slots || !carried)
        return lt_out_of_memory(error);
    for (int i = 0; i < tour->slot_count; i++) {
        slots[i] = tour->slots[i];
        carried[i] = tour->carried[i];
    }
    tour->slots = slots;
    tour->carried = carried;
    tour->slot_count = count;
    return LT_OK;
}

static void count_carried(lt_tour *tour, const lt_carried *tensor, int sign) {
    if (!tensor->in_memory)
        return;
    tour->carried_bytes += sign * lt_heap_rounded(tensor->bytes);
    tour->large_bytes += tensor->bytes > SMALL_BYTES ? sign * tensor->bytes : 0;
    tour->large_peak = lt_max(tour->large_peak, tour->large_bytes);
}

/* Decides where a new carried tensor will lie, and counts it from now on. */
static lt_status admit_carried(lt_tour *tour, const lt_product *product, lt_error *error) {
    LT_TRY(reach_slot(tour, product->slot, error));
    lt_carried *tensor = &tour->carried[product->slot];
    tensor->bytes = lt_shape_elements(&product->shape) * lt_dtype_bytes(product->dtype);
    tensor->live = true;
    tensor->in_memory = product->question || tensor->bytes <= SMALL_BYTES ||
                        tensor->bytes <= tour->terms.carry_limit - tour->large_bytes;
    count_carried(tour, tensor, 1);
    if (!tensor->in_memory) {
        tour->slots[product->slot] = (lt_storage){.file = tour->session->carried_spill, .offset = tour->spilled_bytes};
        tour->spilled_bytes += lt_heap_rounded(tensor->bytes);
    }
    return LT_OK;
}

/* An encoder's workspace lasts until the run ends. */
static lt_status admit_output(lt_tour *tour, const lt_product *product, lt_error *error) {
    int64_t bytes;
    LT_TRY(
        lt_measure_encoding(&tour->session->bindings[product->slot], product->dtype, &product->shape, &bytes, error));
    tour->carried_bytes += bytes > 0 ? lt_heap_rounded(bytes) : 0;
    return LT_OK;
}

static void retire(lt_tour *tour, int slot) {
    if (slot >= tour->slot_count || !tour->carried[slot].live)
        return;
    lt_carried *tensor = &tour->carried[slot];
    count_carried(tour, tensor, -1);
    lt_heap_free(&tour->session->heap, tour->slots[slot].memory, tensor->bytes);
    tour->slots[slot] = (lt_storage){0};
    tensor->live = false;
}

lt_status lt_tour_place(lt_tour *tour, const lt_product *product, lt_error *error) {
    const lt_carried *tensor = &tour->carried[product->slot];
    if (tensor->in_memory && !(tour->slots[product->slot].memory = lt_heap_alloc(&tour->session->heap, tensor->bytes)))
        return lt_out_of_memory(error);
    return LT_OK;
}

static bool slot_in_memory(const lt_tour *tour, int slot) {
    const lt_session *session = tour->session;
    if (slot < session->input_count)
        return session->given[slot].in_memory;
    return slot < port_count(session) ? output_in_memory(&session->bindings[slot]) : tour->carried[slot].in_memory;
}

static void fit_ports(const lt_tour *tour, lt_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        lt_source *source = (lt_source *)lt_node_source(graph->nodes[i]);
        if (source && source->port.slot != LT_NO_SLOT)
            source->port.in_memory = slot_in_memory(tour, source->port.slot);
    }
    for (lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++)
        output->port.in_memory = slot_in_memory(tour, output->port.slot);
}

/* ---- Phases ---- */

lt_status lt_refuse_budget(lt_session *session, int64_t budget, const lt_floor *floor, lt_error *error) {
    session->summary = (lt_summary){.budget_bytes = budget,
                                    .min_bytes = floor->bytes,
                                    .instruction_set = session->summary.instruction_set,
                                    .threads = session->summary.threads};
    char cause[400] = "";
    if (floor->layer != LT_NO_LAYER)
        snprintf(cause, sizeof cause, "; its largest buffer, of %.1f MiB, is for node '%.200s' (%.50s)",
                 (double)floor->layer_bytes / LT_MIB, lt_onnx_layer_name(session->model, floor->layer),
                 lt_onnx_layer_type(session->model, floor->layer));
    bool tiny = budget < LT_MIB / 10; /* most likely a number without its unit */
    return lt_fail(error, LT_ERROR_BUDGET,
                   "%.400s: a budget of %.*f %s is too small: the smallest that works is %" PRId64 " MiB (%" PRId64
                   " bytes)%s%s",
                   lt_session_model_path(session), !tiny, (double)budget / (tiny ? 1 : LT_MIB), tiny ? "bytes" : "MiB",
                   lt_ceil_div(floor->bytes, LT_MIB), floor->bytes, cause,
                   session->spill || session->machine.replayed ? "" : ". With a spill directory it may be less");
}

static void end_lowering(lt_tour *tour) {
    if (tour->lowering)
        lt_lowering_end(tour->lowering);
    tour->lowering = NULL;
}

static lt_status lower(lt_tour *tour, lt_phase *phase, lt_error *error) {
    lt_session *session = tour->session;
    if (session->purpose)
        return session->purpose->lower(session->purpose, phase, &tour->sizes, error);
    if (!tour->lowering)
        LT_TRY(lt_lowering_start(session->model, session->given, session->options.eval, &session->work, &tour->lowering,
                                 error));
    lt_status status = lt_lowering_next(tour->lowering, phase, error);
    tour->lowering_failed = status == LT_ERROR_DATA;
    LT_TRY(status);
    tour->sizes = (lt_model_sizes){lt_lowering_layer_sizes(tour->lowering), lt_lowering_layerwise_peak(tour->lowering)};
    if (phase->warning && phase->warning != session->warned && session->options.warn)
        session->options.warn(session->options.user, session->warned = phase->warning);
    return LT_OK;
}

/* Lets go of all that planning and running do not need. */
static void release_lowered(lt_tour *tour, const lt_phase *phase) {
    lt_graph_release(phase->graph);
    if (phase->last)
        end_lowering(tour);
}

/* What is held apart from the work heap and the plan, with the tensors carried now. */
static int64_t held_bytes(const lt_tour *tour) {
    bool allow_for_answers = tour->terms.dry && tour->phases > 1;
    return lt_session_fixed_bytes(tour->session) + tour->carried_bytes + (allow_for_answers ? ANSWER_ALLOWANCE : 0);
}

static bool keeps_narrow_weights(const lt_graph *graph) {
    for (int id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op->packs && lt_dtype_bytes(graph->nodes[id]->dtype) < 4)
            return true;
    return false;
}

/* Plans within the preferred budget, or else at the floor. `beside` is all that is held meanwhile. */
static lt_status plan_within(lt_tour *tour, const lt_graph *graph, int64_t beside, lt_prepared *prepared,
                             lt_tradeoffs *tradeoffs, lt_error *error) {
    const lt_session *session = tour->session;
    const lt_terms *terms = &tour->terms;
    bool smallest = terms->preferred == LT_BUDGET_SMALLEST;
    lt_plan_request request = {
        .machine = session->machine,
        .limit_bytes = lt_max((smallest ? terms->budget : terms->preferred) - beside, 1),
        .smallest = smallest,
        .below_floor = !terms->dry && !prepared->first,
        .may_spill = session->spill != NULL,
        /* Phases share the arena, so nothing stays in it unless there is only one. */
        .keep_weights = !session->options.single_run && prepared->first && prepared->phase.last,
        .pauses = session->purpose && session->purpose->pauses,
        .find_floor = terms->find_floor,
        .frugal = keeps_narrow_weights(graph),
        .tradeoffs = tradeoffs,
        .poll = session->poll,
    };
    /* A phase that filled the budget would push out the plans of the others, and every run would make them again. */
    bool has_others = !session->options.single_run && !(prepared->first && prepared->phase.last);
    lt_plan_request modest = request;
    modest.limit_bytes = terms->budget - lt_cache_allowance(terms->budget) - beside;
    modest.below_floor = false;
    lt_status status = LT_ERROR_BUDGET;
    if (has_others && !smallest && modest.limit_bytes > 0 && modest.limit_bytes < request.limit_bytes)
        status = lt_plan_make(graph, &modest, &prepared->heap, &prepared->plan, &tour->floor, error);
    if (status == LT_ERROR_BUDGET)
        status = lt_plan_make(graph, &request, &prepared->heap, &prepared->plan, &tour->floor, error);
    if (status == LT_ERROR_BUDGET && tour->floor.bytes <= terms->budget - beside) {
        request.smallest = true;
        request.limit_bytes = tour->floor.bytes;
        status = lt_plan_make(graph, &request, &prepared->heap, &prepared->plan, &tour->floor, error);
    }
    return status;
}

/* Sets the phase's plan and peak, and the tour's floor. A phase that does not fit is left without a plan. */
static lt_status plan_phase(lt_tour *tour, lt_graph *graph, int64_t lowering_peak, lt_prepared *prepared,
                            lt_error *error) {
    int64_t beside = held_bytes(tour) + tour->session->work.live + prepared->heap.live;
    tour->floor = (lt_floor){.layer = LT_NO_LAYER};
    lt_tradeoffs tradeoffs = {0};
    bool reports = tour->terms.dry && tour->terms.report;
    lt_status status = plan_within(tour, graph, beside, prepared, reports ? &tradeoffs : NULL, error);
    if (status != LT_OK && status != LT_ERROR_BUDGET)
        return status;
    tour->floor.bytes += beside;
    if (tour->floor.bytes < lowering_peak)
        tour->floor = (lt_floor){.bytes = lowering_peak, .layer = LT_NO_LAYER, .seconds = tour->floor.seconds};
    if (reports)
        lt_report_add_tradeoffs(tour->terms.report, &tradeoffs, beside, &tour->floor);
    if (status == LT_ERROR_BUDGET) {
        prepared->plan = NULL;
        prepared->peak = tour->floor.bytes;
        return LT_OK;
    }
    /* The graph is gone by the time the arena exists. A later phase still counts it, since it will be planned again
     * within this figure. */
    prepared->running = beside + prepared->plan->resident_bytes - (prepared->first ? graph->zone.bytes : 0);
    prepared->peak = lt_max(lowering_peak, lt_max(beside + prepared->plan->planning_bytes, prepared->running));
    return LT_OK;
}

static lt_status prepare(lt_tour *tour, const lt_phase *phase, int64_t held_before, lt_prepared *prepared,
                         lt_error *error) {
    lt_session *session = tour->session;
    lt_graph graph;
    lt_graph_init(&graph, &session->work);
    if (!session->purpose) {
        fit_ports(tour, phase->graph);
        lt_convert_for_encoders(session, phase->graph);
    }
    lt_status status = lt_optimise(phase->graph, session->options.precision, &graph, error);
    if (status == LT_OK && !session->purpose)
        status = lt_mark_streams(session, &graph, error);
    release_lowered(tour, phase);
    int64_t work_peak = lt_max(session->work.peak + prepared->heap.live, prepared->first ? session->loading_bytes : 0);
    if (status == LT_OK)
        status = plan_phase(tour, &graph, held_before + work_peak, prepared, error);
    lt_graph_release(&graph);
    if (status != LT_OK)
        lt_error_context(error, "%s", lt_session_model_path(session));
    return status;
}

/* Lowering again for a profile's sake would push the kept weights out, and the profile would be of a first run. */
static bool keep_layer_sizes(const lt_tour *tour, lt_prepared *prepared) {
    size_t bytes = (size_t)lt_onnx_layer_count(tour->session->model) * sizeof(lt_layer_size);
    prepared->layerwise_bytes = tour->sizes.layerwise_bytes;
    prepared->layer_sizes = lt_zone_copy(&prepared->zone, tour->sizes.layers, bytes);
    return prepared->layer_sizes != NULL;
}

static lt_status make_phase(lt_tour *tour, const lt_phase *phase, int64_t held_before, lt_prepared **result,
                            lt_error *error) {
    lt_session *session = tour->session;
    lt_prepared *prepared = lt_prepared_new(&session->heap, &tour->key, phase);
    if (!prepared)
        return lt_out_of_memory(error);
    prepared->first = tour->phases == 1;
    bool ready = !session->profile_allowance || !phase->last || session->purpose || keep_layer_sizes(tour, prepared);
    lt_status status = ready ? prepare(tour, phase, held_before, prepared, error) : lt_out_of_memory(error);
    if (status == LT_OK && !tour->terms.dry && prepared->peak > tour->terms.budget)
        status = lt_refuse_budget(session, tour->terms.budget, &tour->floor, error);
    if (status != LT_OK) {
        lt_prepared_free(prepared);
        return status;
    }
    if (!tour->terms.dry)
        lt_cache_add(&session->cache, prepared);
    *result = prepared;
    return LT_OK;
}

static lt_prepared *find_cached(lt_tour *tour) {
    return tour->terms.dry ? NULL : lt_cache_find(&tour->session->cache, &tour->key);
}

lt_status lt_tour_next(lt_tour *tour, lt_prepared **prepared, lt_error *error) {
    lt_session *session = tour->session;
    tour->phases++;

    /* A model's only phase needs no lowering once it is planned. */
    *prepared = find_cached(tour);
    if (*prepared && (*prepared)->first && (*prepared)->phase.last &&
        (!tour->terms.report || (*prepared)->layer_sizes)) {
        if (tour->terms.report)
            lt_report_take_sizes(tour->terms.report, (*prepared)->layer_sizes, (*prepared)->layerwise_bytes);
        return LT_OK;
    }

    lt_phase phase;
    int64_t held_before = held_bytes(tour);
    session->work.peak = session->work.live;
    LT_TRY(lower(tour, &phase, error));
    if (phase.last && tour->terms.report)
        lt_report_take_sizes(tour->terms.report, tour->sizes.layers, tour->sizes.layerwise_bytes);
    for (const lt_product *product = phase.products; product < phase.products + phase.product_count; product++)
        LT_TRY(product->slot < port_count(session) ? admit_output(tour, product, error)
                                                   : admit_carried(tour, product, error));
    *prepared = find_cached(tour);
    if (!*prepared)
        return make_phase(tour, &phase, held_before, prepared, error);
    release_lowered(tour, &phase);
    return LT_OK;
}

lt_status lt_tour_finish_phase(lt_tour *tour, const lt_phase *phase, lt_error *error) {
    for (const lt_product *product = phase->products; product < phase->products + phase->product_count; product++) {
        if (!product->question || tour->terms.dry)
            continue;
        const void *values = tour->slots[product->slot].memory;
        LT_TRY(lt_lowering_answer(tour->lowering, product->slot, values, error));
        LT_TRY(extend_key(tour, values, (size_t)tour->carried[product->slot].bytes, error));
    }
    for (int i = 0; i < phase->retired_count; i++)
        retire(tour, phase->retired[i]);
    tour->session->finished_runs += phase->last && !tour->terms.dry;
    return extend_key(tour, "", 1, error); /* so that a phase without questions also changes it */
}

lt_status lt_tour_start(lt_tour *tour, lt_session *session, const lt_terms *terms, lt_error *error) {
    *tour = (lt_tour){.session = session, .terms = *terms, .zone = {.heap = &session->work}};
    int seed_slot = port_count(session);
    LT_TRY(reach_slot(tour, seed_slot, error));
    tour->seed = lt_random_key((int64_t)session->options.seed, (uint64_t)session->finished_runs, 0);
    tour->slots[seed_slot].memory = &tour->seed;
    tour->carried[seed_slot].in_memory = true;
    for (int i = 0; i < session->input_count; i++)
        tour->slots[i] = session->bindings[i].storage;
    return start_key(tour, error);
}

void lt_tour_end(lt_tour *tour) {
    for (int slot = 0; slot < tour->slot_count; slot++)
        retire(tour, slot);
    end_lowering(tour);
    lt_zone_release(&tour->zone);
}
