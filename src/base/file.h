/* Files, read and written at an offset and never mapped: mapped pages count as resident.
 * Several threads may read and write one file at once. Every message names the file. */
#ifndef LT_BASE_FILE_H
#define LT_BASE_FILE_H

#include <stdbool.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/path.h"

/* ---- Reading ---- */

/* An lt_file lives in the zone that it was opened with; close it before releasing the zone. lowtide.h has the calls
 * that name, measure, read and write one. Reading gives what the file held when it was opened, or fails. */
lt_status lt_file_open(lt_zone *zone, const char *path, lt_file **file, lt_error *error);

/* A read-only file whose contents are the caller's memory, which has to outlive it. `name` serves as its path in
 * messages, and no path leads to it. */
lt_status lt_file_open_memory(lt_zone *zone, const char *name, const void *data, int64_t bytes, lt_file **file,
                              lt_error *error);

/* Opens a file that lies under one of these folders once every link is resolved, and refuses any other. The folders are
 * real paths with a separator at the end. */
lt_status lt_file_open_under(lt_zone *zone, const char *path, const lt_path *folders, int count, lt_file **file,
                             lt_error *error);

/* Uses a file that was opened to read, and then closed, for `path`, which it does not copy. Leaves an open one alone.
 */
lt_status lt_file_ensure_open(lt_file *file, const char *path, lt_error *error);

/* `file` may be NULL. */
void lt_file_close(lt_file *file);

/* The two halves of lt_file_read, so that many small reads can share one check. The check comes after them. */
lt_status lt_file_read_unchecked(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error);
lt_status lt_file_check_unchanged(const lt_file *file, lt_error *error);

/* When its contents were last written before it was opened, in nanoseconds. */
int64_t lt_file_written_time(const lt_file *file);

/* Whether `path` leads to this open file, by whatever links. */
bool lt_file_is_at(const lt_file *file, const char *path);

/* ---- Writing ---- */

/* A new file that appears at `path` only on lt_file_commit. Closed without that, it leaves nothing. Where `path` is a
 * symbolic link, the link's target is what gets replaced. The new file has the old one's permissions. */
lt_status lt_file_create(lt_zone *zone, const char *path, lt_file **file, lt_error *error);

/* A file without a name in `directory`, which only this user can read. */
lt_status lt_file_temporary(lt_zone *zone, const char *directory, lt_file **file, lt_error *error);

/* Takes the disk space for a new file at once, where the file system can. */
lt_status lt_file_reserve(lt_file *file, int64_t bytes, lt_error *error);

/* Waits until the file is on the disk, gives it its name, and waits until the name is on the disk too. A failure of
 * any but that last wait leaves the earlier file as it was. */
lt_status lt_file_commit(lt_file *file, lt_error *error);

/* The same for files that belong together: all replace the earlier ones, or none does. At no moment do the names hold
 * a mixture of new files and others, whether this process is killed or another commits at the same time. */
lt_status lt_files_commit(lt_file *const *files, int count, lt_error *error);

/* Whether two new files would get the same name. */
bool lt_files_collide(const lt_file *a, const lt_file *b);

/* Records "PATH: cannot ACTION: REASON" for the system call that just failed. */
lt_status lt_system_failure(lt_error *error, const char *path, const char *action);

#endif
