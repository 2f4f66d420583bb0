/* Completes a plan's report with what only the session knows, and saves reports to files. */
#ifndef LT_SESSION_REPORTS_H
#define LT_SESSION_REPORTS_H

#include "report/contents.h"
#include "report/report.h"
#include "session/session.h"

/* Completes a report that a dry run has filled in. `context` needs only the members that are about training. */
lt_status lt_finish_session_report(const lt_session *session, const lt_memory_estimate *estimate,
                                   lt_report_context context, lt_report *report, lt_error *error);

/* Ends a public call that plans, and returns its `status`. It closes the session's files, and hands `made` to the
 * caller through `report`, or frees it if the call failed or `report` is NULL. */
lt_status lt_end_planning(lt_session *session, lt_status status, lt_report *made, lt_report **report);

#endif
