/* Adds to an error's message the place in the model or in the data that it comes from. */
#ifndef LT_SESSION_FAILURE_H
#define LT_SESSION_FAILURE_H

#include "session/session.h"

/* The file that a message about this tensor names: its own, or else the model's. */
const char *lt_origin_of(const lt_session *session, const lt_given *given);

/* Puts the model's path and the layer's name before the message, or only the path for LT_NO_LAYER. Returns the error's
 * status. */
lt_status lt_name_failed_layer(const lt_session *session, int layer, lt_error *error);

/* Does the same for a node whose step failed on its data. If the node checks the values of an input or an output, that
 * tensor and its file are named instead. `failed` may be NULL. */
void lt_name_failed_node(const lt_session *session, const lt_node *failed, lt_error *error);

#endif
