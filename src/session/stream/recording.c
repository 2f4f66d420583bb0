#include "session/stream/recording.h"

#include <float.h>
#include <inttypes.h>

#include "base/hash.h"
#include "passes/stream/idioms.h"
#include "session/codecs.h"
#include "session/failure.h"

/* The lengths that are tried first are multiples of the largest push and of one of these, which the usual strides
 * divide. The second is for networks with very long filters, and the last for very large frames. */
static const int64_t usual_lengths[] = {11520, 184320, 2949120, 192};

/* A network without padding may take only lengths that lie a little above a multiple of its strides. */
#define MOST_SURPLUS 256

int lt_leading_input(const lt_streamed_model *model) {
    int input = 0;
    while (model->inputs[input].axis == LT_NOT_STREAMED)
        input++;
    return input;
}

lt_status lt_refuse_to_stream(const lt_session *session, int layer, lt_error *error) {
    if (error->status != LT_ERROR_DATA)
        return error->status;
    if (layer == LT_NO_LAYER)
        return lt_error_context(error, "%.400s cannot be streamed", lt_session_model_path(session));
    return lt_error_context(error, "%.400s: node '%.200s' (%.50s) cannot be streamed", lt_session_model_path(session),
                            lt_model_layer_name(session->model, layer), lt_model_layer_type(session->model, layer));
}

/* ---- One length ---- */

/* Each output ends in a slice of its own, which supplies any padding that its operand still lacks. */
static lt_status choose_outputs(const lt_streamed_model *model, lt_graph *graph, lt_error *error) {
    int count = 0;
    for (int i = 0; i < graph->output_count; i++) {
        lt_output output = graph->outputs[i];
        if (model->dropped[output.port.slot - model->session->input_count])
            continue;
        lt_node *values = lt_scaled_to_bytes(graph, &output, model->byte_scale);
        lt_slice_attrs whole = lt_slice_whole(&output.node->shape);
        lt_graph_attribute(graph, output.node);
        graph->outputs[count++] = (lt_output){lt_slice(graph, values, &whole), output.port};
    }
    graph->output_count = count;
    lt_rewrite_idioms(graph);
    return lt_graph_status(graph, error);
}

static void give_length(const lt_streamed_model *model, int64_t ticks) {
    for (int i = 0; i < model->session->input_count; i++)
        if (model->inputs[i].axis != LT_NOT_STREAMED)
            model->session->given[i].shape.dims[model->inputs[i].axis] = ticks * lt_frames_per_tick(model, i);
}

static void release(lt_lowered_recording *lowered) {
    lt_phases_end(lowered->phases);
    lowered->phases = NULL;
}

/* The graph is NULL if the model has several phases. */
static lt_status lower(lt_streamed_model *model, int64_t ticks, lt_lowered_recording *lowered, lt_error *error) {
    lt_session *session = model->session;
    lt_heap *heap = &session->work;
    int64_t held = heap->live, peak = heap->peak;
    lt_phase phase = {0};
    *lowered = (lt_lowered_recording){0};
    heap->peak = held;
    give_length(model, ticks);
    lt_status status =
        lt_phases_start(&session->processing, session->given, session->options.eval, heap, &lowered->phases, error);
    if (status == LT_OK)
        status = lt_phases_next(lowered->phases, &phase, error);
    if (status == LT_OK && phase.last)
        status = choose_outputs(model, phase.graph, error);
    give_length(model, model->push_ticks);
    model->unpacks_weights |= phase.unpacks_weights;
    model->lowering_bytes = lt_max(model->lowering_bytes, heap->peak - held);
    heap->peak = lt_max(heap->peak, peak);
    lowered->graph = (lt_recording_graph){phase.last ? phase.graph : NULL, ticks};
    if (status != LT_OK)
        release(lowered);
    return status;
}

/* ---- The timeline ---- */

/* Lowers the model for two lengths `apart` ticks apart. If it cannot take them, `pair` stays empty. */
static lt_status try_lengths(lt_streamed_model *model, int64_t ticks, int64_t apart, lt_lowered_recording pair[2],
                             lt_error *error) {
    lt_status status = lower(model, ticks, &pair[0], error);
    if (status == LT_OK)
        status = lower(model, ticks + apart, &pair[1], error);
    if (status == LT_OK && (!pair[0].graph.graph || !pair[1].graph.graph))
        return lt_fail(error, LT_ERROR_DATA, "%.400s cannot be streamed: a size or a branch in it depends on the data",
                       lt_session_model_path(model->session));
    if (status == LT_OK && !lt_long_enough(pair[0].graph.graph, pair[1].graph.graph))
        status =
            lt_fail(error, LT_ERROR_DATA, "%.400s: its strides are too long", lt_session_model_path(model->session));
    if (status != LT_OK)
        release(&pair[0]), release(&pair[1]);
    return status == LT_ERROR_DATA ? LT_OK : status;
}

