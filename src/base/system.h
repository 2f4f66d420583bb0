/* What the system offers this process: memory, cores and disk. */
#ifndef LT_BASE_SYSTEM_H
#define LT_BASE_SYSTEM_H

#include <stdbool.h>

#include "base/error.h"

/* In these functions `root` is "" for the real /proc and /sys, or a folder in which a test imitates them. */

/* Returns the memory that is free or holds only cached files, within the limit of every enclosing cgroup. */
int64_t lt_available_memory(const char *root);

/* Returns how much more the process may map under `ulimit -v` and `ulimit -d`, which count memory whether or not it is
 * resident. Without a limit that is INT64_MAX. */
int64_t lt_available_addresses(const char *root);

/* Returns the cores that the affinity mask and the cgroups' quotas allow, and at least 1. */
int lt_available_cores(const char *root);

/* Returns the bytes of the first core's cache at this level, 2 or 3, divided by the hardware threads that share it.
 * Returns 0 if there is no such cache, or if the system does not tell. */
int64_t lt_cache_per_thread(const char *root, int level);

typedef struct lt_disk {
    int64_t free_bytes;
    bool in_memory; /* tmpfs and the like */
} lt_disk;

lt_status lt_disk_of(const char *directory, lt_disk *disk, lt_error *error);

#endif
