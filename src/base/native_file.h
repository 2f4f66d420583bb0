/* Between the portable code for files and each system's half of it, which also defines lt_system_failure. */
#ifndef LT_BASE_NATIVE_FILE_H
#define LT_BASE_NATIVE_FILE_H

#include "base/claim.h"
#include "base/file.h"
#include "base/path.h"

#define LT_CLOSED (-1)
#define LT_STAGING_ATTEMPTS 1000

/* What the system knows of a file. Times are in nanoseconds. */
typedef struct lt_file_facts {
    uint64_t device, number; /* together they tell it from every other file */
    int64_t size;
    int64_t written_time; /* of its contents, which a program can set */
    int64_t changed_time; /* of its contents or anything else about it, which no program can set */
    uint32_t links, mode, owner, group;
} lt_file_facts;

typedef enum lt_file_role { LT_FILE_READ, LT_FILE_NEW, LT_FILE_TEMPORARY, LT_FILE_IN_MEMORY } lt_file_role;

struct lt_file {
    intptr_t handle; /* the system's, or LT_CLOSED */
    lt_file_role role;
    const char *path;
    const char *memory;  /* the contents, for LT_FILE_IN_MEMORY */
    lt_file_facts facts; /* when it was opened */

    /* Of a file that is written: */
    const char *target; /* the name that it gets, which is `path` unless that is a link */
    char *staging;      /* the target's folder, then room for a hidden name */
    size_t folder_size; /* the length of that folder, with its separator */
    lt_file_facts folder;
    int64_t size_limit; /* when it was created, which spares most writes the question */
    _Atomic int64_t written_bytes;
    bool staged;    /* the hidden name exists, and would outlast the handle */
    bool displaced; /* during a commit: the earlier file waits under a hidden name */
    lt_claim turn;  /* during a commit: on the folder */
};

typedef enum lt_entry { LT_ENTRY_NONE, LT_ENTRY_FILE, LT_ENTRY_DIRECTORY, LT_ENTRY_OTHER, LT_ENTRY_FAILED } lt_entry;

/* ---- The portable code ---- */

static inline bool lt_same_file(const lt_file_facts *a, const lt_file_facts *b) {
    return a->device == b->device && a->number == b->number;
}

/* A closed file, or NULL without memory. */
lt_file *lt_file_new(lt_zone *zone, const char *path, lt_file_role role);

/* Completes `staging` with a hidden name, another for each attempt. */
void lt_name_staging(lt_file *file, int64_t process, int attempt);

lt_status lt_check_size_limit(const char *path, int64_t bytes, lt_error *error);

/* ---- Each system's. After a failure of any of these, lt_system_failure tells why. ---- */

/* Both follow symbolic links. */
lt_entry lt_native_look_up(const char *path, lt_file_facts *facts);
lt_entry lt_native_examine(const lt_file *file, lt_file_facts *facts);

/* The time that a file would get if it were changed now. It advances in ticks of some milliseconds. */
int64_t lt_native_file_time(void);

/* The most bytes that this process may give a file. */
int64_t lt_native_size_limit(void);

/* Opens `path` to read. */
bool lt_native_open(lt_file *file);

/* The same through the file's real path. Fails if a link has meanwhile taken the place of any part that follows the
 * first `trusted` bytes, which name a folder. */
bool lt_native_open_real(lt_file *file, const char *real, size_t trusted);

/* Opens a new file in the folder that `staging` names. It is never more open to others than the target. */
bool lt_native_create(lt_file *file);

/* Fails only for lack of room. */
bool lt_native_reserve(const lt_file *file, int64_t bytes);

/* Starts writing to the disk, and does not wait. */
void lt_native_start_sync(const lt_file *file);

/* Frees the memory that caches a file. */
void lt_native_uncache(const char *path);

/* Also reports what the file system would only report on closing. */
bool lt_native_sync(const lt_file *file);
bool lt_native_sync_folder(const char *folder);

/* Gives a new file the permissions of its target, if that exists. */
bool lt_native_inherit(const lt_file *file);

/* Gives a file its lasting hidden name, and sets `staged`. */
bool lt_native_stage(lt_file *file);

/* Replaces what is at `to`. */
bool lt_native_rename(const char *from, const char *to);
void lt_native_remove(const char *path);

void lt_native_close(const lt_file *file);

/* Both return how many bytes they moved, or -1. */
int64_t lt_native_read(const lt_file *file, int64_t offset, void *data, int64_t bytes);
int64_t lt_native_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes);

#endif