static lt_status find_lengths(lt_streamed_model *model, lt_lowered_recording pair[2], lt_error *error) {
    lt_error first_failure = {0};
    for (int attempt = 0; attempt < LT_COUNT(usual_lengths) + MOST_SURPLUS; attempt++) {
        int surplus = (int)lt_max(attempt + 1 - LT_COUNT(usual_lengths), 0);
        int64_t usual = usual_lengths[surplus ? 0 : attempt];
        int64_t ticks = usual / lt_gcd(usual, model->push_ticks) * model->push_ticks;
        LT_TRY(try_lengths(model, ticks + surplus, ticks, pair, error));
        if (pair[0].phases)
            return LT_OK;
        if (attempt == 0)
            first_failure = *error;
    }
    *error = first_failure;
    return lt_error_context(error, "a stream needs a model that takes recordings of many lengths; for a long one");
}

/* The longest recording whose tensors all stay within the limit, with lengths that float32 holds exactly. */
static int64_t most_exact_ticks(const lt_timeline *timeline, lt_recording_graph sampled) {
    int64_t ticks = INT64_MAX;
    for (int id = 0; id < timeline->track_count; id++) {
        const lt_track *track = &timeline->tracks[id];
        const lt_shape *shape = &sampled.graph->nodes[id]->shape;
        if (track->rate_frames == 0)
            continue;
        int64_t frame = lt_max(lt_shape_elements(shape) / shape->dims[track->axis] * track->outer, 1);
        int64_t frames = lt_min(INT64_C(1) << FLT_MANT_DIG, LT_MAX_ELEMENTS / frame) / 2;
        ticks = lt_min(ticks, frames * track->rate_ticks / track->rate_frames);
    }
    return ticks;
}

static lt_status start_timeline(lt_streamed_model *model, lt_lowered_recording pair[2], lt_zone *zone,
                                lt_error *error) {
    lt_timeline *timeline = &model->timeline;
    if (lt_start_timeline(timeline, pair[0].graph, pair[1].graph, zone, error) != LT_OK)
        return lt_refuse_to_stream(model->session, timeline->failed_layer, error);
    model->sampled_ticks = pair[0].graph.ticks;
    model->cycle_ticks = pair[1].graph.ticks - pair[0].graph.ticks;
    model->exact_ticks = most_exact_ticks(timeline, pair[0].graph);
    return LT_OK;
}

/* Where padding depends on the length, the stream follows the lengths that are whole periods. */
static lt_status align_with_period(lt_streamed_model *model, lt_lowered_recording pair[2], lt_zone *zone,
                                   lt_error *error) {
    int64_t period = model->timeline.period, ticks = pair[0].graph.ticks;
    lt_lowered_recording aligned[2] = {0};
    if ((pair[1].graph.ticks - ticks) % period == 0)
        return LT_OK;
    release(&pair[1]);
    int64_t apart = lt_round_up(ticks, period);
    lt_status status = try_lengths(model, apart, apart, aligned, error);
    if (status == LT_OK && !aligned[0].phases)
        status = try_lengths(model, ticks, apart, aligned, error);
    release(&pair[0]);
    pair[0] = aligned[0], pair[1] = aligned[1];
    LT_TRY(status);
    return pair[0].phases ? start_timeline(model, pair, zone, error) : error->status;
}

static lt_status sample(lt_streamed_model *model, const lt_graph *graph, lt_zone *zone, lt_error *error) {
    LT_TRY(lt_match_graph(&model->timeline, graph, error));
    return lt_sample_lengths(&model->timeline, zone) ? LT_OK : lt_out_of_memory(error);
}

/* A length that the model cannot take, or takes in another way, is left out. A flush would refuse it. The surpluses
 * from the period on show padding or cropping to a multiple that is larger than it. */
static lt_status sample_other_lengths(lt_streamed_model *model, lt_zone *zone, lt_error *error) {
    int64_t period = model->timeline.period, cycle = model->cycle_ticks, previous = 0;
    const int64_t surpluses[LT_MOST_SAMPLES - 1] = {1,      period / 3,     period / 2,     period * 3 / 4, period - 1,
                                                    period, 2 * period + 1, cycle - period, cycle - 1};
    for (int i = 0; i < LT_COUNT(surpluses); i++) {
        if (surpluses[i] <= previous)
            continue;
        previous = surpluses[i];
        lt_lowered_recording other;
        lt_status status = lower(model, model->sampled_ticks + surpluses[i], &other, error);
        if (status == LT_OK && other.graph.graph)
            status = sample(model, other.graph.graph, zone, error);
        release(&other);
        if (status != LT_OK && status != LT_ERROR_DATA)
            return status;
    }
    return LT_OK;
}

