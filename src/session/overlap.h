/* Keeps an output in the caller's memory from overwriting anything else that the run reads or writes. */
#ifndef LT_SESSION_OVERLAP_H
#define LT_SESSION_OVERLAP_H

#include "session/session.h"

/* For an output that has just been placed, and is not empty. Two addresses may map one file, so that counts too. */
lt_status lt_check_overlap(const lt_session *session, const lt_binding *output, lt_error *error);

#endif
