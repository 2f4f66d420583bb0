#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/system.h"

#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/integers.h"
#include "base/linux/cgroup.h"
#include "base/linux/lines.h"

int64_t lt_available_memory(const char *root) {
    int64_t kib = lt_read_number(root, "proc/meminfo", "MemAvailable:", 0);
    int64_t system = kib >= 0 ? kib * LT_KIB : (int64_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return lt_min(system, lt_cgroup_memory(root));
}

/* `key` names the line of /proc/self/status that says how much of the limit is used. */
static int64_t left_under(const char *root, int resource, const char *key) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur >= INT64_MAX)
        return INT64_MAX;
    int64_t used = lt_max(lt_read_number(root, "proc/self/status", key, 0), 0) * LT_KIB;
    return lt_max((int64_t)limit.rlim_cur - used, 0);
}

int64_t lt_available_addresses(const char *root) {
    return lt_min(left_under(root, RLIMIT_AS, "VmSize:"), left_under(root, RLIMIT_DATA, "VmData:"));
}

int lt_available_cores(const char *root) {
    cpu_set_t allowed;
    int64_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)lt_max(lt_min(cores, lt_cgroup_cores(root)), 1);
}

/* The line is a mask in hexadecimal digits, with commas between its words. */
static bool count_processors(char *line, void *count) {
    for (; *line; line++)
        *(int *)count += __builtin_popcountl(strtoul((char[]){*line, 0}, NULL, 16));
    return true;
}

/* The kernel lists a core's caches in the order of their levels, and gives their sizes in KiB. */
int64_t lt_cache_per_thread(const char *root, int level) {
    for (int index = 0;; index++) {
        char folder[LT_LINE_BYTES];
        (void)snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu0/cache/index%d", root, index);
        int64_t found = lt_read_number(folder, "level", "", 0);
        if (found < 0)
            return 0;
        int sharers = 0;
        if (found == level && lt_find_line(folder, "shared_cpu_map", count_processors, &sharers))
            return lt_max(lt_read_number(folder, "size", "", 0), 0) * LT_KIB / lt_max(sharers, 1);
    }
}

lt_status lt_disk_of(const char *directory, lt_disk *disk, lt_error *error) {
    struct statfs status;
    if (statfs(directory, &status) != 0)
        return lt_system_failure(error, directory, "use the directory");
    /* Some network file systems report no size at all. */
    disk->free_bytes = status.f_blocks ? (int64_t)status.f_bavail * status.f_bsize : INT64_MAX;
    disk->in_memory = status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC;
    return LT_OK;
}
