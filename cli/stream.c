#include "stream.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"
#include "process.h"
#include "text.h"

/* A short push costs a whole chunk, so it is made only when the input has paused for as long as that takes, and for at
 * least this long. */
#define LEAST_PAUSE_SECONDS 0.02
#define MOST_PAUSE_SECONDS 60

typedef struct pipeline {
    const stream_request *request;
    lt_stream *stream;
    int pause_milliseconds;
    char *buffer;      /* one push */
    const void **data; /* these two have an entry for each of the model's inputs */
    int64_t *frames;
} pipeline;

static lt_status write_frames(const pipeline *self, lt_error *error) {
    const lt_stream_frames *frames = lt_stream_result(self->stream, self->request->output);
    if (frames->bytes > 0 && (fwrite(frames->data, frames->bytes, 1, stdout) != 1 || fflush(stdout) != 0))
        return fail(error, LT_ERROR_SYSTEM, "cannot write to standard output: %s", strerror(errno));
    return LT_OK;
}

static lt_status push_frames(const pipeline *self, const char *data, size_t count, lt_error *error) {
    self->data[self->request->input] = data;
    self->frames[self->request->input] = (int64_t)count;
    TRY(lt_stream_push(self->stream, 0, self->data, self->frames, error));
    return write_frames(self, error);
}

/* The whole frames are all processed before a broken last one is reported. A short push is followed by the rest of the
 * buffer, so that later pushes begin with a chunk again. */
static lt_status pump(const pipeline *self, lt_error *error) {
    const lt_stream_input *input = &self->request->inputs[self->request->input];
    size_t most = push_bytes(self->request), frame_bytes = most / (size_t)input->shape.dims[input->axis];
    size_t bytes = 0, pushed = 0;
    for (int64_t count = 1; count > 0;) {
        if ((count = process_read_input(self->buffer + bytes, most - bytes)) < 0)
            return fail(error, LT_ERROR_SYSTEM, "cannot read standard input: %s", strerror(errno));
        bytes += (size_t)count;
        size_t frames = (bytes - pushed) / frame_bytes;
        if (frames == 0 || (count > 0 && bytes < most && process_input_comes_within(self->pause_milliseconds)))
            continue;
        TRY(push_frames(self, self->buffer + pushed, frames, error));
        pushed = (pushed + frames * frame_bytes) % most;
        bytes %= most;
    }
    for (bool done = false; !done;) {
        TRY(lt_stream_flush(self->stream, 0, &done, error));
        TRY(write_frames(self, error));
    }
    if (bytes % frame_bytes == 0)
        return LT_OK;
    return fail(error, LT_ERROR_DATA,
                "standard input ends %zu bytes into a frame of %zu; are --shape and --dtype those of its frames?",
                bytes % frame_bytes, frame_bytes);
}

static lt_status run_stream(lt_session *session, const stream_request *request, lt_error *error) {
    pipeline self = {.request = request};
    TRY(lt_stream_open(session, &request->options, &self.stream, error));
    double seconds = lt_session_summary(session)->estimated_seconds;
    self.pause_milliseconds = (int)(1000 * fmin(fmax(seconds, LEAST_PAUSE_SECONDS), MOST_PAUSE_SECONDS));
    size_t inputs = (size_t)lt_session_input_count(session);
    self.buffer = malloc(push_bytes(request));
    self.data = calloc(inputs, sizeof *self.data);
    self.frames = calloc(inputs, sizeof *self.frames);
    lt_status status =
        self.buffer && self.data && self.frames ? pump(&self, error) : fail(error, LT_ERROR_SYSTEM, "out of memory");
    free(self.buffer);
    free(self.data);
    free(self.frames);
    lt_stream_close(self.stream);
    return status;
}

lt_status stream_command(const arguments *parsed, lt_error *error) {
    if (process_is_terminal(stdin) || process_is_terminal(stdout))
        return fail(error, LT_ERROR_USAGE,
                    "stream reads and writes raw frames, so it needs a pipe or a file at each end");
    model opened;
    lt_status status = open_model(&opened, parsed, true, error);
    if (status == LT_OK)
        status = run_stream(opened.session, &opened.stream, error);
    return close_model(&opened, status, error);
}
