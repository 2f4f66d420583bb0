/* Files, read and written at an offset and never mapped: mapped pages count as resident.
 * Several threads may read and write one file at once. Every message names the file. */
#ifndef LT_BASE_FILE_H
#define LT_BASE_FILE_H

#include <stdbool.h>

#include "base/error.h"
#include "base/memory.h"

/* An lt_file lives in the zone that it was opened with; close it before releasing the zone. lowtide.h has the calls
 * that name, measure, read and write one. */
lt_status lt_file_open(lt_zone *zone, const char *path, lt_file **file, lt_error *error);

/* A new file that appears at `path` only on lt_file_commit. Closed without that, it leaves nothing. */
lt_status lt_file_create(lt_zone *zone, const char *path, lt_file **file, lt_error *error);
lt_status lt_file_commit(lt_file *file, lt_error *error);

/* Takes the disk space for a new file at once, where the file system can. */
lt_status lt_file_reserve(lt_file *file, int64_t bytes, lt_error *error);

/* Does the part of lt_file_commit that can fail for lack of space, so that several files can appear together. */
lt_status lt_file_stage(lt_file *file, lt_error *error);

/* Waits until what was written is on the disk, so that it survives a loss of power. */
lt_status lt_file_sync(const lt_file *file, lt_error *error);

/* A file without a name in `directory`. */
lt_status lt_file_temporary(lt_zone *zone, const char *directory, lt_file **file, lt_error *error);

/* `file` may be NULL. */
void lt_file_close(lt_file *file);

/* Whether `path` leads to this file, by whatever links. */
bool lt_file_is_at(const lt_file *file, const char *path);

/* Records "PATH: cannot ACTION: REASON" for the system call that just failed. */
lt_status lt_system_failure(lt_error *error, const char *path, const char *action);

#endif
