/* Files that stay open until the session is closed: those that it opens for the caller, and inputs that it keeps open
 * between runs. The session lists them so that nothing that it writes replaces one. */
#ifndef LT_SESSION_LENT_FILES_H
#define LT_SESSION_LENT_FILES_H

#include "session/session.h"

/* The most bytes that a caller may reserve or ask for. Sums of a few such sizes cannot overflow. */
#define LT_MAX_RESERVED_BYTES (INT64_MAX / 4)

/* Opens the input's `kept_open` file, unless it is open already. */
lt_status lt_keep_input_open(lt_session *session, lt_binding *input, lt_error *error);

/* Returns the lent file that `path` leads to, or NULL. */
const lt_file *lt_lent_file_at(const lt_session *session, const char *path);

void lt_close_lent_files(lt_session *session);

#endif
