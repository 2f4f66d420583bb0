#include "session/phase_loop.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops/elementwise/random.h"
#include "passes/passes.h"
#include "report/report.h"
#include "session/codecs.h"

/* A carried tensor up to this size is never spilled. */
#define SMALL_BYTES (64 * LT_KIB)

/* What a dry loop adds to every phase but the first, for the answers that a real one holds. */
#define ANSWER_ALLOWANCE (64 * LT_KIB)

static int port_count(const lt_session *session) {
    return session->input_count + session->output_count;
}

/* ---- The key ---- */

static lt_status extend_key(lt_phase_loop *loop, const void *bytes, size_t length, lt_error *error) {
    lt_key *key = &loop->key;
    if (!key->bytes || key->length + length > loop->key_capacity) {
        loop->key_capacity = 2 * (key->length + length);
        char *larger = LT_NEW(&loop->zone, char, (int64_t)loop->key_capacity);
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

static lt_status start_key(lt_phase_loop *loop, lt_error *error) {
    const lt_session *session = loop->session;
    for (const lt_given *input = session->given; input < session->given + session->input_count; input++) {
        char kind[] = {(char)input->dtype, (char)input->shape.rank, input->column_major, input->in_memory};
        LT_TRY(extend_key(loop, kind, sizeof kind, error));
        LT_TRY(extend_key(loop, input->shape.dims, (size_t)input->shape.rank * sizeof(int64_t), error));
    }
    if (session->purpose)
        LT_TRY(extend_key(loop, session->purpose->key.bytes, session->purpose->key.length, error));
    for (const lt_binding *output = session->bindings + session->input_count;
         !session->purpose && output < session->bindings + port_count(session); output++) {
        bool kind[] = {output_in_memory(output), output->to == LT_TO_FILE};
        LT_TRY(extend_key(loop, kind, sizeof kind, error));
    }
    for (const lt_binding *binding = session->bindings; binding < session->bindings + port_count(session); binding++) {
        int32_t codec = lt_is_encoded(binding) ? binding->encoder_number : lt_is_sequential(binding);
        LT_TRY(extend_key(loop, &codec, sizeof codec, error));
    }
    int64_t fixed = lt_session_fixed_bytes(session);
    return extend_key(loop, &fixed, sizeof fixed, error);
}

/* ---- Slots ---- */

static lt_status reach_slot(lt_phase_loop *loop, int slot, lt_error *error) {
    if (slot < loop->slot_count)
        return LT_OK;
    int count = 2 * slot + 2;
    lt_storage *slots = LT_NEW(&loop->zone, lt_storage, count);
    lt_carried *carried = LT_NEW(&loop->zone, lt_carried, count);
    if (!slots || !carried)
        return lt_out_of_memory(error);
    for (int i = 0; i < loop->slot_count; i++) {
        slots[i] = loop->slots[i];
        carried[i] = loop->carried[i];
    }
    loop->slots = slots;
    loop->carried = carried;
    loop->slot_count = count;
    return LT_OK;
}

static void count_carried(lt_phase_loop *loop, const lt_carried *tensor, int sign) {
    if (!tensor->in_memory)
        return;
    loop->carried_bytes += sign * lt_heap_rounded(tensor->bytes);
    loop->large_bytes += tensor->bytes > SMALL_BYTES ? sign * tensor->bytes : 0;
    loop->large_peak = lt_max(loop->large_peak, loop->large_bytes);
}

/* Decides where a new carried tensor will lie, and counts it from now on. */
static lt_status admit_carried(lt_phase_loop *loop, const lt_phase_result *result, lt_error *error) {
    LT_TRY(reach_slot(loop, result->slot, error));
    lt_carried *tensor = &loop->carried[result->slot];
    tensor->bytes = lt_shape_elements(&result->shape) * lt_dtype_bytes(result->dtype);
    tensor->live = true;
    tensor->in_memory = result->question || tensor->bytes <= SMALL_BYTES ||
                        tensor->bytes <= loop->options.carry_limit - loop->large_bytes;
    count_carried(loop, tensor, 1);
    if (!tensor->in_memory) {
        loop->slots[result->slot] = (lt_storage){.file = loop->session->carried_spill, .offset = loop->spilled_bytes};
        loop->spilled_bytes += lt_heap_rounded(tensor->bytes);
    }
    return LT_OK;
}

/* An encoder's workspace lasts until the run ends. */
static lt_status admit_output(lt_phase_loop *loop, const lt_phase_result *result, lt_error *error) {
    int64_t bytes;
    LT_TRY(lt_measure_encoding(&loop->session->bindings[result->slot], result->dtype, &result->shape, &bytes, error));
    loop->carried_bytes += bytes > 0 ? lt_heap_rounded(bytes) : 0;
    return LT_OK;
}

static void retire(lt_phase_loop *loop, int slot) {
    if (slot >= loop->slot_count || !loop->carried[slot].live)
        return;
    lt_carried *tensor = &loop->carried[slot];
    count_carried(loop, tensor, -1);
    lt_heap_free(&loop->session->heap, loop->slots[slot].memory, tensor->bytes);
    loop->slots[slot] = (lt_storage){0};
    tensor->live = false;
}

lt_status lt_phase_loop_place(lt_phase_loop *loop, const lt_phase_result *result, lt_error *error) {
    const lt_carried *tensor = &loop->carried[result->slot];
    if (tensor->in_memory && !(loop->slots[result->slot].memory = lt_heap_alloc(&loop->session->heap, tensor->bytes)))
        return lt_out_of_memory(error);
    return LT_OK;
}

static bool slot_in_memory(const lt_phase_loop *loop, int slot) {
    const lt_session *session = loop->session;
    if (slot < session->input_count)
        return session->given[slot].in_memory;
    return slot < port_count(session) ? output_in_memory(&session->bindings[slot]) : loop->carried[slot].in_memory;
}

static void fit_ports(const lt_phase_loop *loop, lt_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        lt_source *source = (lt_source *)lt_node_source(graph->nodes[i]);
        if (source && source->port.slot != LT_NO_SLOT)
            source->port.in_memory = slot_in_memory(loop, source->port.slot);
    }
    for (lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++)
        output->port.in_memory = slot_in_memory(loop, output->port.slot);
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
                 (double)floor->layer_bytes / LT_MIB, lt_model_layer_name(session->model, floor->layer),
                 lt_model_layer_type(session->model, floor->layer));
    bool tiny = budget < LT_MIB / 10; /* most likely a number without its unit */
    return lt_fail(
        error, LT_ERROR_BUDGET,
        "%.400s: a budget of %.*f %s is too small: the smallest that works is %" PRId64 " MiB (%" PRId64 " bytes)%s%s",
        lt_session_model_path(session), !tiny, (double)budget / (tiny ? 1 : LT_MIB), tiny ? "bytes" : "MiB",
        lt_ceil_div(floor->bytes, LT_MIB), floor->bytes, cause,
        session->spill || !session->machine.backend->spills ? "" : ". With a spill directory it may be less");
}

