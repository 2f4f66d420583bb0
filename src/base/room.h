/* Finds out before the work whether its files will fit. */
#ifndef LT_BASE_ROOM_H
#define LT_BASE_ROOM_H

#include "base/error.h"

typedef struct lt_planned_file {
    const char *path; /* of a file that need not exist, in a folder that does; or of the folder for temporary files */
    int64_t bytes;
    int64_t taken_bytes; /* those that it has on the disk already */
} lt_planned_file;

/* Fails unless each file is within the process's limit on a file's size, and all fit on their disks at the same time.
 * A file that is to be replaced frees nothing, since it stays until its successor is whole. */
lt_status lt_check_room(const lt_planned_file *files, int count, lt_error *error);

#endif
