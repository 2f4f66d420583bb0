/* Says where a step that failed on its data comes from. */
#ifndef LT_SESSION_BLAME_H
#define LT_SESSION_BLAME_H

#include "session/session.h"

/* Puts the file and the tensor, or the model and its node, before the message. `failed` may be NULL. */
void lt_blame(const lt_session *session, const lt_node *failed, lt_error *error);

#endif
