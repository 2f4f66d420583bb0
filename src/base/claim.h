/* A claim keeps other jobs, in this process or another, from claiming the same name. It is on the name and not on a
 * file, so it holds before the file exists and while it is replaced. It ends with the process, however that ends. */
#ifndef LT_BASE_CLAIM_H
#define LT_BASE_CLAIM_H

#include <stdbool.h>

#include "base/error.h"

/* Zero-initialise to start. */
typedef struct lt_claim {
    bool held;
    uint64_t key;          /* stands for the name within its folder */
    intptr_t folder, file; /* the system's handles */
} lt_claim;

/* Stands for a name within its folder, in either case where the system ignores case. */
uint64_t lt_name_key(const char *name);

/* Claims the name that `path` leads to through symbolic links. Its folder has to exist. Fails if another job has it. */
lt_status lt_claim_path(const char *path, lt_claim *claim, lt_error *error);

/* Does nothing unless the claim is held. */
void lt_claim_release(lt_claim *claim);

/* ---- Within src/base ---- */

#define LT_FOLDER_KEY 0 /* no name has it; commits take turns by it */
#define LT_LOCK_FILE_FORMAT ".lowtide-lock-%016" PRIx64

typedef enum lt_claim_outcome { LT_CLAIM_MADE, LT_CLAIM_BUSY, LT_CLAIM_FAILED } lt_claim_outcome;

/* Tries once, without waiting. Where the file system has no locks, the claim is made and excludes no one. After a
 * failure, lt_system_failure tells why. */
lt_claim_outcome lt_native_claim(const char *folder, uint64_t key, lt_claim *claim);

/* Waits about a millisecond. The time varies, so that two jobs that gave way to each other do not meet again. */
void lt_back_off(void);

#endif
