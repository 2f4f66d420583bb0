/* Plans, opens and closes a live stream. */
#include "base/options.h"
#include "report/report.h"
#include "session/key.h"
#include "session/ports.h"
#include "session/promise.h"
#include "session/regions.h"
#include "session/reports.h"
#include "session/stream/stream.h"

#define MOST_RECORDINGS (1 << 16)

/* Lowering a short recording folds a few more constants than lowering a long one. */
#define FOLDING_ALLOWANCE (64 * LT_KIB)

/* ---- The request ---- */

static lt_status check_input(const char *name, const lt_stream_input *input, lt_error *error) {
    if (!lt_dtype_name(input->dtype) || !lt_shape_valid(&input->shape) || lt_shape_elements(&input->shape) == 0)
        return lt_fail(error, LT_ERROR_USAGE, "input '%.200s' needs a type, and a largest push that is not empty",
                       name);
    if (input->axis < 0 || input->axis >= input->shape.rank)
        return lt_fail(error, LT_ERROR_USAGE, "input '%.200s' has the shape %s, and no axis %d to stream along", name,
                       lt_shape_text(&input->shape).text, input->axis);
    if (input->shape.dims[input->axis] > LT_MOST_PERIOD * 16)
        return lt_fail(error, LT_ERROR_USAGE, "input '%.200s': a push has up to 2^24 frames", name);
    return LT_OK;
}

static lt_status open_inputs(lt_stream *stream, bool to_run, lt_error *error) {
    lt_session *session = stream->session;
    lt_streamed_model *model = &stream->model;
    for (int i = 0; i < session->input_count; i++) {
        const lt_stream_input *input = &model->inputs[i];
        if (input->axis == LT_NOT_STREAMED) {
            LT_TRY(lt_open_input(session, &session->bindings[i], to_run, &session->given[i], error));
            continue;
        }
        LT_TRY(check_input(session->bindings[i].declared.name, input, error));
        session->given[i] = (lt_given){.dtype = input->dtype, .shape = input->shape, .streamed = 1U << input->axis};
        model->push_ticks = lt_gcd(model->push_ticks, input->shape.dims[input->axis]);
    }
    return model->push_ticks ? LT_OK : lt_fail(error, LT_ERROR_USAGE, "a stream needs an input that is streamed");
}

static lt_status check_options(const lt_session *session, const lt_stream_options *options, lt_error *error) {
    if (!session || session->owned || !options->inputs)
        return lt_fail(error, LT_ERROR_USAGE, "a stream needs its inputs, and a session that no trainer or stream has");
    if (lt_has_regions(session) || session->windows.shape.rank > 0)
        return lt_fail(error, LT_ERROR_USAGE, "a stream cannot have regions or sliding windows");
    if (options->recordings < 0 || options->recordings > MOST_RECORDINGS)
        return lt_fail(error, LT_ERROR_USAGE, "a stream has from 1 to %d recordings", MOST_RECORDINGS);
    if (!(options->byte_scale >= 0 && options->byte_scale <= 0x1p127))
        return lt_fail(error, LT_ERROR_USAGE, "a stream's byte_scale must be finite, and not negative");
    return LT_OK;
}

static lt_status take_options(lt_stream *stream, const lt_stream_options *options, lt_error *error) {
    lt_session *session = stream->session;
    lt_zone *zone = &stream->zone;
    int outputs = session->output_count, kept = 0;
    stream->recording_count = options->recordings ? options->recordings : 1;
    bool *dropped = LT_NEW(zone, bool, outputs);
    int64_t *delivered = LT_NEW(zone, int64_t, stream->recording_count * outputs);
    stream->outputs = LT_NEW(zone, lt_stream_output, outputs);
    stream->recordings = LT_NEW(zone, lt_recording, stream->recording_count);
    stream->model = (lt_streamed_model){
        session, lt_zone_copy(zone, options->inputs, (size_t)session->input_count * sizeof *options->inputs), dropped,
        .byte_scale = options->byte_scale};
    if (!dropped || !delivered || !stream->outputs || !stream->recordings || !stream->model.inputs)
        return lt_out_of_memory(error);
    for (int i = 0; i < outputs; i++) {
        dropped[i] = options->dropped && options->dropped[i];
        kept += !dropped[i];
        stream->outputs[i].track = LT_NO_TRACK;
    }
    for (int64_t i = 0; i < stream->recording_count; i++)
        stream->recordings[i].delivered = delivered + i * outputs;
    return kept ? LT_OK : lt_fail(error, LT_ERROR_USAGE, "a stream needs an output");
}

