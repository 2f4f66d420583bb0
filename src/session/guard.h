/* Keeps the files that a session writes from replacing the files that it reads. */
#ifndef LT_SESSION_GUARD_H
#define LT_SESSION_GUARD_H

#include "session/session.h"

/* Returns the lent file or the model's file that `path` leads to, or NULL. Sets `role` to words that say which of the
 * two it is, for a message. */
const lt_file *lt_protected_file_at(const lt_session *session, const char *path, const char **role);

/* Call this before writing a file between runs. It makes the file's directories, and refuses a path that leads to an
 * input, a target, a lent file or the model. */
lt_status lt_prepare_path(lt_session *session, const char *path, lt_error *error);

#endif
