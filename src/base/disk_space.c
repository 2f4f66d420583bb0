#include "base/disk_space.h"

#include "base/file.h"
#include "base/integers.h"
#include "base/native_file.h"
#include "base/system.h"

#define DISKS_AT_ONCE 16 /* any further disks share the last entry, one after another */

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
    return lt_native_look_up(path, &(lt_file_stat){0}) == LT_ENTRY_DIRECTORY;
}

/* Sets `index` to the ledger's entry for the disk that `path` lies on, and adds that entry if it is new. */
static lt_status find_demand(ledger *all, const char *path, int *index, lt_error *error) {
    lt_path folder;
    lt_file_stat info;
    if (!lt_follow_links(path, &folder))
        return lt_system_failure(error, path, "create");
    if (!is_folder(folder.text))
        folder = lt_folder_of(folder.text);
    if (lt_native_look_up(folder.text, &info) != LT_ENTRY_DIRECTORY)
        return lt_system_failure(error, path, "create");
    for (*index = 0; *index < all->count; ++*index)
        if (all->disks[*index].device == info.device)
            return LT_OK;
    lt_disk disk;
    LT_TRY(lt_disk_of(folder.text, &disk, error));
    all->count = (int)lt_min(all->count + 1, DISKS_AT_ONCE);
    *index = all->count - 1;
    all->disks[*index] = (demand){.device = info.device, .free_bytes = disk.free_bytes};
    return LT_OK;
}

lt_status lt_check_disk_space(const lt_planned_file *files, int count, lt_error *error) {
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