static void end_lowering(lt_phase_loop *loop) {
    if (loop->lowering)
        lt_lowering_end(loop->lowering);
    loop->lowering = NULL;
}

static lt_status lower(lt_phase_loop *loop, lt_phase *phase, lt_error *error) {
    lt_session *session = loop->session;
    if (session->purpose)
        return session->purpose->lower(session->purpose, phase, &loop->sizes, error);
    if (!loop->lowering)
        LT_TRY(lt_lowering_start(session->model, session->given, session->options.eval, &session->work, &loop->lowering,
                                 error));
    lt_status status = lt_lowering_next(loop->lowering, phase, error);
    loop->lowering_failed = status == LT_ERROR_DATA;
    LT_TRY(status);
    loop->sizes = (lt_model_sizes){lt_lowering_layer_sizes(loop->lowering), lt_lowering_layerwise_peak(loop->lowering)};
    if (phase->warning && phase->warning != session->warned && session->options.warn)
        session->options.warn(session->options.user, session->warned = phase->warning);
    return LT_OK;
}

/* Lets go of all that planning and running do not need. */
static void release_lowered(lt_phase_loop *loop, const lt_phase *phase) {
    lt_graph_release(phase->graph);
    if (phase->last)
        end_lowering(loop);
}

/* What is held apart from the work heap and the plan, with the tensors carried now. */
static int64_t held_bytes(const lt_phase_loop *loop) {
    bool allow_for_answers = loop->options.dry && loop->phases > 1;
    return lt_session_fixed_bytes(loop->session) + loop->carried_bytes + (allow_for_answers ? ANSWER_ALLOWANCE : 0);
}

static bool keeps_narrow_weights(const lt_graph *graph) {
    for (int id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op->packs && lt_dtype_bytes(graph->nodes[id]->dtype) < 4)
            return true;
    return false;
}

