/* Finds out, before a phase runs, whether the disks have room for all that the run has yet to write. */
#ifndef LT_SESSION_DISK_ROOM_H
#define LT_SESSION_DISK_ROOM_H

#include "session/session.h"

/* `spill_bytes` is what the run needs in the session's own spill files. Only output files that have been created
 * count. */
lt_status lt_check_disk_room(lt_session *session, const lt_phase *phase, int64_t spill_bytes, lt_error *error);

#endif
