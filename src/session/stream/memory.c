/* Lays out what a stream holds beside its plan's arena, and finds each slot in that. */
#include "session/stream/stream.h"

#include <string.h>

#define ZEROS_BYTES (64 * LT_KIB)

/* No machine has this much, and sums of a few such sizes do not overflow. */
#define TOO_MANY_BYTES (INT64_C(1) << 56)

static bool is_streamed(const lt_stream *stream, int input) {
    return stream->model.inputs[input].axis != LT_NOT_STREAMED;
}

int64_t lt_input_frame_bytes(const lt_stream *stream, int input) {
    const lt_stream_input *given = &stream->model.inputs[input];
    return lt_shape_elements(&given->shape) / given->shape.dims[given->axis] * lt_dtype_bytes(given->dtype);
}

/* ---- The layout ---- */

static int64_t capped_product(int64_t count, int64_t bytes) {
    return bytes > 0 && count > TOO_MANY_BYTES / bytes ? TOO_MANY_BYTES : count * bytes;
}

/* Returns the offset of room for `count` items. */
static int64_t append(lt_stream_block *block, int64_t count, int64_t bytes) {
    int64_t offset = block->bytes;
    block->bytes = lt_min(lt_round_up(offset + capped_product(count, bytes), LT_ALIGNMENT), TOO_MANY_BYTES);
    return offset;
}

static int64_t part_pitch(const lt_delay_line *line) {
    return lt_round_up(line->part_bytes, LT_ALIGNMENT);
}

/* A push ends in the chunk after the one that it begins in, at the latest. The first also gives the frames that padding
 * has put before the input. */
static void lay_out_output(lt_stream *stream, lt_stream_output *output) {
    const lt_timeline *timeline = &stream->model.timeline;
    const lt_track *track = &timeline->tracks[output->track];
    int64_t leading = lt_ceil_div(track->start, track->chunk_frames);
    output->room_chunks = lt_max(1 + leading, timeline->chunk_ticks > 1 ? 2 : 1);
    output->offset = append(&stream->shared, output->room_chunks, track->chunk_frames * output->frame_bytes);
}

lt_status lt_lay_out_stream(lt_stream *stream, lt_error *error) {
    const lt_session *session = stream->session;
    const lt_chunk_ports *ports = &stream->ports;
    stream->slots = LT_NEW(&stream->zone, lt_storage, ports->slot_count);
    stream->offsets = LT_NEW(&stream->zone, int64_t, ports->slot_count);
    stream->line_offsets = LT_NEW(&stream->zone, int64_t, ports->line_count);
    if (!stream->slots || !stream->offsets || !stream->line_offsets)
        return lt_out_of_memory(error);
    for (int i = 0; i < session->output_count; i++)
        if (stream->outputs[i].track != LT_NO_TRACK)
            lay_out_output(stream, &stream->outputs[i]);
    for (int i = 0; i < ports->cue_count; i++) {
        const lt_cue *cue = &ports->cues[i];
        stream->offsets[cue->slot] = append(&stream->shared, cue->frames.count, lt_dtype_bytes(lt_cue_dtype(cue)));
    }
    stream->zeros_offset = append(&stream->shared, lt_session_device(session) != NULL, ZEROS_BYTES);
    for (int i = 0; i < session->input_count; i++)
        if (is_streamed(stream, i))
            stream->offsets[i] =
                append(&stream->pushed, stream->model.timeline.chunk_ticks * lt_frames_per_tick(&stream->model, i),
                       lt_input_frame_bytes(stream, i));
    for (int i = 0; i < ports->line_count; i++)
        stream->line_offsets[i] = append(&stream->state, ports->lines[i].depth + 1, part_pitch(&ports->lines[i]));
    stream->pushed.bytes = capped_product(stream->recording_count, stream->pushed.bytes);
    stream->state.bytes = capped_product(stream->recording_count, stream->state.bytes);
    return LT_OK;
}

int64_t lt_stream_host_bytes(const lt_stream *stream) {
    int64_t state = lt_session_device(stream->session) ? 0 : lt_heap_rounded(stream->state.bytes);
    return lt_heap_rounded(stream->shared.bytes) + lt_heap_rounded(stream->pushed.bytes) + state;
}

int64_t lt_stream_device_bytes(const lt_stream *stream) {
    const lt_device *device = lt_session_device(stream->session);
    return device ? lt_round_up(stream->state.bytes, device->block_bytes) : 0;
}

/* ---- Allocation ---- */

