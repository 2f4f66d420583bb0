#include "session/inference/phase_loop.h"

#include "ops/elementwise/random.h"
#include "report/report.h"
#include "session/codecs.h"
#include "session/regions.h"

/* A carried tensor up to this size is never spilled. */
#define SMALL_BYTES (64 * LT_KIB)

/* In one of the first slots, one up to this size lies in the loop's zone, which frees nothing before the end. */
#define TINY_BYTES 64
#define MOST_TINY_SLOTS 32

/* A real run holds the values that it has read back, and a dry run has none. So a dry run adds this allowance to every
 * phase but the first. */
#define READBACK_ALLOWANCE (64 * LT_KIB)

/* ---- Slots ---- */

static lt_status grow_to_slot(lt_phase_loop *loop, int slot, lt_error *error) {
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
    LT_TRY(grow_to_slot(loop, result->slot, error));
    lt_carried *tensor = &loop->carried[result->slot];
    tensor->bytes = lt_shape_elements(&result->shape) * lt_dtype_bytes(result->dtype);
    tensor->live = true;
    tensor->in_memory =
        result->readback || tensor->bytes <= SMALL_BYTES || tensor->bytes <= loop->carry_limit - loop->large_bytes;
    count_carried(loop, tensor, 1);
    if (!tensor->in_memory) {
        loop->slots[result->slot] = (lt_storage){.file = loop->session->carried_spill, .offset = loop->spilled_bytes};
        loop->spilled_bytes += lt_heap_rounded(tensor->bytes);
    }
    return LT_OK;
}

/* Counts the workspace of the output's encoder, which lasts until the run ends. */
static lt_status admit_output(lt_phase_loop *loop, const lt_phase_result *result, lt_error *error) {
    int64_t bytes;
    LT_TRY(lt_measure_encoding(&loop->session->bindings[result->slot], result->dtype, &result->shape, &bytes, error));
    loop->carried_bytes += bytes > 0 ? lt_heap_rounded(bytes) : 0;
    return LT_OK;
}

static lt_status admit_results(lt_phase_loop *loop, const lt_phase *phase, lt_error *error) {
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++)
        LT_TRY(result->slot < lt_binding_count(loop->session) ? admit_output(loop, result, error)
                                                              : admit_carried(loop, result, error));
    return LT_OK;
}

static bool is_tiny(const lt_phase_loop *loop, int slot) {
    return loop->carried[slot].bytes <= TINY_BYTES && slot < MOST_TINY_SLOTS;
}

static void retire(lt_phase_loop *loop, int slot) {
    if (slot >= loop->slot_count || !loop->carried[slot].live)
        return;
    lt_carried *tensor = &loop->carried[slot];
    count_carried(loop, tensor, -1);
    if (!is_tiny(loop, slot))
        lt_heap_free(&loop->session->heap, loop->slots[slot].memory, tensor->bytes);
    loop->slots[slot] = (lt_storage){0};
    tensor->live = false;
}

static bool slot_in_memory(const lt_phase_loop *loop, int slot) {
    const lt_session *session = loop->session;
    if (slot < session->input_count)
        return session->given[slot].in_memory && !lt_has_regions(session);
    return slot < lt_binding_count(session) ? lt_output_in_memory(&session->bindings[slot])
                                            : loop->carried[slot].in_memory;
}

static void mark_port(const lt_phase_loop *loop, lt_port *port) {
    const lt_session *session = loop->session;
    port->in_memory = slot_in_memory(loop, port->slot);
    if (port->slot >= lt_binding_count(session))
        port->in_file = !port->in_memory;
    else if (port->slot >= session->input_count || !lt_has_regions(session))
        port->in_file = lt_is_plain_file(&session->bindings[port->slot]);
}

static void mark_ports(const lt_phase_loop *loop, lt_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        lt_source *source = (lt_source *)lt_node_source(graph->nodes[i]);
        if (source && source->port.slot != LT_NO_SLOT)
            mark_port(loop, &source->port);
    }
    for (lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++)
        mark_port(loop, &output->port);
}

