/* Inputs that the caller decodes and outputs that it encodes, as the command does with images. Both are streams, which
 * limits the order in which a plan may read or write them. */
#ifndef LT_SESSION_CODECS_H
#define LT_SESSION_CODECS_H

#include "session/session.h"

static inline bool lt_is_encoded_in_order(const lt_binding *output) {
    return lt_is_encoded(output) && output->encoder.encode;
}

/* Returns an output's node in the type that lt_encoder.byte_scale asks for. */
lt_node *lt_scaled_to_bytes(lt_graph *graph, const lt_output *output, double scale);

/* Gives each encoded output the type that its encoder takes. Call it before the graph is optimised. */
void lt_convert_for_encoders(const lt_session *session, lt_graph *graph);

/* Tells the planner which ports are sequential. Call it after the graph is optimised. A failure is left in the graph.
 */
void lt_mark_sequential_ports(const lt_session *session, lt_graph *graph);

/* Sets `bytes` to the workspace that the encoder needs if the model gives the output this type and shape, or to 0 if
 * the output has no encoder. */
lt_status lt_measure_encoding(const lt_binding *output, lt_dtype dtype, const lt_shape *shape, int64_t *bytes,
                              lt_error *error);

/* Allocates the workspace, and sets `storage` to where the encoder takes the elements from. */
lt_status lt_start_encoding(lt_session *session, lt_binding *output, lt_storage *storage, lt_error *error);

/* Has an encoder that transcodes write its file, once the output is complete. */
lt_status lt_finish_encoding(lt_binding *output, lt_error *error);

/* Frees the workspace, if there is one. */
void lt_end_encoding(lt_session *session, lt_binding *output);

#endif
