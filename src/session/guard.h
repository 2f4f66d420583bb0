/* Keeps what a session writes from replacing what it reads. */
#ifndef LT_SESSION_GUARD_H
#define LT_SESSION_GUARD_H

#include "session/session.h"

/* The lent file or the model's file that `path` leads to, or NULL. `role` says which, for a message. */
const lt_file *lt_kept_file_at(const lt_session *session, const char *path, const char **role);

/* For a file that is written between runs: makes its directories, and refuses a path that leads to what is read. */
lt_status lt_prepare_path(lt_session *session, const char *path, lt_error *error);

#endif
