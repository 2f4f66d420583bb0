/* Checks before the work starts that the files it will write fit on their disks. */
#ifndef LT_BASE_DISK_SPACE_H
#define LT_BASE_DISK_SPACE_H

#include "base/error.h"

typedef struct lt_planned_file {
    const char *path; /* a file, which need not exist though its folder must; or the spill directory */
    int64_t bytes;
    int64_t taken_bytes; /* the part of `bytes` that is on the disk already */
} lt_planned_file;

/* Fails unless each file is within the process's limit on a file's size, and all fit on their disks at the same time.
 * A file that is to be replaced frees nothing, since it stays until its successor is whole. */
lt_status lt_check_disk_space(const lt_planned_file *files, int count, lt_error *error);

#endif
