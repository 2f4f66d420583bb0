#include "base/room.h"

#include <inttypes.h>

#include "base/integers.h"
#include "base/native_file.h"
#include "base/system.h"

#define DISKS_AT_ONCE 16 /* any further ones take turns in the last place */

/* What the files so far need of one disk. */
typedef struct demand {
    uint64_t device;
    int64_t bytes, free_bytes;
} demand;

typedef struct ledger {
    demand disks[DISKS_AT_ONCE];
    int count;
} ledger;

static double in_mib(int64_t bytes) {
    return (double)bytes / LT_MIB;
}

static bool is_folder(const char *path) {
    return lt_native_look_up(path, &(lt_file_facts){0}) == LT_ENTRY_DIRECTORY;
}

/* Sets `index` to that of the demand on the disk that `path` lies on, and starts that demand if it is the first. */
static lt_status find_demand(ledger *all, const char *path, int *index, lt_error *error) {
    lt_path folder;
    lt_file_facts facts;
    if (!lt_follow_links(path, &folder))
        return lt_system_failure(error, path, "create");
    if (!is_folder(folder.text))
        folder = lt_folder_of(folder.text);
    if (lt_native_look_up(folder.text, &facts) != LT_ENTRY_DIRECTORY)
        return lt_system_failure(error, path, "create");
    for (*index = 0; *index < all->count; ++*index)
        if (all->disks[*index].device == facts.device)
            return LT_OK;
    lt_disk disk;
    LT_TRY(lt_disk_of(folder.text, &disk, error));
    all->count = (int)lt_min(all->count + 1, DISKS_AT_ONCE);
    *index = all->count - 1;
    all->disks[*index] = (demand){.device = facts.device, .free_bytes = disk.free_bytes};
    return LT_OK;
}

lt_status lt_check_size_limit(const char *path, int64_t bytes, lt_error *error) {
    int64_t limit = lt_native_size_limit();
    if (bytes <= limit)
        return LT_OK;
    return lt_fail(error, LT_ERROR_SYSTEM,
                   "%.700s: cannot write: File too large: it needs %" PRId64
                   " bytes, and the limit on a file's size (ulimit -f) is %" PRId64,
                   path, bytes, limit);
}

lt_status lt_check_room(const lt_planned_file *files, int count, lt_error *error) {
    ledger all = {0};
    for (const lt_planned_file *file = files; file < files + count; file++) {
        int64_t more = file->bytes - file->taken_bytes;
        if (more <= 0)
            continue;
        int index = 0;
        LT_TRY(lt_check_size_limit(file->path, file->bytes, error));
        LT_TRY(find_demand(&all, file->path, &index, error));
        demand *disk = &all.disks[index];
        disk->bytes += more;
        if (disk->bytes > disk->free_bytes)
            return lt_fail(error, LT_ERROR_SYSTEM,
                           "%.700s: not enough space%s: %.1f MiB are to be written to its disk, and %.1f are free",
                           file->path, is_folder(file->path) ? " to spill" : "", in_mib(disk->bytes),
                           in_mib(disk->free_bytes));
    }
    return LT_OK;
}
