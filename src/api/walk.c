#include "api/walk.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops/map.h"
#include "passes/passes.h"
#include "report/report.h"

/* A carried tensor up to this size is never spilled. */
#define SMALL_BYTES (64 * LT_KIB)

/* What a dry walk adds to every phase but the first, for the answers that a real one holds. */
#define ANSWER_ALLOWANCE (64 * LT_KIB)

static int port_count(const lt_session *session) {
    return session->input_count + session->output_count;
}

/* ---- The key ---- */

static lt_status extend_key(lt_walk *walk, const void *bytes, size_t length, lt_error *error) {
    lt_key *key = &walk->key;
    if (!key->bytes || key->length + length > walk->key_capacity) {
        walk->key_capacity = 2 * (key->length + length);
        char *larger = LT_NEW(&walk->zone, char, (int64_t)walk->key_capacity);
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

static lt_status start_key(lt_walk *walk, lt_error *error) {
    const lt_session *session = walk->session;
    for (const lt_given *input = session->given; input < session->given + session->input_count; input++) {
        char kind[] = {(char)input->dtype, (char)input->shape.rank, input->column_major, input->in_memory};
        LT_TRY(extend_key(walk, kind, sizeof kind, error));
        LT_TRY(extend_key(walk, input->shape.dims, (size_t)input->shape.rank * sizeof(int64_t), error));
    }
    for (const lt_binding *output = session->bindings + session->input_count;
         output < session->bindings + port_count(session); output++) {
        bool kind[] = {output_in_memory(output), output->to == LT_TO_FILE};
        LT_TRY(extend_key(walk, kind, sizeof kind, error));
    }
    return extend_key(walk, "", 1, error);
}

/* ---- Slots ---- */

static lt_status reach_slot(lt_walk *walk, int slot, lt_error *error) {
    if (slot < walk->slot_count)
        return LT_OK;
    int count = 2 * slot + 2;
    lt_storage *slots = LT_NEW(&walk->zone, lt_storage, count);
    lt_carried *carried = LT_NEW(&walk->zone, lt_carried, count);
    if (!slots || !carried)
        return lt_out_of_memory(error);
    for (int i = 0; i < walk->slot_count; i++) {
        slots[i] = walk->slots[i];
        carried[i] = walk->carried[i];
    }
    walk->slots = slots;
    walk->carried = carried;
    walk->slot_count = count;
    return LT_OK;
}

static void count_carried(lt_walk *walk, const lt_carried *tensor, int sign) {
    if (!tensor->in_memory)
        return;
    walk->carried_bytes += sign * lt_heap_rounded(tensor->bytes);
    walk->large_bytes += tensor->bytes > SMALL_BYTES ? sign * tensor->bytes : 0;
    walk->large_peak = lt_max(walk->large_peak, walk->large_bytes);
}

/* Decides where a new carried tensor will lie, and counts it from now on. */
static lt_status admit_carried(lt_walk *walk, const lt_product *product, lt_error *error) {
    LT_TRY(reach_slot(walk, product->slot, error));
    lt_carried *tensor = &walk->carried[product->slot];
    tensor->bytes = lt_shape_elements(&product->shape) * lt_dtype_bytes(product->dtype);
    tensor->live = true;
    tensor->in_memory = product->question || tensor->bytes <= SMALL_BYTES ||
                        tensor->bytes <= walk->terms.carry_limit - walk->large_bytes;
    count_carried(walk, tensor, 1);
    if (!tensor->in_memory) {
        walk->slots[product->slot] = (lt_storage){.file = walk->session->carried_spill, .offset = walk->spilled_bytes};
        walk->spilled_bytes += lt_heap_rounded(tensor->bytes);
    }
    return LT_OK;
}

static void retire(lt_walk *walk, int slot) {
    if (slot >= walk->slot_count || !walk->carried[slot].live)
        return;
    lt_carried *tensor = &walk->carried[slot];
    count_carried(walk, tensor, -1);
    lt_heap_free(&walk->session->heap, walk->slots[slot].memory, tensor->bytes);
    walk->slots[slot] = (lt_storage){0};
    tensor->live = false;
}

lt_status lt_walk_place(lt_walk *walk, const lt_product *product, lt_error *error) {
    const lt_carried *tensor = &walk->carried[product->slot];
    if (tensor->in_memory && !(walk->slots[product->slot].memory = lt_heap_alloc(&walk->session->heap, tensor->bytes)))
        return lt_out_of_memory(error);
    return LT_OK;
}

static bool slot_in_memory(const lt_walk *walk, int slot) {
    const lt_session *session = walk->session;
    if (slot < session->input_count)
        return session->given[slot].in_memory;
    return slot < port_count(session) ? output_in_memory(&session->bindings[slot]) : walk->carried[slot].in_memory;
}

/* NumPy has no bfloat16, so a file gets such an output as float32, which holds it exactly. */
static bool widens(const lt_session *session, int slot, lt_dtype dtype) {
    return dtype == LT_BF16 && slot < port_count(session) && session->bindings[slot].to == LT_TO_FILE;
}

static lt_status fit_ports(const lt_walk *walk, lt_graph *graph, lt_prepared *prepared, lt_error *error) {
    for (int i = 0; i < graph->node_count; i++) {
        lt_source *source = (lt_source *)lt_node_source(graph->nodes[i]);
        if (source && source->port.slot != LT_NO_SLOT)
            source->port.in_memory = slot_in_memory(walk, source->port.slot);
    }
    for (lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++) {
        output->port.in_memory = slot_in_memory(walk, output->port.slot);
        if (widens(walk->session, output->port.slot, output->node->dtype))
            output->node = lt_cast(graph, output->node, LT_F32);
    }
    lt_product *products = (lt_product *)prepared->phase.products;
    for (int i = 0; i < prepared->phase.product_count; i++)
        if (widens(walk->session, products[i].slot, products[i].dtype))
            products[i].dtype = LT_F32;
    return lt_graph_status(graph, error);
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
    return lt_fail(error, LT_ERROR_BUDGET,
                   "%.400s: a budget of %.1f MiB is too small: the smallest that works is %" PRId64 " MiB (%" PRId64
                   " bytes)%s%s",
                   lt_session_model_path(session), (double)budget / LT_MIB, lt_ceil_div(floor->bytes, LT_MIB),
                   floor->bytes, cause, session->spill ? "" : ". With a spill directory it may be less");
}

static void end_lowering(lt_walk *walk) {
    if (walk->lowering)
        lt_lowering_end(walk->lowering);
    walk->lowering = NULL;
}

static lt_status lower(lt_walk *walk, lt_phase *phase, lt_error *error) {
    lt_session *session = walk->session;
    if (!walk->lowering)
        LT_TRY(lt_lowering_start(session->model, session->given, &session->work, &walk->lowering, error));
    lt_status status = lt_lowering_next(walk->lowering, phase, error);
    walk->lowering_failed = status == LT_ERROR_DATA;
    LT_TRY(status);
    if (phase->last && walk->terms.report)
        lt_report_take_sizes(walk->terms.report, walk->lowering);
    return LT_OK;
}

/* Lets go of all that planning and running do not need. */
static void release_lowered(lt_walk *walk, const lt_phase *phase) {
    lt_graph_release(phase->graph);
    if (phase->last)
        end_lowering(walk);
}

/* What is held apart from the work heap and the plan, with the tensors carried now. */
static int64_t held_bytes(const lt_walk *walk) {
    bool allow_for_answers = walk->terms.dry && walk->phases > 1;
    return lt_session_fixed_bytes(walk->session) + walk->carried_bytes + (allow_for_answers ? ANSWER_ALLOWANCE : 0);
}

/* Plans within the preferred budget, or else at the floor. `beside` is all that is held meanwhile. */
static lt_status plan_within(lt_walk *walk, const lt_graph *graph, int64_t beside, lt_prepared *prepared,
                             lt_error *error) {
    const lt_session *session = walk->session;
    const lt_terms *terms = &walk->terms;
    bool smallest = terms->preferred == LT_BUDGET_SMALLEST;
    lt_plan_request request = {
        .machine = session->machine,
        .limit_bytes = lt_max((smallest ? terms->budget : terms->preferred) - beside, 1),
        .smallest = smallest,
        .may_spill = session->spill != NULL,
        /* Phases share the arena, so nothing stays in it unless there is only one. */
        .keep_weights = !session->options.single_run && prepared->first && prepared->phase.last,
        .find_floor = terms->find_floor,
    };
    lt_status status = lt_plan_make(graph, &request, &prepared->heap, &prepared->plan, &walk->floor, error);
    if (status == LT_ERROR_BUDGET && walk->floor.bytes <= terms->budget - beside) {
        request.smallest = true;
        request.limit_bytes = walk->floor.bytes;
        status = lt_plan_make(graph, &request, &prepared->heap, &prepared->plan, &walk->floor, error);
    }
    return status;
}

/* Sets the phase's plan and peak, and the walk's floor. A phase that does not fit is left without a plan. */
static lt_status plan_phase(lt_walk *walk, lt_graph *graph, int64_t lowering_peak, lt_prepared *prepared,
                            lt_error *error) {
    int64_t beside = held_bytes(walk) + walk->session->work.live + prepared->heap.live;
    walk->floor = (lt_floor){.layer = LT_NO_LAYER};
    lt_status status = plan_within(walk, graph, beside, prepared, error);
    if (status != LT_OK && status != LT_ERROR_BUDGET)
        return status;
    walk->floor.bytes += beside;
    if (walk->floor.bytes < lowering_peak)
        walk->floor = (lt_floor){.bytes = lowering_peak, .layer = LT_NO_LAYER};
    if (status == LT_ERROR_BUDGET) {
        prepared->plan = NULL;
        prepared->peak = walk->floor.bytes;
        return LT_OK;
    }
    /* The graph is gone by the time the arena exists. A later phase still counts it, since it will be planned again
     * within this figure. */
    int64_t running = beside + prepared->plan->resident_bytes - (prepared->first ? graph->zone.bytes : 0);
    prepared->peak = lt_max(lowering_peak, lt_max(beside + prepared->plan->planning_bytes, running));
    return LT_OK;
}

static lt_status prepare(lt_walk *walk, const lt_phase *phase, int64_t held_before, lt_prepared *prepared,
                         lt_error *error) {
    lt_session *session = walk->session;
    lt_graph graph;
    lt_graph_init(&graph, &session->work);
    lt_status status = fit_ports(walk, phase->graph, prepared, error);
    if (status == LT_OK)
        status = lt_optimise(phase->graph, &graph, error);
    release_lowered(walk, phase);
    int64_t work_peak = lt_max(session->work.peak + prepared->heap.live, prepared->first ? session->loading_bytes : 0);
    if (status == LT_OK)
        status = plan_phase(walk, &graph, held_before + work_peak, prepared, error);
    lt_graph_release(&graph);
    if (status != LT_OK)
        lt_error_context(error, "%s", lt_session_model_path(session));
    return status;
}

static lt_status make_phase(lt_walk *walk, const lt_phase *phase, int64_t held_before, lt_prepared **result,
                            lt_error *error) {
    lt_session *session = walk->session;
    lt_prepared *prepared = lt_prepared_new(&session->heap, &walk->key, phase);
    if (!prepared)
        return lt_out_of_memory(error);
    prepared->first = walk->phases == 1;
    lt_status status = prepare(walk, phase, held_before, prepared, error);
    if (status == LT_OK && !walk->terms.dry && prepared->peak > walk->terms.budget)
        status = lt_refuse_budget(session, walk->terms.budget, &walk->floor, error);
    if (status != LT_OK) {
        lt_prepared_free(prepared);
        return status;
    }
    if (!walk->terms.dry)
        lt_cache_add(&session->cache, prepared);
    *result = prepared;
    return LT_OK;
}

static lt_prepared *find_cached(lt_walk *walk) {
    return walk->terms.dry ? NULL : lt_cache_find(&walk->session->cache, &walk->key);
}

lt_status lt_walk_next(lt_walk *walk, lt_prepared **prepared, lt_error *error) {
    lt_session *session = walk->session;
    walk->phases++;

    /* A model's only phase needs no lowering once it is planned. */
    *prepared = find_cached(walk);
    if (*prepared && (*prepared)->first && (*prepared)->phase.last && !walk->terms.report)
        return LT_OK;

    lt_phase phase;
    int64_t held_before = held_bytes(walk);
    session->work.peak = session->work.live;
    LT_TRY(lower(walk, &phase, error));
    for (int i = 0; i < phase.product_count; i++)
        if (phase.products[i].slot >= port_count(session))
            LT_TRY(admit_carried(walk, &phase.products[i], error));
    *prepared = find_cached(walk);
    if (!*prepared)
        return make_phase(walk, &phase, held_before, prepared, error);
    release_lowered(walk, &phase);
    return LT_OK;
}

lt_status lt_walk_finish_phase(lt_walk *walk, const lt_phase *phase, lt_error *error) {
    for (const lt_product *product = phase->products; product < phase->products + phase->product_count; product++) {
        if (!product->question || walk->terms.dry)
            continue;
        const void *values = walk->slots[product->slot].memory;
        LT_TRY(lt_lowering_answer(walk->lowering, product->slot, values, error));
        LT_TRY(extend_key(walk, values, (size_t)walk->carried[product->slot].bytes, error));
    }
    for (int i = 0; i < phase->retired_count; i++)
        retire(walk, phase->retired[i]);
    return extend_key(walk, "", 1, error); /* so that a phase without questions also changes it */
}

lt_status lt_walk_start(lt_walk *walk, lt_session *session, const lt_terms *terms, lt_error *error) {
    *walk = (lt_walk){.session = session, .terms = *terms, .zone = {.heap = &session->work}};
    LT_TRY(reach_slot(walk, port_count(session), error));
    for (int i = 0; i < session->input_count; i++)
        walk->slots[i] = session->bindings[i].storage;
    return start_key(walk, error);
}

void lt_walk_end(lt_walk *walk) {
    for (int slot = 0; slot < walk->slot_count; slot++)
        retire(walk, slot);
    end_lowering(walk);
    lt_zone_release(&walk->zone);
}