lt_status lt_phase_loop_allocate_carried(lt_phase_loop *loop, const lt_phase *phase, lt_error *error) {
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++) {
        const lt_carried *tensor = &loop->carried[result->slot];
        if (result->slot < lt_binding_count(loop->session) || !tensor->in_memory)
            continue;
        loop->slots[result->slot].memory = is_tiny(loop, result->slot)
                                               ? lt_zone_array(&loop->zone, TINY_BYTES, 1)
                                               : lt_heap_alloc(&loop->session->heap, tensor->bytes);
        if (!loop->slots[result->slot].memory)
            return lt_out_of_memory(error);
    }
    return LT_OK;
}

lt_status lt_phase_loop_read_fields(lt_phase_loop *loop, const lt_phase *phase, lt_error *error) {
    const lt_session *session = loop->session;
    if (phase->field_count == 0)
        return LT_OK;
    lt_field_reader *readers = LT_NEW(&loop->zone, lt_field_reader, phase->field_count);
    for (int i = 0; readers && i < phase->field_count; i++) {
        const lt_given *given = &session->given[i];
        readers[i] = (lt_field_reader){&session->bindings[i].storage, lt_stored_shape(given),
                                       lt_dtype_bytes(given->dtype), phase->fields[i], &loop->read_failure};
        loop->slots[i] = lt_field_storage(&readers[i]);
    }
    return readers ? LT_OK : lt_out_of_memory(error);
}

/* ---- Phases ---- */

static void end_lowering(lt_phase_loop *loop) {
    lt_phases_end(loop->lowering);
    loop->lowering = NULL;
}

/* A phase is lowered from where the one before ends, so this first goes through any that came from the cache. The key
 * holds the values that each has read back, and then a byte that ends it. */
static lt_status lower_up_to_present(lt_phase_loop *loop, lt_phase *phase, lt_error *error) {
    do {
        if (loop->lowered > 0 && !loop->options.dry) {
            LT_TRY(lt_phases_supply_all(loop->lowering, loop->key.key.bytes, &loop->supplied, error));
            loop->supplied++;
        }
        LT_TRY(lt_phases_next(loop->lowering, phase, error));
    } while (++loop->lowered < loop->phases);
    return LT_OK;
}

/* The sizes cover the layers lowered so far, and last as long as the lowering. */
static lt_status lower(lt_phase_loop *loop, lt_phase *phase, lt_model_sizes *sizes, lt_error *error) {
    lt_session *session = loop->session;
    if (!loop->lowering)
        LT_TRY(lt_phases_start(&session->processing, session->given, session->options.eval, &session->work,
                               &loop->lowering, error));
    lt_status status = lower_up_to_present(loop, phase, error);
    loop->lowering_failed = status == LT_ERROR_DATA;
    LT_TRY(status);
    *sizes = (lt_model_sizes){lt_phases_layer_sizes(loop->lowering), lt_phases_layerwise_peak(loop->lowering)};
    if (!lt_has_regions(session))
        return LT_OK;
    return lt_crop_phase(session, phase, &loop->cropped, &loop->zone, &(int){0}, error);
}

static int64_t bytes_beside_phase(const lt_phase_loop *loop) {
    return loop->carried_bytes + (loop->options.dry && loop->phases > 1 ? READBACK_ALLOWANCE : 0);
}

static lt_prepared *find_cached(lt_phase_loop *loop) {
    return loop->options.dry ? NULL : lt_cache_find(&loop->session->cache, &loop->key.key);
}

static lt_status prepare(lt_phase_loop *loop, lt_preparation *preparation, const lt_phase *phase,
                         const lt_model_sizes *sizes, lt_prepared **prepared, lt_error *error) {
    const lt_session *session = loop->session;
    mark_ports(loop, phase->graph);
    lt_convert_for_encoders(session, phase->graph);
    /* A profile needs the layers' sizes. Lowering again to get them would evict the prepared weights from the arena,
     * and every profile would be that of a first run. */
    bool keeps_sizes = session->profile_allowance && phase->last;
    LT_TRY(lt_optimise_phase(preparation, &loop->key.key, phase, keeps_sizes ? sizes : NULL, error));
    lt_mark_sequential_ports(session, &preparation->graph);
    if (phase->last)
        end_lowering(loop);
    preparation->carried_bytes = bytes_beside_phase(loop);
    return lt_plan_phase(preparation, prepared, error);
}

