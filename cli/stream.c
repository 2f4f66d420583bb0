#include "stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"
#include "process.h"
#include "text.h"

typedef struct pipeline {
    const stream_request *request;
    lt_stream *stream;
    void *buffer;      /* one push */
    const void **data; /* these two have an entry for each of the model's inputs */
    int64_t *frames;
} pipeline;

static lt_status write_frames(const pipeline *self, lt_error *error) {
    const lt_stream_frames *frames = lt_stream_result(self->stream, self->request->output);
    if (frames->bytes > 0 && (fwrite(frames->data, frames->bytes, 1, stdout) != 1 || fflush(stdout) != 0))
        return fail(error, LT_ERROR_SYSTEM, "cannot write to standard output: %s", strerror(errno));
    return LT_OK;
}

/* The whole frames are all processed before a broken last one is reported. */
static lt_status pump(const pipeline *self, lt_error *error) {
    const lt_stream_input *input = &self->request->inputs[self->request->input];
    size_t most = push_bytes(self->request), frame_bytes = most / (size_t)input->shape.dims[input->axis], bytes = most;
    self->data[self->request->input] = self->buffer;
    while (bytes == most) {
        bytes = fread(self->buffer, 1, most, stdin);
        if (ferror(stdin))
            return fail(error, LT_ERROR_SYSTEM, "cannot read standard input: %s", strerror(errno));
        self->frames[self->request->input] = (int64_t)(bytes / frame_bytes);
        TRY(lt_stream_push(self->stream, 0, self->data, self->frames, error));
        TRY(write_frames(self, error));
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
