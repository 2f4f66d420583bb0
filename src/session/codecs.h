/* Inputs that the caller decodes, outputs that it encodes, and the files that a session lends it for that. */
#ifndef LT_SESSION_CODECS_H
#define LT_SESSION_CODECS_H

#include "session/session.h"

typedef struct lt_lent_file {
    lt_file *file;
    struct lt_lent_file *next;
} lt_lent_file;

static inline bool lt_is_sequential(const lt_binding *input) {
    return input->source && input->sequential;
}

static inline bool lt_is_encoded(const lt_binding *output) {
    return output->to == LT_TO_FILE && output->encoder.encode;
}

/* Opens the input's `held` file, unless it is open. */
lt_status lt_hold_file(lt_session *session, lt_binding *input, lt_error *error);

/* The lent file that `path` leads to, or NULL. */
const lt_file *lt_lent_file_at(const lt_session *session, const char *path);
void lt_close_lent_files(lt_session *session);

/* Before the passes: gives each encoded output the type that its encoder takes. */
void lt_convert_for_encoders(const lt_session *session, lt_graph *graph);

/* After the passes: tells the planner which ports are sequential. */
lt_status lt_mark_streams(const lt_session *session, lt_graph *graph, lt_error *error);

/* The workspace for an output that the model gives this type and shape; 0 if it is not encoded. */
lt_status lt_measure_encoding(const lt_binding *output, lt_dtype dtype, const lt_shape *shape, int64_t *bytes,
                              lt_error *error);

lt_status lt_start_encoding(lt_session *session, lt_binding *output, lt_storage *storage, lt_error *error);
void lt_end_encoding(lt_session *session, lt_binding *output);

#endif