static void free_stream(lt_stream *stream) {
    lt_session *session = stream->session;
    lt_free_stream_blocks(stream);
    lt_close_files(session);
    session->owned = false;
    session->client_device_bytes = 0;
    lt_zone zone = stream->zone;
    lt_zone_release(&zone);
}

/* Returns NULL after a failure. */
static lt_stream *new_stream(lt_session *session, const lt_stream_options *given, lt_error *error) {
    lt_stream_options options;
    if (lt_copy_options(&options, sizeof options, given, error) != LT_OK ||
        check_options(session, &options, error) != LT_OK)
        return NULL;
    lt_zone zone = {.heap = &session->work};
    lt_stream *stream = LT_NEW(&zone, lt_stream, 1);
    if (!stream) {
        lt_out_of_memory(error);
        return NULL;
    }
    *stream = (lt_stream){.zone = zone, .session = session};
    session->owned = true;
    if (take_options(stream, &options, error) == LT_OK)
        return stream;
    free_stream(stream);
    return NULL;
}

/* ---- Preparing the chunk ---- */

static void describe_outputs(lt_stream *stream, const lt_graph *whole) {
    for (const lt_output *port = whole->outputs; port < whole->outputs + whole->output_count; port++) {
        lt_stream_output *output = &stream->outputs[port->port.slot - stream->session->input_count];
        const lt_node *node = port->node;
        int axis = stream->model.timeline.tracks[node->id].axis;
        output->track = node->id;
        output->frame_bytes = lt_node_bytes(node) / node->shape.dims[axis];
        output->result = (lt_stream_frames){.dtype = node->dtype, .axis = axis, .shape = node->shape};
        output->result.shape.dims[axis] = 0;
    }
}

static lt_status make_graph(lt_stream *stream, lt_graph *graph, lt_error *error) {
    lt_session *session = stream->session;
    lt_lowered_recording first = {0};
    lt_status status = lt_find_timeline(&stream->model, &stream->zone, &first, error);
    lt_chunk_request request = {.whole = first.graph.graph,
                                .timeline = &stream->model.timeline,
                                .first_free_slot = lt_binding_count(session) + 1,
                                .state_on_device = lt_session_device(session) != NULL,
                                .zone = &stream->zone};
    if (status == LT_OK && lt_make_chunk_graph(&request, graph, &stream->ports, error) != LT_OK)
        status = lt_refuse_to_stream(session, graph->layer, error);
    if (status == LT_OK)
        describe_outputs(stream, request.whole);
    lt_phases_end(first.phases);
    return status == LT_OK ? lt_lay_out_stream(stream, error) : status;
}

static lt_key_builder key_of(lt_stream *stream) {
    const lt_session *session = stream->session;
    lt_key_builder key = lt_start_key(session, &stream->zone);
    lt_key_append(&key, "stream", sizeof "stream");
    for (int i = 0; i < session->input_count; i++)
        lt_key_append(&key, &stream->model.inputs[i].axis, sizeof stream->model.inputs[i].axis);
    lt_key_append(&key, stream->model.dropped, (size_t)session->output_count);
    lt_key_append(&key, &stream->recording_count, sizeof stream->recording_count);
    lt_key_append(&key, &stream->model.byte_scale, sizeof stream->model.byte_scale);
    return key;
}

/* A flush lowers the model once more, while the stream holds everything else. */
static int64_t bytes_beside_plan(const lt_stream *stream) {
    return lt_stream_host_bytes(stream) + stream->model.lowering_bytes + FOLDING_ALLOWANCE;
}

