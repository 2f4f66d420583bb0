#define _POSIX_C_SOURCE 200809L
#include "base/linux/cgroup.h"

#include <stdio.h>
#include <string.h>

#include "base/integers.h"
#include "base/linux/lines.h"

#define UNLIMITED INT64_MAX

/* ---- One group's limits ---- */

static int64_t limit_in(const char *folder, const char *name) {
    int64_t limit = lt_read_number(folder, name, "", 0);
    return limit < 0 ? UNLIMITED : limit;
}

/* The page cache counts as used, but the kernel reclaims it on demand. */
static int64_t memory_left(const char *folder, int64_t limit, const char *usage, const char *const cache_keys[2]) {
    if (limit > UNLIMITED / 2) /* version 1 writes "no limit" as nearly INT64_MAX */
        return UNLIMITED;
    int64_t used = lt_read_number(folder, usage, "", 0);
    for (int i = 0; i < 2; i++)
        used -= lt_max(lt_read_number(folder, "memory.stat", cache_keys[i], 0), 0);
    return lt_max(limit - lt_max(used, 0), 0);
}

/* Above memory.high a process lives, but is slowed to a crawl. */
static int64_t memory_v2(const char *folder) {
    return memory_left(folder, lt_min(limit_in(folder, "memory.max"), limit_in(folder, "memory.high")),
                       "memory.current", (const char *[]){"inactive_file ", "active_file "});
}

/* hierarchical_memory_limit covers the ancestor groups, which a container cannot see. */
static int64_t memory_v1(const char *folder) {
    int64_t inherited = lt_read_number(folder, "memory.stat", "hierarchical_memory_limit ", 0);
    int64_t limit = lt_min(limit_in(folder, "memory.limit_in_bytes"), inherited < 0 ? UNLIMITED : inherited);
    return memory_left(folder, limit, "memory.usage_in_bytes",
                       (const char *[]){"total_inactive_file ", "total_active_file "});
}

static int64_t cores_in(int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? lt_ceil_div(quota, period) : UNLIMITED;
}

static int64_t cores_v2(const char *folder) {
    return cores_in(lt_read_number(folder, "cpu.max", "", 0), lt_read_number(folder, "cpu.max", "", 1));
}

static int64_t cores_v1(const char *folder) {
    return cores_in(lt_read_number(folder, "cpu.cfs_quota_us", "", 0),
                    lt_read_number(folder, "cpu.cfs_period_us", "", 0));
}

/* ---- Finding the groups ---- */

typedef struct hierarchy {
    const char *root;
    const char *controller; /* the controller's name in version 1, or "" for version 2 */
    char group[LT_LINE_BYTES], folder[LT_LINE_BYTES];
    size_t top; /* the length of the mount point in `folder` */
} hierarchy;

static bool lists(const char *names, const char *name) {
    for (size_t length;; names += length + 1) {
        length = strcspn(names, ",");
        if (length == strlen(name) && strncmp(names, name, length) == 0)
            return true;
        if (!names[length])
            return false;
    }
}

/* Parses a line of /proc/self/cgroup: ID:CONTROLLERS:GROUP */
static bool take_group(char *line, void *context) {
    hierarchy *h = context;
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group)
        return false;
    *group++ = '\0';
    snprintf(h->group, sizeof h->group, "%s", strcmp(group, "/") == 0 ? "" : group);
    return lists(controllers, h->controller);
}

/* Returns false if there are fewer than `count` words. */
static bool split_words(char *text, char **words, int count) {
    char *rest;
    for (int i = 0; i < count; i++)
        if (!(words[i] = strtok_r(i ? NULL : text, " ", &rest)))
            return false;
    return true;
}

/* Parses a line of /proc/self/mountinfo: ID PARENT DEVICE GROUP MOUNT_POINT ... - TYPE SOURCE OPTIONS. A container's
 * mount may begin at its own group. */
static bool take_mount(char *line, void *context) {
    hierarchy *h = context;
    char *dash = strstr(line, " - "), *mount[5], *system[3];
    if (!dash || !split_words(dash + 3, system, 3) || !split_words(line, mount, 5))
        return false;
    if (*h->controller ? strcmp(system[0], "cgroup") != 0 || !lists(system[2], h->controller)
                       : strcmp(system[0], "cgroup2") != 0)
        return false;
    size_t shared = strlen(mount[3]);
    if (strncmp(h->group, mount[3], shared) != 0 || (h->group[shared] && h->group[shared] != '/'))
        shared = 0;
    h->top = strlen(h->root) + strlen(mount[4]);
    return snprintf(h->folder, sizeof h->folder, "%s%s%s", h->root, mount[4], h->group + shared) < LT_LINE_BYTES;
}

static int64_t least_limit(const char *root, const char *controller, int64_t (*limit_of)(const char *folder)) {
    hierarchy h = {.root = root, .controller = controller};
    if (!lt_find_line(root, "proc/self/cgroup", take_group, &h) ||
        !lt_find_line(root, "proc/self/mountinfo", take_mount, &h))
        return UNLIMITED;
    int64_t least = limit_of(h.folder);
    for (char *slash; (slash = strrchr(h.folder + h.top, '/'));) {
        *slash = '\0';
        least = lt_min(least, limit_of(h.folder));
    }
    return least;
}

int64_t lt_cgroup_memory(const char *root) {
    return lt_min(least_limit(root, "", memory_v2), least_limit(root, "memory", memory_v1));
}

int64_t lt_cgroup_cores(const char *root) {
    return lt_min(least_limit(root, "", cores_v2), least_limit(root, "cpu", cores_v1));
}