/* Plans within the preferred budget, or else at the floor. `beside` is all that is held meanwhile. */
static lt_status plan_within(lt_phase_loop *loop, const lt_graph *graph, int64_t beside, lt_prepared *prepared,
                             lt_tradeoffs *tradeoffs, lt_error *error) {
    const lt_session *session = loop->session;
    const lt_loop_options *options = &loop->options;
    bool smallest = options->preferred == LT_BUDGET_SMALLEST;
    lt_plan_request request = {
        .machine = session->machine,
        .limit_bytes = lt_max((smallest ? options->budget : options->preferred) - beside, 1),
        .smallest = smallest,
        .below_floor = !options->dry && !prepared->first,
        .may_spill = session->spill != NULL,
        /* Phases share the arena, so nothing stays in it unless there is only one. */
        .keep_weights = !session->options.single_run && prepared->first && prepared->phase.last,
        .pauses = session->purpose && session->purpose->pauses,
        .find_floor = options->find_floor,
        .frugal = keeps_narrow_weights(graph),
        .tradeoffs = tradeoffs,
        .poll = session->poll,
    };
    /* A phase that filled the budget would push out the plans of the others, and every run would make them again. */
    bool has_others = !session->options.single_run && !(prepared->first && prepared->phase.last);
    lt_plan_request modest = request;
    modest.limit_bytes = options->budget - lt_cache_allowance(options->budget) - beside;
    modest.below_floor = false;
    lt_status status = LT_ERROR_BUDGET;
    if (has_others && !smallest && modest.limit_bytes > 0 && modest.limit_bytes < request.limit_bytes)
        status = lt_plan_make(graph, &modest, &prepared->heap, &prepared->plan, &loop->floor, error);
    if (status == LT_ERROR_BUDGET)
        status = lt_plan_make(graph, &request, &prepared->heap, &prepared->plan, &loop->floor, error);
    if (status == LT_ERROR_BUDGET && loop->floor.bytes <= options->budget - beside) {
        request.smallest = true;
        request.limit_bytes = loop->floor.bytes;
        status = lt_plan_make(graph, &request, &prepared->heap, &prepared->plan, &loop->floor, error);
    }
    return status;
}

/* Sets the phase's plan and peak, and the loop's floor. A phase that does not fit is left without a plan. */
static lt_status plan_phase(lt_phase_loop *loop, lt_graph *graph, int64_t lowering_peak, lt_prepared *prepared,
                            lt_error *error) {
    int64_t beside = held_bytes(loop) + loop->session->work.live + prepared->heap.live;
    loop->floor = (lt_floor){.layer = LT_NO_LAYER};
    lt_tradeoffs tradeoffs = {0};
    bool reports = loop->options.dry && loop->options.report;
    lt_status status = plan_within(loop, graph, beside, prepared, reports ? &tradeoffs : NULL, error);
    if (status != LT_OK && status != LT_ERROR_BUDGET)
        return status;
    loop->floor.bytes += beside;
    if (loop->floor.bytes < lowering_peak)
        loop->floor = (lt_floor){.bytes = lowering_peak, .layer = LT_NO_LAYER, .seconds = loop->floor.seconds};
    if (reports)
        lt_report_add_tradeoffs(loop->options.report, &tradeoffs, beside, &loop->floor);
    if (status == LT_ERROR_BUDGET) {
        prepared->plan = NULL;
        prepared->peak = loop->floor.bytes;
        return LT_OK;
    }
    /* The graph is gone by the time the arena exists. A later phase still counts it, since it will be planned again
     * within this figure. */
    prepared->running = beside + prepared->plan->resident_bytes - (prepared->first ? graph->zone.bytes : 0);
    prepared->peak = lt_max(lowering_peak, lt_max(beside + prepared->plan->planning_bytes, prepared->running));
    return LT_OK;
}

static lt_status prepare(lt_phase_loop *loop, const lt_phase *phase, int64_t held_before, lt_prepared *prepared,
                         lt_error *error) {
    lt_session *session = loop->session;
    lt_graph graph;
    lt_graph_init(&graph, &session->work);
    if (!session->purpose) {
        fit_ports(loop, phase->graph);
        lt_convert_for_encoders(session, phase->graph);
    }
    lt_status status = lt_optimise(phase->graph, session->options.precision, &graph, error);
    if (status == LT_OK && !session->purpose)
        status = lt_mark_streams(session, &graph, error);
    release_lowered(loop, phase);
    int64_t work_peak = lt_max(session->work.peak + prepared->heap.live, prepared->first ? session->loading_bytes : 0);
    if (status == LT_OK)
        status = plan_phase(loop, &graph, held_before + work_peak, prepared, error);
    lt_graph_release(&graph);
    if (status != LT_OK)
        lt_error_context(error, "%s", lt_session_model_path(session));
    return status;
}