static lt_status compare_lengths(lt_streamed_model *model, lt_lowered_recording pair[2], lt_zone *zone,
                                 lt_error *error) {
    lt_timeline *timeline = &model->timeline;
    LT_TRY(find_lengths(model, pair, error));
    LT_TRY(start_timeline(model, pair, zone, error));
    LT_TRY(align_with_period(model, pair, zone, error));
    if (lt_match_graph(timeline, pair[1].graph.graph, error) != LT_OK)
        return lt_refuse_to_stream(model->session, timeline->failed_layer, error);
    release(&pair[1]);
    LT_TRY(sample(model, pair[0].graph.graph, zone, error));
    LT_TRY(sample_other_lengths(model, zone, error));
    if (lt_finish_timeline(timeline, pair[0].graph.graph, model->push_ticks, error) != LT_OK)
        return lt_refuse_to_stream(model->session, timeline->failed_layer, error);
    return LT_OK;
}

lt_status lt_find_timeline(lt_streamed_model *model, lt_zone *zone, lt_lowered_recording *first, lt_error *error) {
    lt_lowered_recording pair[2] = {0};
    lt_status status = compare_lengths(model, pair, zone, error);
    release(&pair[1]);
    *first = pair[0];
    return status;
}

/* ---- The end of a recording ---- */

static lt_status end_as(lt_streamed_model *model, int64_t ticks, lt_recording_graph ending, lt_error *error) {
    model->timeline.failed_layer = LT_NO_LAYER;
    lt_status status = ending.graph ? lt_end_timeline(&model->timeline, ticks, ending, error)
                                    : lt_fail(error, LT_ERROR_DATA, "its sizes then depend on the data");
    return status == LT_OK ? LT_OK : lt_name_failed_layer(model->session, model->timeline.failed_layer, error);
}

/* Takes the lengths from a graph for about the timeline's own length, which differs by whole periods. */
static lt_status end_as_usual(lt_streamed_model *model, int64_t ticks, lt_error *error) {
    lt_lowered_recording usual;
    int64_t cycles = lt_floor_div(ticks - model->sampled_ticks, model->cycle_ticks);
    LT_TRY(lower(model, ticks - cycles * model->cycle_ticks, &usual, error));
    lt_status status = end_as(model, ticks, usual.graph, error);
    release(&usual);
    return status;
}

/* A hash of the outputs' lengths: those in the graph, or without one those of the tracks. */
static uint64_t output_lengths(const lt_timeline *timeline, const lt_graph *graph) {
    uint64_t hash = 0;
    for (int i = 0; i < timeline->output_count; i++) {
        const lt_track *track = &timeline->tracks[timeline->outputs[i]];
        int64_t length = graph ? graph->outputs[i].node->shape.dims[track->axis] : lt_max(track->length, 0);
        hash = lt_hash_with(hash + 1, (uint64_t)length);
    }
    return hash;
}

static bool is_huge(const lt_streamed_model *model, int64_t ticks) {
    return ticks > model->sampled_ticks + model->cycle_ticks && ticks > model->exact_ticks;
}

static bool has_few_frames(const lt_timeline *timeline) {
    for (const lt_track *track = timeline->tracks; track < timeline->tracks + timeline->track_count; track++)
        if (track->rate_frames > 0 && track->length < LT_LEAST_FRAMES)
            return true;
    return false;
}

/* The graph for the true length usually serves. That of a few frames may have lost nodes to axes of size 1, and that of
 * many hours may pass the limit on a tensor, or have sizes that float32 has rounded. */
static lt_status end_recording(lt_streamed_model *model, int64_t ticks, lt_error *error) {
    lt_lowered_recording exact;
    lt_status status = lower(model, ticks, &exact, error);
    bool is_short = exact.graph.graph && status == LT_OK && ticks < model->sampled_ticks;
    uint64_t lengths = is_short ? output_lengths(&model->timeline, exact.graph.graph) : 0;
    if (status == LT_OK)
        status = end_as(model, ticks, exact.graph, error);
    release(&exact);
    if (status != LT_ERROR_DATA || !(is_short || is_huge(model, ticks)))
        return status;
    LT_TRY(end_as_usual(model, ticks, error));
    if (!is_short || (has_few_frames(&model->timeline) && lengths == output_lengths(&model->timeline, NULL)))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "%.400s: it treats so short a recording in another way than a long one",
                   lt_session_model_path(model->session));
}

lt_status lt_end_recording(lt_streamed_model *model, int64_t ticks, lt_error *error) {
    lt_status status = end_recording(model, ticks, error);
    if (status != LT_ERROR_DATA)
        return status;
    int64_t frames = lt_frames_per_tick(model, lt_leading_input(model)), period = model->timeline.period;
    int64_t missing = model->sampled_ticks - ticks - lt_floor_div(model->sampled_ticks - ticks, period) * period;
    if (missing == 0)
        return lt_error_context(error, "a recording cannot end after %" PRId64 " frames", ticks * frames);
    return lt_error_context(error, "a recording cannot end after %" PRId64 " frames; try it with %" PRId64 " more",
                            ticks * frames, missing * frames);
}
