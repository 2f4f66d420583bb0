/* Makes the promise for inference, from dry runs in which every size that depends on the data is at its largest. */
#ifndef LT_SESSION_INFERENCE_DRY_RUN_H
#define LT_SESSION_INFERENCE_DRY_RUN_H

#include "session/session.h"

/* Refuses a budget that is too small, and otherwise fills in the estimate and the session's summary. With a report it
 * always makes a dry run, and also finds the smallest budget. Without one it may reuse an earlier estimate. The inputs
 * must be open. */
lt_status lt_promise_inference(lt_session *session, lt_report *report, lt_memory_estimate *estimate, lt_error *error);

#endif
