/* Keeps an output in the caller's memory from overwriting anything else that the run reads or writes. */
#ifndef LT_SESSION_OVERLAP_H
#define LT_SESSION_OVERLAP_H

#include "session/session.h"

/* Checks an output that has just been given its memory, and is not empty. Two ranges of addresses also overlap if they
 * map the same bytes of a file. */
lt_status lt_check_overlap(const lt_session *session, lt_binding *output, lt_error *error);

#endif
