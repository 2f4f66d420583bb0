/* The calls that each system provides beneath file.h and new_file.h, and the struct that they share with those. */
#ifndef LT_BASE_NATIVE_FILE_H
#define LT_BASE_NATIVE_FILE_H

#include "base/memory.h"
#include "base/path.h"
#include "base/path_lock.h"

#define LT_CLOSED (-1)
#define LT_STAGING_ATTEMPTS 1000
#define LT_STAGING_NAME_BYTES 56

/* What stat tells of a file. Times are in nanoseconds. */
typedef struct lt_file_stat {
    uint64_t device, inode; /* together these identify the file */
    int64_t size;
    int64_t written_time; /* mtime: the last write to the contents; a program can set it */
    int64_t changed_time; /* ctime: the last change of any kind; no program can set it */
    uint32_t links, mode, owner, group;
} lt_file_stat;

typedef enum lt_file_role {
    LT_FILE_READ,
    LT_FILE_NEW,
    LT_FILE_TEMPORARY,
    LT_FILE_IN_MEMORY,
    LT_FILE_BEHIND_CALLBACK
} lt_file_role;

struct lt_file {
    intptr_t handle; /* the system's descriptor or handle, or LT_CLOSED */
    lt_file_role role;
    const char *path;
    const char *memory;     /* the contents, for LT_FILE_IN_MEMORY */
    lt_bytes_callback read; /* gives the contents, for LT_FILE_BEHIND_CALLBACK */
    void *user;
    lt_file_stat info; /* What the system said of the file when it was opened. */

    /* The rest is for files that are created. */
    const char *target; /* the file's final name, which is `path` unless that is a link */
    char *staging;      /* the target's folder, followed by the file's hidden name */
    size_t folder_size; /* the length of the folder in `staging`, with its separator */
    lt_file_stat folder;
    int64_t size_limit; /* `ulimit -f` at creation; only a write past it asks the system again */
    _Atomic int64_t written_bytes;
    bool staged;              /* the hidden name exists, and closing has to remove it */
    bool displaced;           /* a commit has moved the earlier file to a hidden name */
    lt_path_lock folder_lock; /* held during a commit of several files */
};

typedef enum lt_entry { LT_ENTRY_NONE, LT_ENTRY_FILE, LT_ENTRY_DIRECTORY, LT_ENTRY_OTHER, LT_ENTRY_FAILED } lt_entry;

/* ---- The portable code ---- */

static inline bool lt_same_file(const lt_file_stat *a, const lt_file_stat *b) {
    return a->device == b->device && a->inode == b->inode;
}

/* Returns a closed file, or NULL without memory. */
lt_file *lt_file_new(lt_zone *zone, const char *path, lt_file_role role);

/* Completes `staging` with a hidden name, which differs for each attempt. */
void lt_name_staging(lt_file *file, int64_t process, int attempt);

/* ---- Each system's. After a failure of any of these, lt_system_failure tells why. ---- */

/* These are stat and fstat. The first follows symbolic links. */
lt_entry lt_native_look_up(const char *path, lt_file_stat *info);
lt_entry lt_native_examine(const lt_file *file, lt_file_stat *info);

/* Returns the timestamp that a file would get if it were changed now. It advances in ticks of some milliseconds. */
int64_t lt_native_file_time(void);

/* Returns the largest size that this process may give a file. */
int64_t lt_native_size_limit(void);

/* Opens `file->path` for reading. */
bool lt_native_open(lt_file *file);

/* Opens the file for reading through its `real` path. Fails if a link has meanwhile replaced any part that follows the
 * first `trusted` bytes, which name a folder. */
bool lt_native_open_real(lt_file *file, const char *real, size_t trusted);

/* Creates a file in the folder that `staging` names. Its permissions are never wider than the target's. */
bool lt_native_create(lt_file *file);

/* Preallocates disk space. Fails only for lack of it, and succeeds where the file system cannot preallocate. */
bool lt_native_reserve(const lt_file *file, int64_t bytes);

/* Starts writing to the disk, and does not wait. */
void lt_native_start_sync(const lt_file *file);

/* Drops a file's pages from the system's cache. */
void lt_native_uncache(const char *path);

/* These wait for the disk. The first also reports errors that would otherwise show only on closing. */
bool lt_native_sync(const lt_file *file);
bool lt_native_sync_folder(const char *folder);

/* Gives a new file the permissions of its target, if that exists. */
bool lt_native_inherit(const lt_file *file);

/* Gives a new file a hidden name that outlasts its handle, and sets `staged`. */
bool lt_native_stage(lt_file *file);

/* Replaces what is at `to`. */
bool lt_native_rename(const char *from, const char *to);
void lt_native_remove(const char *path);

void lt_native_close(const lt_file *file);

/* Both return how many bytes they moved, or -1. */
int64_t lt_native_read(const lt_file *file, int64_t offset, void *data, int64_t bytes);
int64_t lt_native_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes);

#endif
