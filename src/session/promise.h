/* The promise. It comes from a dry loop over the phases, with every size that depends on the data at its largest. */
#ifndef LT_SESSION_PROMISE_H
#define LT_SESSION_PROMISE_H

#include "report/report.h"
#include "session/session.h"

/* Refuses a budget that is too small, and otherwise fills in the session's summary. With a report it always runs a dry
 * loop, and also finds the smallest budget. Without one it may reuse the estimate of an earlier loop. */
lt_status lt_promise(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error);

/* Completes the report that lt_promise filled in. `setting` needs only what a trainer adds. */
lt_status lt_conclude_report(const lt_session *session, const lt_memory_estimate *estimate, lt_setting setting,
                             lt_report *report, lt_error *error);

#endif
