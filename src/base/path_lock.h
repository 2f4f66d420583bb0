/* An advisory lock on a path, which keeps other jobs, in this process or another, from locking the same path. It is on
 * the name and not on a file, so it holds before the file exists and while the file is replaced. It ends with the
 * process, however that ends. */
#ifndef LT_BASE_PATH_LOCK_H
#define LT_BASE_PATH_LOCK_H

#include <stdbool.h>

#include "base/error.h"

/* Zero-initialise to start. */
typedef struct lt_path_lock {
    bool held;
    uint64_t key;          /* the name's lt_name_key */
    intptr_t folder, file; /* the system's handles */
} lt_path_lock;

/* Hashes a name within its folder. Where the system ignores case, so does the hash. */
uint64_t lt_name_key(const char *name);

/* Locks the name that `path` leads to through symbolic links. Its folder must exist. Fails if another job holds it. */
lt_status lt_lock_path(const char *path, lt_path_lock *lock, lt_error *error);

/* Does nothing unless the lock is held. */
void lt_unlock_path(lt_path_lock *lock);

/* ---- Within src/base ---- */

#define LT_FOLDER_KEY 0 /* the key that locks a whole folder for a commit; no name hashes to it */
#define LT_LOCK_FILE_FORMAT ".lowtide-lock-%016" PRIx64

typedef enum lt_lock_outcome { LT_LOCK_ACQUIRED, LT_LOCK_BUSY, LT_LOCK_FAILED } lt_lock_outcome;

/* Tries once, without waiting. On a file system that has no locks it succeeds, and excludes no one. After a failure,
 * lt_system_failure tells why. */
lt_lock_outcome lt_native_try_lock(const char *folder, uint64_t key, lt_path_lock *lock);

/* Sleeps for about a millisecond. The time has jitter, so that two jobs that both backed off do not collide again. */
void lt_back_off(void);

#endif
