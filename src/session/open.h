/* Opens and closes sessions, and fills in the defaults of their options. */
#ifndef LT_SESSION_OPEN_H
#define LT_SESSION_OPEN_H

#include "formats/open.h"
#include "session/session.h"

/* Like lt_session_open_from, but `parent` also counts every allocation. `parent` may be NULL. */
lt_status lt_session_open_on(lt_heap *parent, const lt_model_source *source, const lt_session_options *options,
                             lt_session **session, lt_error *error);

#endif
