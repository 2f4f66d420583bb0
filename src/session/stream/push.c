/* The calls that feed an open stream, and take its results. */
#include <inttypes.h>
#include <string.h>

#include "ops/elementwise/random.h"
#include "session/failure.h"
#include "session/stream/stream.h"

/* Also empties the results of the call before. Returns NULL for a wrong call. */
static lt_recording *find_recording(lt_stream *stream, int64_t index, lt_error *error) {
    if (!stream || index < 0 || index >= stream->recording_count) {
        lt_fail(error, LT_ERROR_USAGE, "the stream has no recording %" PRId64 "; it was opened for %" PRId64, index,
                stream ? stream->recording_count : 0);
        return NULL;
    }
    for (lt_stream_output *output = stream->outputs; output < stream->outputs + stream->session->output_count; output++)
        output->result.shape.dims[output->result.axis] = 0, output->result.bytes = 0;
    return &stream->recordings[index];
}

static void forget(lt_stream *stream, lt_recording *recording) {
    memset(recording->delivered, 0, (size_t)stream->session->output_count * sizeof *recording->delivered);
    *recording = (lt_recording){.delivered = recording->delivered};
    stream->ended = NULL;
}

/* ---- Results ---- */

static const lt_track *track_of(const lt_stream *stream, int output) {
    int track = stream->outputs[output].track;
    return track == LT_NO_TRACK ? NULL : &stream->model.timeline.tracks[track];
}

/* The chunk with an output's next frame goes to the start of its room. */
static void make_room(lt_stream *stream, const lt_recording *recording) {
    for (int i = 0; i < stream->session->output_count; i++) {
        const lt_track *track = track_of(stream, i);
        if (!track)
            continue;
        int64_t chunk = lt_floor_div(recording->delivered[i] - track->start, track->chunk_frames);
        stream->outputs[i].first_chunk = recording->ending ? lt_max(chunk, recording->chunk) : chunk;
    }
}

/* The frames of an output that there are once the recording's present chunk has been run. */
static int64_t frames_by_now(const lt_track *track, const lt_recording *recording) {
    return recording->ending ? lt_min(track->length, track->start + (recording->chunk + 1) * track->chunk_frames)
                             : track->complete;
}

static bool chunk_has_news(const lt_stream *stream, const lt_recording *recording) {
    for (int i = 0; i < stream->session->output_count; i++) {
        const lt_track *track = track_of(stream, i);
        if (track &&
            track->complete > lt_max(recording->delivered[i], track->start + recording->chunk * track->chunk_frames))
            return true;
    }
    return false;
}

/* Returns true if a recording that is ending has more to give. */
static bool deliver(lt_stream *stream, lt_recording *recording) {
    bool more = false;
    for (int i = 0; i < stream->session->output_count; i++) {
        lt_stream_output *output = &stream->outputs[i];
        const lt_track *track = track_of(stream, i);
        if (!track)
            continue;
        int64_t frames = lt_max(frames_by_now(track, recording) - recording->delivered[i], 0);
        int64_t first = recording->delivered[i] - track->start - output->first_chunk * track->chunk_frames;
        output->result.data = stream->shared.block.memory + output->offset + (frames ? first : 0) * output->frame_bytes;
        output->result.shape.dims[output->result.axis] = frames;
        output->result.bytes = (size_t)(frames * output->frame_bytes);
        recording->delivered[i] += frames;
        more |= recording->delivered[i] < track->length;
    }
    return more;
}

const lt_stream_frames *lt_stream_result(const lt_stream *stream, int index) {
    bool exists = stream && index >= 0 && index < stream->session->output_count && track_of(stream, index);
    return exists ? &stream->outputs[index].result : NULL;
}

/* ---- Chunks ---- */

static lt_status run_chunk(lt_stream *stream, lt_recording *recording, lt_error *error) {
    if (!recording->ending)
        lt_advance_timeline(&stream->model.timeline, recording->ticks);
    lt_bind_chunk(stream, recording);
    if (lt_execute_phase(&stream->run, &(lt_execute_request){.slots = stream->slots}, error) == LT_OK) {
        stream->run.warm = true;
        return LT_OK;
    }
    lt_name_failed_node(stream->session, stream->run.failed_node, error);
    forget(stream, recording);
    return error->status;
}

static lt_status begin(lt_stream *stream, lt_recording *recording, lt_error *error) {
    lt_session *session = stream->session;
    LT_TRY(lt_clear_recording(stream, recording, error));
    recording->begun = true;
    recording->seed = lt_random_key((int64_t)session->options.seed, (uint64_t)session->finished_runs++, 0);
    for (recording->chunk = stream->ports.first_chunk; recording->chunk < 0; recording->chunk++)
        LT_TRY(run_chunk(stream, recording, error));
    return LT_OK;
}

/* ---- Pushes ---- */