static void summarise(lt_stream *stream) {
    lt_streamed_model *model = &stream->model;
    lt_summary *summary = &stream->session->summary;
    int64_t frames = lt_frames_per_tick(model, lt_leading_input(model));
    summary->chunk_frames = model->timeline.chunk_ticks * frames;
    summary->state_bytes = stream->state.bytes + stream->pushed.bytes;
    for (int i = 0; i < stream->session->output_count; i++)
        if (stream->outputs[i].track != LT_NO_TRACK)
            summary->delay_frames =
                lt_max(summary->delay_frames, lt_track_delay(&model->timeline, stream->outputs[i].track) * frames);
}

/* Makes the promise, and leaves the plan in the cache. `report` may be NULL. */
static lt_status promise(lt_stream *stream, lt_report *report, lt_prepared **prepared, lt_memory_estimate *estimate,
                         lt_error *error) {
    lt_session *session = stream->session;
    lt_prepare_options options = lt_make_room_for_dry_run(session, report);
    lt_preparation preparation = lt_start_preparation(session, &options, true, 0);
    lt_graph graph;
    lt_graph_init(&graph, &session->work);
    lt_status status = make_graph(stream, &graph, error);
    session->client_device_bytes = lt_stream_device_bytes(stream);
    lt_key_builder key = key_of(stream);
    if (status == LT_OK)
        status = lt_key_status(&key, error);
    preparation.carried_bytes = bytes_beside_plan(stream);
    preparation.options.repeats = true;
    lt_phase phase = {.graph = &graph, .last = true, .unpacks_weights = stream->model.unpacks_weights};
    if (status == LT_OK)
        status = lt_estimate_only_phase(&preparation, &key.key, &phase, lt_stream_host_bytes(stream), prepared,
                                        estimate, error);
    lt_graph_release(&graph);
    LT_TRY(status);
    LT_TRY(lt_make_promise(session, *prepared, report != NULL, estimate, error));
    summarise(stream);
    return LT_OK;
}

/* ---- Planning ---- */

static lt_status plan(lt_stream *stream, lt_report *report, lt_error *error) {
    lt_prepared *prepared;
    lt_memory_estimate estimate;
    LT_TRY(open_inputs(stream, false, error));
    LT_TRY(promise(stream, report, &prepared, &estimate, error));
    return lt_finish_session_report(stream->session, &estimate, (lt_report_context){0}, report, error);
}

lt_status lt_stream_plan(lt_session *session, const lt_stream_options *options, lt_report **report, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (report)
        *report = NULL;
    lt_stream *stream = new_stream(session, options, error);
    if (!stream)
        return error->status;
    lt_report *made = NULL;
    lt_status status = lt_report_new(session->model, &made, error);
    if (status == LT_OK)
        status = plan(stream, made, error);
    free_stream(stream);
    return lt_end_planning(session, status, made, report);
}

/* ---- Opening and closing ---- */

static lt_status start(lt_stream *stream, lt_error *error) {
    lt_session *session = stream->session;
    lt_prepared *prepared;
    LT_TRY(lt_begin_run(&stream->run, session, NULL, false, error));
    LT_TRY(open_inputs(stream, true, error));
    LT_TRY(promise(stream, NULL, &prepared, &stream->run.estimate, error));
    for (int i = 0; i < session->input_count; i++)
        if (stream->model.inputs[i].axis == LT_NOT_STREAMED)
            stream->slots[i] = session->bindings[i].storage;
    lt_cache_hold(&session->cache, prepared);
    stream->running = true;
    LT_TRY(lt_begin_phase(&stream->run, prepared, 0, stream->slots, error));
    return lt_allocate_stream(stream, error);
}

lt_status lt_stream_open(lt_session *session, const lt_stream_options *options, lt_stream **stream, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (!stream)
        return lt_fail(error, LT_ERROR_USAGE, "lt_stream_open needs a place for the stream");
    if (!(*stream = new_stream(session, options, error)))
        return error->status;
    lt_status status = start(*stream, error);
    if (status != LT_OK) {
        lt_stream_close(*stream);
        *stream = NULL;
    }
    return status;
}

void lt_stream_close(lt_stream *stream) {
    if (!stream)
        return;
    lt_error ignored = {0};
    stream->run.failed_node = NULL;
    if (stream->running)
        lt_end_phase(&stream->run, stream->run.warm ? LT_OK : LT_ERROR_CANCELLED, &ignored);
    free_stream(stream);
}
