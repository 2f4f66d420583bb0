#include "stream_request.h"

#include <stdlib.h>
#include <string.h>

#include "text.h"

static lt_status choose_input(stream_request *self, const lt_session *session, const input_source *sources,
                              lt_error *error) {
    self->input = -1;
    for (int i = 0; i < lt_session_input_count(session); i++) {
        self->inputs[i].axis = LT_NOT_STREAMED;
        if (!shape_without_file(sources, i))
            continue;
        if (self->input >= 0)
            return fail(error, LT_ERROR_USAGE,
                        "only one input can come from standard input: give '%.300s' or '%.300s' a file with --input",
                        lt_session_input(session, self->input)->name, lt_session_input(session, i)->name);
        self->input = i;
    }
    return self->input >= 0 ? LT_OK : fail(error, LT_ERROR_USAGE, "no input is left to come from standard input");
}

static lt_status choose_output(stream_request *self, const lt_session *session, const char *name, lt_error *error) {
    int count = lt_session_output_count(session);
    self->output = !name && count == 1 ? 0 : -1;
    for (int i = count - 1; name && i >= 0; i--)
        if (strcmp(lt_session_output(session, i)->name, name) == 0)
            self->output = i;
    for (int i = 0; i < count; i++)
        self->dropped[i] = i != self->output;
    if (self->output >= 0)
        return LT_OK;
    fail(error, LT_ERROR_USAGE, "--output has to name one of the model's outputs, which are");
    append_names(session, lt_session_output, error);
    return LT_ERROR_USAGE;
}

static lt_status parse_axis(const char *text, lt_stream_input *input, lt_error *error) {
    const char *end = text + (*text == '-');
    int64_t number;
    int rank = input->shape.rank;
    if (!read_number(&end, &number) || *end || number > rank - (*text != '-'))
        return fail(error, LT_ERROR_USAGE, "--axis takes an axis of the shape %s, counted from 0; not '%s'",
                    format_shape(&input->shape).text, text);
    input->axis = (int32_t)(*text == '-' ? rank - number : number);
    return LT_OK;
}

static lt_status parse_dtype(const char *text, lt_dtype *dtype, lt_error *error) {
    for (*dtype = LT_F32; lt_dtype_name(*dtype); ++*dtype)
        if (strcmp(text, lt_dtype_name(*dtype)) == 0)
            return LT_OK;
    return fail(error, LT_ERROR_USAGE, "--dtype takes a type such as float32, int16 or uint8, not '%s'", text);
}

size_t push_bytes(const stream_request *self) {
    const lt_stream_input *input = &self->inputs[self->input];
    double bytes = (double)lt_dtype_size(input->dtype);
    for (int axis = 0; axis < input->shape.rank; axis++)
        bytes *= (double)input->shape.dims[axis];
    return (size_t)bytes;
}

lt_status describe_stream(stream_request *self, lt_session *session, const arguments *parsed,
                          const input_source *sources, lt_error *error) {
    self->inputs = calloc((size_t)lt_session_input_count(session) + 1, sizeof *self->inputs);
    self->dropped = calloc((size_t)lt_session_output_count(session) + 1, sizeof *self->dropped);
    if (!self->inputs || !self->dropped)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    self->options =
        (lt_stream_options){sizeof self->options, self->inputs, self->dropped, .byte_scale = parsed->output_scale};
    TRY(choose_input(self, session, sources, error));
    TRY(choose_output(self, session, parsed->stream.output, error));
    lt_stream_input *input = &self->inputs[self->input];
    input->shape = *shape_without_file(sources, self->input);
    input->dtype = lt_session_input(session, self->input)->dtype;
    TRY(parse_axis(parsed->stream.axis, input, error));
    if (parsed->stream.dtype)
        TRY(parse_dtype(parsed->stream.dtype, &input->dtype, error));
    return lt_session_reserve(session, (int64_t)push_bytes(self), error);
}

void free_stream_request(stream_request *self) {
    free(self->inputs);
    free(self->dropped);
}