/* Lowering again for a profile's sake would push the kept weights out, and the profile would be of a first run. */
static bool keep_layer_sizes(const lt_phase_loop *loop, lt_prepared *prepared) {
    size_t bytes = (size_t)lt_model_layer_count(loop->session->model) * sizeof(lt_layer_size);
    prepared->layerwise_bytes = loop->sizes.layerwise_bytes;
    prepared->layer_sizes = lt_zone_copy(&prepared->zone, loop->sizes.layers, bytes);
    return prepared->layer_sizes != NULL;
}

static lt_status make_phase(lt_phase_loop *loop, const lt_phase *phase, int64_t held_before, lt_prepared **result,
                            lt_error *error) {
    lt_session *session = loop->session;
    lt_prepared *prepared = lt_prepared_new(&session->heap, &loop->key, phase);
    if (!prepared)
        return lt_out_of_memory(error);
    prepared->first = loop->phases == 1;
    bool ready = !session->profile_allowance || !phase->last || session->purpose || keep_layer_sizes(loop, prepared);
    lt_status status = ready ? prepare(loop, phase, held_before, prepared, error) : lt_out_of_memory(error);
    if (status == LT_OK && !loop->options.dry && prepared->peak > loop->options.budget)
        status = lt_refuse_budget(session, loop->options.budget, &loop->floor, error);
    if (status != LT_OK) {
        lt_prepared_free(prepared);
        return status;
    }
    if (!loop->options.dry)
        lt_cache_add(&session->cache, prepared);
    *result = prepared;
    return LT_OK;
}

static lt_prepared *find_cached(lt_phase_loop *loop) {
    return loop->options.dry ? NULL : lt_cache_find(&loop->session->cache, &loop->key);
}

lt_status lt_phase_loop_next(lt_phase_loop *loop, lt_prepared **prepared, lt_error *error) {
    lt_session *session = loop->session;
    loop->phases++;

    /* A model's only phase needs no lowering once it is planned. */
    *prepared = find_cached(loop);
    if (*prepared && (*prepared)->first && (*prepared)->phase.last &&
        (!loop->options.report || (*prepared)->layer_sizes)) {
        if (loop->options.report)
            lt_report_take_sizes(loop->options.report, (*prepared)->layer_sizes, (*prepared)->layerwise_bytes);
        return LT_OK;
    }

    lt_phase phase;
    int64_t held_before = held_bytes(loop);
    session->work.peak = session->work.live;
    LT_TRY(lower(loop, &phase, error));
    if (phase.last && loop->options.report)
        lt_report_take_sizes(loop->options.report, loop->sizes.layers, loop->sizes.layerwise_bytes);
    for (const lt_phase_result *result = phase.results; result < phase.results + phase.result_count; result++)
        LT_TRY(result->slot < port_count(session) ? admit_output(loop, result, error)
                                                  : admit_carried(loop, result, error));
    *prepared = find_cached(loop);
    if (!*prepared)
        return make_phase(loop, &phase, held_before, prepared, error);
    release_lowered(loop, &phase);
    return LT_OK;
}

lt_status lt_phase_loop_finish_phase(lt_phase_loop *loop, const lt_phase *phase, lt_error *error) {
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++) {
        if (!result->question || loop->options.dry)
            continue;
        const void *values = loop->slots[result->slot].memory;
        LT_TRY(lt_lowering_answer(loop->lowering, result->slot, values, error));
        LT_TRY(extend_key(loop, values, (size_t)loop->carried[result->slot].bytes, error));
    }
    for (int i = 0; i < phase->retired_count; i++)
        retire(loop, phase->retired[i]);
    loop->session->finished_runs += phase->last && !loop->options.dry;
    return extend_key(loop, "", 1, error); /* so that a phase without questions also changes it */
}

lt_status lt_phase_loop_start(lt_phase_loop *loop, lt_session *session, const lt_loop_options *options,
                              lt_error *error) {
    *loop = (lt_phase_loop){.session = session, .options = *options, .zone = {.heap = &session->work}};
    int seed_slot = port_count(session);
    LT_TRY(reach_slot(loop, seed_slot, error));
    loop->seed = lt_random_key((int64_t)session->options.seed, (uint64_t)session->finished_runs, 0);
    loop->slots[seed_slot].memory = &loop->seed;
    loop->carried[seed_slot].in_memory = true;
    for (int i = 0; i < session->input_count; i++)
        loop->slots[i] = session->bindings[i].storage;
    return start_key(loop, error);
}

void lt_phase_loop_end(lt_phase_loop *loop) {
    for (int slot = 0; slot < loop->slot_count; slot++)
        retire(loop, slot);
    end_lowering(loop);
    lt_zone_release(&loop->zone);
}
