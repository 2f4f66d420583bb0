#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/system.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/integers.h"

#define PATH_BYTES 512
#define TEXT_BYTES 2048 /* the entries that matter come early in their files */
#define UNLIMITED INT64_MAX

/* Leaves `text` empty where the file cannot be read. */
static void read_text(const char *folder, const char *name, char text[TEXT_BYTES]) {
    char path[2 * PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, TEXT_BYTES - 1);
    text[lt_max(length, 0)] = '\0';
    if (descriptor >= 0)
        close(descriptor);
}

/* The number after the first `key` in a file, or -1 where there is none, as for "max". */
static int64_t read_number(const char *folder, const char *name, const char *key) {
    char text[TEXT_BYTES], *end;
    read_text(folder, name, text);
    const char *at = strstr(text, key);
    if (!at)
        return -1;
    int64_t number = strtoll(at + strlen(key), &end, 10);
    return end == at + strlen(key) ? -1 : number;
}

/* ---- Control groups ---- */

typedef int64_t (*group_limit)(const char *folder);

static int64_t memory_left(int64_t limit, int64_t used, int64_t cached) {
    return limit < 0 ? UNLIMITED : lt_max(limit - lt_max(used - lt_max(cached, 0), 0), 0);
}

static int64_t memory_v2(const char *folder) {
    int64_t cached =
        read_number(folder, "memory.stat", "\ninactive_file ") + read_number(folder, "memory.stat", "\nactive_file ");
    return memory_left(read_number(folder, "memory.max", ""), read_number(folder, "memory.current", ""), cached);
}

static int64_t memory_v1(const char *folder) {
    int64_t cached = read_number(folder, "memory.stat", "total_inactive_file ") +
                     read_number(folder, "memory.stat", "total_active_file ");
    return memory_left(read_number(folder, "memory.limit_in_bytes", ""),
                       read_number(folder, "memory.usage_in_bytes", ""), cached);
}

static int64_t cores_in(int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? lt_ceil_div(quota, period) : UNLIMITED;
}

static int64_t cores_v2(const char *folder) {
    return cores_in(read_number(folder, "cpu.max", ""), read_number(folder, "cpu.max", " "));
}

static int64_t cores_v1(const char *folder) {
    return cores_in(read_number(folder, "cpu.cfs_quota_us", ""), read_number(folder, "cpu.cfs_period_us", ""));
}

/* Finds the process's group for a version 1 controller, or for "" its version 2 group. Lines are ID:CONTROLLERS:PATH.
 */
static bool find_group(const char *root, const char *controller, char group[PATH_BYTES / 2]) {
    char text[TEXT_BYTES], wanted[32], listed[64], *rest;
    read_text(root, "proc/self/cgroup", text);
    snprintf(wanted, sizeof wanted, ",%s,", controller);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *names = strchr(line, ':');
        char *path = names ? strchr(names + 1, ':') : NULL;
        if (!path)
            continue;
        snprintf(listed, sizeof listed, ",%.*s,", (int)(path - names - 1), names + 1);
        if (strstr(listed, wanted))
            return snprintf(group, PATH_BYTES / 2, "%s", path + 1) < PATH_BYTES / 2;
    }
    return false;
}

/* The least limit from the process's group up. In a container only the top of that path may exist. */
static int64_t least_limit(const char *root, const char *controller, group_limit limit_of) {
    char group[PATH_BYTES / 2], folder[PATH_BYTES];
    int64_t least = UNLIMITED;
    for (bool more = find_group(root, controller, group); more;) {
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controller, group);
        least = lt_min(least, limit_of(folder));
        char *slash = strrchr(group, '/');
        more = slash != NULL;
        if (more)
            *slash = '\0';
    }
    return least;
}

int64_t lt_available_memory(const char *root) {
    int64_t kib = read_number(root, "proc/meminfo", "MemAvailable:");
    int64_t system = kib >= 0 ? kib * LT_KIB : (int64_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return lt_min(system, lt_min(least_limit(root, "", memory_v2), least_limit(root, "memory", memory_v1)));
}

int lt_available_cores(const char *root) {
    cpu_set_t allowed;
    int64_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    int64_t quota = lt_min(least_limit(root, "", cores_v2), least_limit(root, "cpu", cores_v1));
    return (int)lt_max(lt_min(cores, quota), 1);
}

/* ---- Directories ---- */

lt_status lt_disk_of(const char *directory, lt_disk *disk, lt_error *error) {
    struct statfs status;
    if (statfs(directory, &status) != 0)
        return lt_system_failure(error, directory, "use the directory");
    /* Some network file systems report no size at all. */
    disk->free_bytes = status.f_blocks ? (int64_t)status.f_bavail * status.f_bsize : UNLIMITED;
    disk->in_memory = status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC;
    return LT_OK;
}
