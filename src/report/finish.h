/* Completes a plan's report with what is known only once every phase is planned. */
#ifndef LT_REPORT_FINISH_H
#define LT_REPORT_FINISH_H

#include "report/contents.h"

/* Adds one phase's curve of time against memory. The planner's points leave out the `beside` bytes that the session
 * holds outside the plan, whereas `floor` includes them. */
void lt_report_add_tradeoffs(lt_report *report, const lt_tradeoffs *tradeoffs, int64_t beside, const lt_floor *floor);

/* Copies `context`, with its strings, and makes the memory of the fullest stage add up to the promised peak. */
lt_status lt_report_finish(lt_report *report, const lt_report_context *context, lt_error *error);

/* For sliding windows, whose plan is that of one window. Adds what their bands have gained since it was made, and drops
 * the curve of time against budget, which knows nothing of them. */
void lt_report_widen_bands(lt_report *report, int64_t bytes);

#endif
