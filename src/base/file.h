/* Files, which are read and written at an offset. They are never mapped, since mapped pages count as resident.
 * Several threads may read and write one file at once, and every error message names the file.
 *
 * lowtide.h declares lt_file_path, lt_file_size, lt_file_read and lt_file_write. new_file.h creates files. */
#ifndef LT_BASE_FILE_H
#define LT_BASE_FILE_H

#include <stdbool.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/path.h"

/* Opens a file for reading. It lives in `zone`; close it before releasing the zone. A read gives what the file held
 * when it was opened, or fails if the file has changed since. */
lt_status lt_file_open(lt_zone *zone, const char *path, lt_file **file, lt_error *error);

/* A read-only file whose contents are the caller's memory, which has to outlive it. `name` serves as its path in
 * messages, and no path leads to it. */
lt_status lt_file_open_memory(lt_zone *zone, const char *name, const void *data, int64_t bytes, lt_file **file,
                              lt_error *error);

/* The contents of a file from lt_file_open_memory, and NULL for any other file. */
const void *lt_file_memory(const lt_file *file);

/* A file of `size` bytes whose contents come from the caller's callback. */
typedef struct lt_file_reader {
    lt_bytes_callback read;
    void *user;
    int64_t size;
} lt_file_reader;

/* As lt_file_open_memory, but only the thread that uses the session may read this file. */
lt_status lt_file_open_reader(lt_zone *zone, const char *name, lt_file_reader reader, lt_file **file, lt_error *error);
bool lt_file_has_reader(const lt_file *file);

/* Opens a file that lies under one of these folders once every link is resolved, and refuses any other. The folders are
 * real paths with a separator at the end. */
lt_status lt_file_open_under(lt_zone *zone, const char *path, const lt_path *folders, int count, lt_file **file,
                             lt_error *error);

/* Reopens a closed lt_file for reading `path`, which it does not copy. Does nothing if the file is open. */
lt_status lt_file_ensure_open(lt_file *file, const char *path, lt_error *error);

/* `file` may be NULL. */
void lt_file_close(lt_file *file);

/* lt_file_read is a read followed by a check that the file has not changed. These are its two halves, so that many
 * small reads can share one check after the last. */
lt_status lt_file_read_unchecked(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error);
lt_status lt_file_check_unchanged(const lt_file *file, lt_error *error);

/* Returns the file's modification time as it was on opening, in nanoseconds. */
int64_t lt_file_written_time(const lt_file *file);

/* Whether `path` leads to this open file, by whatever links. */
bool lt_file_is_at(const lt_file *file, const char *path);

/* False only if it is certain that nothing has this name. */
bool lt_path_exists(const char *path);

/* Fails if a file of this size would exceed the process's limit, `ulimit -f`. `path` is for the message. */
lt_status lt_check_size_limit(const char *path, int64_t bytes, lt_error *error);

#endif
