/* What the system offers this process: memory, cores and disk. */
#ifndef LT_BASE_SYSTEM_H
#define LT_BASE_SYSTEM_H

#include <stdbool.h>

#include "base/error.h"

/* `root` is "" for the real /proc and /sys, or a test's imitation of them. */

/* The memory that is free, or holds only cached files, in the system and in every cgroup above the process. */
int64_t lt_available_memory(const char *root);

/* How much more the process may map, whether or not it becomes resident: `ulimit -v` and `ulimit -d`. Or INT64_MAX. */
int64_t lt_available_addresses(const char *root);

/* The cores that the affinity mask and the cgroups' quotas allow; at least 1. */
int lt_available_cores(const char *root);

/* The first core's cache at this level, 2 or 3, divided by the hardware threads that share it. 0 if there is no such
 * cache, or if the system does not tell. */
int64_t lt_cache_per_thread(const char *root, int level);

typedef struct lt_disk {
    int64_t free_bytes;
    bool in_memory; /* tmpfs and the like */
} lt_disk;

lt_status lt_disk_of(const char *directory, lt_disk *disk, lt_error *error);

#endif
