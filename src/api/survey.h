/* The promise. It comes from a dry walk over the phases, with every size that depends on the data at its largest. */
#ifndef LT_API_SURVEY_H
#define LT_API_SURVEY_H

#include "api/session.h"

/* Refuses a budget that is too small, and otherwise fills in the session's summary. With a report it always walks, and
 * also finds the smallest budget; without one it may recall an earlier walk. */
lt_status lt_survey(lt_session *session, lt_report *report, lt_outlook *outlook, lt_error *error);

#endif