static bool resize_state(lt_stream *stream, int64_t bytes) {
    lt_session *session = stream->session;
    const lt_space *space = session->machine.backend->arena_space;
    lt_heap *heap = lt_session_device(session) ? &session->cache.device_heap : &session->heap;
    return bytes == stream->state.block.bytes || space->resize(space, heap, &stream->state.block, bytes);
}

lt_status lt_allocate_stream(lt_stream *stream, lt_error *error) {
    lt_heap *heap = &stream->session->heap;
    const lt_device *device = lt_session_device(stream->session);
    if (!lt_block_resize(heap, &stream->shared.block, lt_heap_rounded(lt_max(stream->shared.bytes, 1))) ||
        !lt_block_resize(heap, &stream->pushed.block, lt_heap_rounded(lt_max(stream->pushed.bytes, 1))))
        return lt_out_of_memory(error);
    if (resize_state(stream, device ? lt_stream_device_bytes(stream) : lt_heap_rounded(stream->state.bytes)))
        return LT_OK;
    return device ? device->explain_shortage(device, lt_stream_device_bytes(stream), error) : lt_out_of_memory(error);
}

void lt_free_stream_blocks(lt_stream *stream) {
    lt_block_resize(&stream->session->heap, &stream->shared.block, 0);
    lt_block_resize(&stream->session->heap, &stream->pushed.block, 0);
    resize_state(stream, 0);
}

/* ---- Recordings ---- */

static int64_t share_bytes(const lt_stream *stream, const lt_stream_block *block) {
    return block->bytes / stream->recording_count;
}

static char *share_of(const lt_stream *stream, const lt_stream_block *block, const lt_recording *recording) {
    return block->block.memory + (recording - stream->recordings) * share_bytes(stream, block);
}

char *lt_pushed_chunk(const lt_stream *stream, const lt_recording *recording, int input) {
    return share_of(stream, &stream->pushed, recording) + stream->offsets[input];
}

lt_status lt_clear_recording(lt_stream *stream, const lt_recording *recording, lt_error *error) {
    const lt_device *device = lt_session_device(stream->session);
    int64_t bytes = share_bytes(stream, &stream->state);
    memset(share_of(stream, &stream->pushed, recording), 0, (size_t)share_bytes(stream, &stream->pushed));
    if (!device && bytes > 0)
        memset(share_of(stream, &stream->state, recording), 0, (size_t)bytes);
    for (int64_t done = 0; device && done < bytes; done += ZEROS_BYTES)
        LT_TRY(device->exchange(device, true, share_of(stream, &stream->state, recording) + done,
                                stream->shared.block.memory + stream->zeros_offset, lt_min(bytes - done, ZEROS_BYTES),
                                error));
    return LT_OK;
}

static lt_storage part_at(const lt_stream *stream, const lt_recording *recording, const lt_line_port *port) {
    const lt_delay_line *line = &stream->ports.lines[port->line];
    int64_t place = (recording->chunk - stream->ports.first_chunk + line->depth + 1 - port->age) % (line->depth + 1);
    char *start = share_of(stream, &stream->state, recording) + stream->line_offsets[port->line];
    return (lt_storage){.memory = start + place * part_pitch(line), .device = lt_session_device(stream->session)};
}

void lt_bind_chunk(lt_stream *stream, lt_recording *recording) {
    const lt_session *session = stream->session;
    const lt_chunk_ports *ports = &stream->ports;
    const lt_timeline *timeline = &stream->model.timeline;
    char *shared = stream->shared.block.memory;
    for (int i = 0; i < session->input_count; i++)
        if (is_streamed(stream, i))
            stream->slots[i].memory = lt_pushed_chunk(stream, recording, i);
    for (int i = 0; i < session->output_count; i++) {
        const lt_stream_output *output = &stream->outputs[i];
        if (output->track == LT_NO_TRACK)
            continue;
        int64_t frames =
            lt_max(recording->chunk - output->first_chunk, 0) * timeline->tracks[output->track].chunk_frames;
        stream->slots[session->input_count + i].memory = shared + output->offset + frames * output->frame_bytes;
    }
    stream->slots[lt_binding_count(session)].memory = &recording->seed;
    for (int i = 0; i < ports->part_count; i++)
        stream->slots[ports->parts[i].slot] = part_at(stream, recording, &ports->parts[i]);
    for (int i = 0; i < ports->cue_count; i++) {
        const lt_cue *cue = &ports->cues[i];
        stream->slots[cue->slot].memory = shared + stream->offsets[cue->slot];
        lt_write_cue(cue, timeline, recording->chunk, recording->ending, stream->slots[cue->slot].memory);
    }
}
