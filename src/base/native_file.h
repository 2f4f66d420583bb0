/* Between file.c and each system's half of it, which also defines lt_file_is_at and lt_system_failure. */
#ifndef LT_BASE_NATIVE_FILE_H
#define LT_BASE_NATIVE_FILE_H

#include "base/file.h"

#define LT_CLOSED (-1)
#define LT_STAGING_ATTEMPTS 1000

struct lt_file {
    intptr_t handle; /* the system's, or LT_CLOSED */
    int64_t size;
    const char *path;
    char *staging;      /* of a new file: its folder, then room for a hidden name beside the final one */
    size_t folder_size; /* the length of that folder, with its separator */
    bool staged;        /* the hidden name exists, and would outlast the handle */
};

typedef enum lt_entry { LT_ENTRY_NONE, LT_ENTRY_FILE, LT_ENTRY_DIRECTORY, LT_ENTRY_OTHER, LT_ENTRY_FAILED } lt_entry;

/* Completes `staging` with a hidden name, another for each attempt. */
void lt_name_staging(lt_file *file, int64_t process, int attempt);

/* After a failure of any of these, lt_system_failure tells why. */

lt_entry lt_native_entry(const char *path);

/* Opens `path` to read, and sets the size. The caller closes the file, whatever this returns. */
lt_entry lt_native_open(lt_file *file);

/* Opens a new file in the folder that `staging` names. A temporary one is never committed. */
bool lt_native_create(lt_file *file, bool temporary);

/* Fails only for lack of room. */
bool lt_native_reserve(const lt_file *file, int64_t bytes);
bool lt_native_sync(const lt_file *file);

/* The first gives a file its lasting hidden name and the second removes that. Both set `staged`. */
bool lt_native_stage(lt_file *file);
void lt_native_unstage(lt_file *file);

/* From the hidden name to `path`, replacing what is there. */
bool lt_native_rename(const lt_file *file);

void lt_native_close(const lt_file *file);

/* Both return how many bytes they moved, or -1. */
int64_t lt_native_read(const lt_file *file, int64_t offset, void *data, int64_t bytes);
int64_t lt_native_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes);

#endif
