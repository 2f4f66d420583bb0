#include "session/regions.h"

#include <inttypes.h>

#include "passes/crop.h"
#include "session/bind.h"
#include "session/failure.h"

lt_status lt_set_output_region(lt_session *session, int index, const lt_region *region, lt_error *error) {
    lt_binding *output;
    LT_TRY(lt_find_binding(session, true, index, true, &output, error));
    if (session->owned || session->options.device_callbacks)
        return lt_fail(error, LT_ERROR_USAGE,
                       "a region needs a session without a trainer, a stream or device_callbacks");
    if (region && (region->rank < 0 || region->rank > LT_MAX_RANK))
        return lt_fail(error, LT_ERROR_USAGE, "a region has up to %d axes", LT_MAX_RANK);
    output->has_region = region != NULL;
    output->region = region ? *region : (lt_region){0};
    return LT_OK;
}

bool lt_has_regions(const lt_session *session) {
    for (int slot = session->input_count; slot < lt_binding_count(session); slot++)
        if (session->bindings[slot].has_region)
            return true;
    return false;
}

static bool is_asked_for(const lt_binding *output) {
    return output->has_region || output->to != LT_UNBOUND;
}

/* A plan may be made before any output is bound, and is then for all. */
bool lt_output_is_wanted(const lt_session *session, int slot) {
    for (int other = session->input_count; other < lt_binding_count(session); other++)
        if (is_asked_for(&session->bindings[other]))
            return is_asked_for(&session->bindings[slot]);
    return true;
}

lt_status lt_output_box(const lt_session *session, int slot, const lt_shape *shape, lt_region *box, lt_error *error) {
    const lt_binding *output = &session->bindings[slot];
    *box = output->has_region ? output->region : lt_region_whole(shape);
    bool inside = box->rank == shape->rank;
    for (int axis = 0; inside && axis < box->rank; axis++)
        inside = 0 <= box->lo[axis] && box->lo[axis] <= box->hi[axis] && box->hi[axis] <= shape->dims[axis];
    return inside
               ? LT_OK
               : lt_fail(error, LT_ERROR_USAGE, "the region is no box inside output '%.200s', which has the shape %s",
                         output->declared.name, lt_shape_text(shape).text);
}

void lt_key_append_regions(lt_key_builder *key, const lt_session *session) {
    for (int slot = session->input_count; slot < lt_binding_count(session); slot++) {
        const lt_binding *output = &session->bindings[slot];
        char kind[] = {lt_output_is_wanted(session, slot), output->has_region, (char)output->region.rank};
        lt_key_append(key, kind, sizeof kind);
        lt_key_append(key, output->region.lo, (size_t)output->region.rank * sizeof(int64_t));
        lt_key_append(key, output->region.hi, (size_t)output->region.rank * sizeof(int64_t));
    }
}

/* Leaves only the wanted outputs in the graph. */
static lt_status list_boxes(const lt_session *session, lt_graph *graph, lt_region *boxes, lt_phase_result *results,
                            lt_error *error) {
    int count = 0;
    for (int i = 0; i < graph->output_count; i++) {
        lt_output output = graph->outputs[i];
        if (!lt_output_is_wanted(session, output.port.slot))
            continue;
        LT_TRY(lt_output_box(session, output.port.slot, &output.node->shape, &boxes[count], error));
        results[count] =
            (lt_phase_result){output.port.slot, output.node->dtype, lt_region_extent(&boxes[count]), false};
        graph->outputs[count++] = output;
    }
    graph->output_count = count;
    return LT_OK;
}

lt_status lt_crop_phase(const lt_session *session, lt_phase *phase, lt_graph *cropped, lt_zone *zone, int *barrier,
                        lt_error *error) {
    if (!phase->last)
        return lt_fail(error, LT_ERROR_DATA,
                       "%.400s: a region needs a model whose sizes and branches do not depend on the data",
                       lt_session_model_path(session));
    lt_region *boxes = LT_NEW(zone, lt_region, session->output_count);
    lt_phase_result *results = LT_NEW(zone, lt_phase_result, session->output_count);
    lt_cropping crop = {boxes, session->input_count, LT_NEW(zone, lt_region, session->input_count), LT_NO_LAYER};
    if (!boxes || !results || !crop.fields)
        return lt_out_of_memory(error);
    for (int i = 0; i < session->input_count; i++)
        crop.fields[i].rank = session->given[i].shape.rank;
    LT_TRY(list_boxes(session, phase->graph, boxes, results, error));
    if (lt_crop_graph(phase->graph, &crop, cropped, error) != LT_OK)
        return lt_name_failed_layer(session, cropped->layer, error);
    lt_graph_release(phase->graph);
    *phase = (lt_phase){.graph = cropped,
                        .results = results,
                        .result_count = cropped->output_count,
                        .last = true,
                        .unpacks_weights = phase->unpacks_weights,
                        .fields = crop.fields,
                        .field_count = session->input_count};
    *barrier = crop.barrier;
    return LT_OK;
}

static int read_field(void *user, const lt_region *region, void *data) {
    const lt_field_reader *reader = user;
    lt_region moved = *region;
    for (int axis = 0; axis < moved.rank; axis++) {
        moved.lo[axis] += reader->field.lo[axis];
        moved.hi[axis] += reader->field.lo[axis];
    }
    lt_view view = lt_view_dense(data, &moved, reader->element_bytes);
    lt_transfer transfer = {reader->storage, &reader->shape, reader->element_bytes, &moved, &view, NULL};
    return lt_storage_read(&transfer, reader->failure) != LT_OK;
}

lt_storage lt_field_storage(lt_field_reader *reader) {
    return (lt_storage){.callback = read_field, .user = reader};
}
