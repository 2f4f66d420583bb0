/* What lt_session_plan, lt_session_run and lt_session_trace do for a session with sliding windows. The session's inputs
 * must be open. */
#ifndef LT_SESSION_SLIDING_RUN_H
#define LT_SESSION_SLIDING_RUN_H

#include "session/execute.h"

static inline bool lt_has_windows(const lt_session *session) {
    return session->windows.shape.rank > 0;
}

lt_status lt_plan_windows(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error);
lt_status lt_run_windows(lt_run *run, lt_error *error);

/* Sets the outputs' results, and the box of each input's storage that a run would read. */
lt_status lt_trace_windows(lt_session *session, lt_region *fields, lt_error *error);

#endif
