/* Finds out before a phase runs whether the disks have room for all that the run has yet to write. */
#ifndef LT_SESSION_SPACE_H
#define LT_SESSION_SPACE_H

#include "session/session.h"

/* `spill_bytes` is what the run needs in the session's own spill files. The outputs' files have to be created. */
lt_status lt_check_space(lt_session *session, const lt_phase *phase, int64_t spill_bytes, lt_error *error);

#endif
