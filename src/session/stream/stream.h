/* A live stream is a client of the session, and to the session it is one run of one phase that lasts until the stream
 * is closed. open.c prepares the graph of a chunk, memory.c lays out what the stream holds, and push.c runs chunks.
 *
 * A push that leaves a chunk partly filled runs it all the same if that completes frames. Such a run changes no state
 * that the chunk reads, so the chunk is simply run again when more of its input has come. */
#ifndef LT_SESSION_STREAM_STREAM_H
#define LT_SESSION_STREAM_STREAM_H

#include "passes/stream/chunk.h"
#include "session/execute.h"
#include "session/stream/recording.h"

typedef struct lt_stream_output {
    int track; /* LT_NO_TRACK if the output is left out. */
    int64_t frame_bytes;
    int64_t room_chunks; /* The most chunks that one push or flush takes its frames from. */
    int64_t offset;      /* Of the room for those, in `shared`. */
    int64_t first_chunk; /* The chunk that lies at the start of the room during the present call. */
    lt_stream_frames result;
} lt_stream_output;

typedef struct lt_recording {
    int64_t ticks;      /* That have been pushed. */
    int64_t chunk;      /* The first that has not been run with all its input. */
    int64_t *delivered; /* For each output, the frames that the caller has got. */
    uint64_t seed;
    bool begun, ending;
} lt_recording;

/* Some memory of a stream. It is counted when it is laid out, and allocated only once the plan fits. */
typedef struct lt_stream_block {
    int64_t bytes;
    lt_resizable_block block;
} lt_stream_block;

struct lt_stream {
    lt_zone zone; /* Holds the stream itself and its tables. */
    lt_session *session;
    lt_streamed_model model;
    lt_chunk_ports ports;
    lt_stream_output *outputs;
    lt_recording *recordings;
    int64_t recording_count;
    const lt_recording *ended; /* The recording whose lengths the timeline has, or NULL. */
    lt_storage *slots;

    /* `shared` holds the outputs and the cues. The other two have an equal share for each recording. */
    lt_stream_block shared, pushed, state;
    int64_t *offsets;      /* By slot: where a cue lies in `shared`, or an input in a share of `pushed`. */
    int64_t *line_offsets; /* Where each delay line lies in a share of `state`. */
    int64_t zeros_offset;  /* Beside a device, `shared` has zeros here to clear the state with. */

    lt_run run;
    bool running;
};

/* Sets the sizes and offsets of the blocks. The outputs' tracks and frames must be known. */
lt_status lt_lay_out_stream(lt_stream *stream, lt_error *error);

/* What the blocks take on the host, and on the device. */
int64_t lt_stream_host_bytes(const lt_stream *stream);
int64_t lt_stream_device_bytes(const lt_stream *stream);

lt_status lt_allocate_stream(lt_stream *stream, lt_error *error);
void lt_free_stream_blocks(lt_stream *stream);

/* The bytes of one frame of a streamed input, and the memory of a recording's present chunk of it. */
int64_t lt_input_frame_bytes(const lt_stream *stream, int input);
char *lt_pushed_chunk(const lt_stream *stream, const lt_recording *recording, int input);

/* Zeroes a recording's delay lines and inputs. */
lt_status lt_clear_recording(lt_stream *stream, const lt_recording *recording, lt_error *error);

/* Points the slots at the memory for a recording's present chunk, and writes the cues. */
void lt_bind_chunk(lt_stream *stream, lt_recording *recording);

#endif