static lt_status count_ticks(const lt_stream *stream, const void *const *data, const int64_t *frames, int64_t *ticks,
                             lt_error *error) {
    const lt_streamed_model *model = &stream->model;
    if (!data || !frames)
        return lt_fail(error, LT_ERROR_USAGE, "lt_stream_push needs the inputs' data and their numbers of frames");
    int leading = lt_leading_input(model);
    *ticks = frames[leading] / lt_frames_per_tick(model, leading);
    for (int i = leading; i < stream->session->input_count; i++) {
        if (model->inputs[i].axis == LT_NOT_STREAMED)
            continue;
        const char *name = stream->session->bindings[i].declared.name;
        int64_t most = model->push_ticks * lt_frames_per_tick(model, i);
        if (frames[i] < 0 || frames[i] > most)
            return lt_fail(error, LT_ERROR_USAGE,
                           "input '%.200s' has %" PRId64
                           " frames, but the stream was opened for pushes of up to %" PRId64,
                           name, frames[i], most);
        if (frames[i] != *ticks * lt_frames_per_tick(model, i))
            return lt_fail(error, LT_ERROR_USAGE,
                           "input '%.200s' has %" PRId64 " frames, which is not in the ratio of the largest push", name,
                           frames[i]);
        if (frames[i] > 0 && !data[i])
            return lt_fail(error, LT_ERROR_USAGE, "no data is given for input '%.200s'", name);
    }
    return LT_OK;
}

/* Copies `ticks` of a push, from `done` on, to their place in the present chunk. */
static void take_frames(lt_stream *stream, lt_recording *recording, const void *const *data, int64_t done,
                        int64_t ticks) {
    const lt_streamed_model *model = &stream->model;
    for (int i = 0; i < stream->session->input_count; i++) {
        if (model->inputs[i].axis == LT_NOT_STREAMED)
            continue;
        int64_t bytes = lt_frames_per_tick(model, i) * lt_input_frame_bytes(stream, i);
        memcpy(lt_pushed_chunk(stream, recording, i) + recording->ticks % model->timeline.chunk_ticks * bytes,
               (const char *)data[i] + done * bytes, (size_t)(ticks * bytes));
    }
    recording->ticks += ticks;
}

static lt_status push(lt_stream *stream, lt_recording *recording, const void *const *data, int64_t ticks,
                      lt_error *error) {
    int64_t chunk_ticks = stream->model.timeline.chunk_ticks;
    stream->ended = NULL;
    make_room(stream, recording);
    if (!recording->begun)
        LT_TRY(begin(stream, recording, error));
    for (int64_t done = 0, count; done < ticks; done += count) {
        count = lt_min(ticks - done, chunk_ticks - recording->ticks % chunk_ticks);
        take_frames(stream, recording, data, done, count);
        if (recording->ticks % chunk_ticks != 0)
            continue;
        LT_TRY(run_chunk(stream, recording, error));
        recording->chunk++;
    }
    lt_advance_timeline(&stream->model.timeline, recording->ticks);
    if (chunk_has_news(stream, recording))
        LT_TRY(run_chunk(stream, recording, error));
    deliver(stream, recording);
    return LT_OK;
}

lt_status lt_stream_push(lt_stream *stream, int64_t recording, const void *const *data, const int64_t *frames,
                         lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    int64_t ticks = 0;
    lt_recording *found = find_recording(stream, recording, error);
    if (!found)
        return LT_ERROR_USAGE;
    LT_TRY(count_ticks(stream, data, frames, &ticks, error));
    if (found->ending)
        return lt_fail(error, LT_ERROR_USAGE, "the recording is being flushed; finish that, or reset it");
    return ticks > 0 ? push(stream, found, data, ticks, error) : LT_OK;
}

/* ---- The end ---- */

/* Runs one chunk, and sets `more` unless that was the last. */
static lt_status flush(lt_stream *stream, lt_recording *recording, bool *more, lt_error *error) {
    if (stream->ended != recording) {
        stream->ended = NULL;
        LT_TRY(lt_end_recording(&stream->model, recording->ticks, error));
        stream->ended = recording;
    }
    recording->ending = true;
    bool owes = false;
    for (int i = 0; i < stream->session->output_count; i++)
        owes |= track_of(stream, i) && recording->delivered[i] < track_of(stream, i)->length;
    make_room(stream, recording);
    if (owes)
        LT_TRY(run_chunk(stream, recording, error));
    *more = deliver(stream, recording);
    recording->chunk++;
    return LT_OK;
}

lt_status lt_stream_flush(lt_stream *stream, int64_t recording, bool *done, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    bool more = false;
    lt_recording *found = find_recording(stream, recording, error);
    if (!found)
        return LT_ERROR_USAGE;
    if (!done)
        return lt_fail(error, LT_ERROR_USAGE, "lt_stream_flush needs a place to say whether it is done");
    if (found->begun)
        LT_TRY(flush(stream, found, &more, error));
    if (!more)
        forget(stream, found);
    *done = !more;
    return LT_OK;
}

lt_status lt_stream_reset(lt_stream *stream, int64_t recording, lt_error *error) {
    lt_recording *found = find_recording(stream, recording, error);
    if (!found)
        return LT_ERROR_USAGE;
    forget(stream, found);
    return LT_OK;
}
