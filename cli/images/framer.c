#include "framer.h"

#include <stdlib.h>

#include "../text.h"
#include "store.h"

/* The session gets this much for itself and its plan, and room for the rows under the filter several times over. */
#define SESSION_BYTES (3 << 19)
#define SPARE_ROWS 16
#define ROWS_PER_STEP 4

/* An ONNX file of y = Identity(x), for floats of any shape. */
static const char identity[] = "\x08\x08"                                   /* IR version 8 */
                               "\x42\x02\x10\x12"                           /* opset 18 */
                               "\x3a\x22"                                   /* the graph */
                               "\x0a\x10\x0a\x01x\x12\x01y\x22\x08Identity" /* its node */
                               "\x5a\x09\x0a\x01x\x12\x04\x0a\x02\x08\x01"  /* its input */
                               "\x62\x03\x0a\x01y";                         /* its output */

lt_shape framed_shape(const framer *self) {
    lt_image_size size = self->crop.height ? self->crop : self->resize;
    return (lt_shape){4, {1, size.height, size.width ? size.width : size.height, self->shape.dims[3]}};
}

int64_t framed_bytes(const framer *self) {
    lt_shape shape = framed_shape(self);
    return shape.dims[1] * shape.dims[2] * shape.dims[3] * (int64_t)sizeof(float);
}

static int64_t session_bytes(const framer *self) {
    const int64_t *dims = self->shape.dims;
    int64_t side = self->resize.width ? dims[1] : smaller(dims[1], dims[2]);
    int64_t step = self->resize.height ? divide_up(side, self->resize.height) : 1;
    int64_t rows = smaller(SPARE_ROWS + ROWS_PER_STEP * step, ROWS_PER_STEP * dims[1]);
    return SESSION_BYTES + rows * larger(dims[2], framed_shape(self).dims[2]) * dims[3] * (int64_t)sizeof(float);
}

int64_t framing_bytes(const framer *self) {
    return session_bytes(self) + framed_bytes(self);
}

static lt_status run(const framer *self, lt_session *session, lt_error *error) {
    lt_input_processing processing = {.size = sizeof processing, .resize = self->resize, .crop = self->crop};
    TRY(lt_set_channel_axis(session, "x", -1, error));
    TRY(lt_process_input(session, 0, &processing, error));
    TRY(lt_bind_input_callback(session, 0, self->dtype, &self->shape, self->read, self->user, error));
    TRY(lt_set_input_source(session, 0, lt_session_model_file(session, 0), true, error));
    TRY(lt_bind_output_memory(session, 0, self->pixels, (size_t)framed_bytes(self), error));
    return lt_session_run(session, NULL, error);
}

lt_status frame_picture(framer *self, const char *name, lt_error *error) {
    if (!(self->pixels = malloc((size_t)framed_bytes(self))))
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    lt_model_source model = {.size = sizeof model, .data = identity, .bytes = sizeof identity - 1, .name = name};
    lt_session_options options = {
        .size = sizeof options, .budget_bytes = session_bytes(self), .threads = 1, .single_run = true};
    lt_session *session;
    TRY(lt_session_open_from(&model, &options, &session, error));
    lt_status status = run(self, session, error);
    lt_session_close(session);
    return status;
}

void close_framer(framer *self) {
    free(self->pixels);
    *self = (framer){0};
}