static lt_status lower_and_prepare(lt_phase_loop *loop, lt_prepared **prepared, lt_error *error) {
    lt_session *session = loop->session;
    lt_preparation preparation =
        lt_start_preparation(session, &loop->options, loop->phases == 1, bytes_beside_phase(loop));
    lt_phase phase;
    lt_model_sizes sizes;
    LT_TRY(lower(loop, &phase, &sizes, error));
    if (phase.last && loop->options.report)
        lt_report_take_sizes(loop->options.report, sizes.layers, sizes.layerwise_bytes);
    LT_TRY(admit_results(loop, &phase, error));
    *prepared = find_cached(loop); /* Lowering allocates, so it may have evicted the phase. */
    if (!*prepared)
        return prepare(loop, &preparation, &phase, &sizes, prepared, error);
    lt_graph_release(phase.graph);
    if (phase.last)
        end_lowering(loop);
    return LT_OK;
}

/* If a later phase is not in the cache, this one is lowered then, beside what it has carried over. The promise has room
 * for that only if it is little. */
static bool can_be_lowered_later(const lt_phase_loop *loop, const lt_phase *phase) {
    int64_t bytes = loop->carried_bytes;
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++)
        if (result->slot >= lt_binding_count(loop->session))
            bytes += lt_heap_rounded(lt_shape_elements(&result->shape) * lt_dtype_bytes(result->dtype));
    return bytes <= READBACK_ALLOWANCE / 2;
}

lt_status lt_phase_loop_next(lt_phase_loop *loop, lt_prepared **prepared, lt_error *error) {
    lt_report *report = loop->options.report;
    loop->phases++;
    lt_prepared *cached = find_cached(loop);
    if (!cached || (cached->phase.last ? report && !cached->sizes.layers : !can_be_lowered_later(loop, &cached->phase)))
        return lower_and_prepare(loop, prepared, error);
    if (cached->phase.last)
        end_lowering(loop);
    if (cached->phase.last && report)
        lt_report_take_sizes(report, cached->sizes.layers, cached->sizes.layerwise_bytes);
    *prepared = loop->session->cache.in_use = cached; /* Admitting may allocate, which must not evict the phase. */
    lt_status status = admit_results(loop, &cached->phase, error);
    loop->session->cache.in_use = NULL;
    return status;
}

lt_status lt_phase_loop_finish_phase(lt_phase_loop *loop, const lt_phase *phase, lt_error *error) {
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++)
        if (result->readback && !loop->options.dry)
            lt_key_append(&loop->key, loop->slots[result->slot].memory, (size_t)loop->carried[result->slot].bytes);
    for (int i = 0; i < phase->retired_count; i++)
        retire(loop, phase->retired[i]);
    loop->session->finished_runs += phase->last && !loop->options.dry;
    lt_key_append(&loop->key, "", 1); /* The next phase needs a key of its own even if nothing was read back. */
    return lt_key_status(&loop->key, error);
}

/* ---- Starting and ending ---- */

static lt_status start_key(lt_phase_loop *loop, lt_error *error) {
    const lt_session *session = loop->session;
    loop->key = lt_start_key(session, &loop->zone);
    lt_key_append_codecs(&loop->key, session);
    if (lt_has_regions(session))
        lt_key_append_regions(&loop->key, session);
    loop->supplied = loop->key.key.length;
    return lt_key_status(&loop->key, error);
}

lt_status lt_phase_loop_start(lt_phase_loop *loop, lt_session *session, const lt_prepare_options *options,
                              int64_t carry_limit, lt_error *error) {
    *loop = (lt_phase_loop){.session = session, .options = *options, .carry_limit = carry_limit};
    loop->options.may_vary = true;
    loop->zone = lt_zone_starting_in(&session->work, loop->zone_start, sizeof loop->zone_start);
    lt_graph_init(&loop->cropped, &session->work);
    int seed_slot = lt_binding_count(session);
    LT_TRY(grow_to_slot(loop, seed_slot, error));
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
    lt_graph_release(&loop->cropped);
    lt_zone_release(&loop->zone);
}
