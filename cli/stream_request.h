/* Turns --axis, --dtype and --output into the library's options for a live stream. */
#ifndef CLI_STREAM_REQUEST_H
#define CLI_STREAM_REQUEST_H

#include "inputs.h"

typedef struct stream_request {
    lt_stream_options options;
    lt_stream_input *inputs;
    bool *dropped;
    int input, output; /* the model's tensors that standard input and standard output stand for */
} stream_request;

/* Also reserves the memory for one push. Free the request whether or not this succeeds. */
lt_status describe_stream(stream_request *self, lt_session *session, const arguments *parsed,
                          const input_source *sources, lt_error *error);
void free_stream_request(stream_request *self);

/* The bytes of the largest push. */
size_t push_bytes(const stream_request *self);

#endif
