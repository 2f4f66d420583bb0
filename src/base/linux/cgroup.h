/* The limits of the process's control groups, of either version. `root` is as in base/system.h. */
#ifndef LT_BASE_LINUX_CGROUP_H
#define LT_BASE_LINUX_CGROUP_H

#include <stdint.h>

/* Both return the tightest limit of the process's group and its ancestors, or INT64_MAX if there is none. */
int64_t lt_cgroup_memory(const char *root);
int64_t lt_cgroup_cores(const char *root);

#endif
