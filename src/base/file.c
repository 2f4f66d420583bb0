#include "base/file.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/integers.h"
#include "base/native_file.h"
#include "base/native_thread.h"

#define LARGEST_TRANSFER (1024 * LT_MIB)
#define LONGEST_TICK_NANOSECONDS 20000000

/* Write-back of a new file starts each time that it has grown by this much, which leaves little for its commit to wait
 * for. Smaller portions cost more, since outputs are written in many places at once. */
#define WRITE_BACK_BYTES (8 * LT_MIB)

/* ---- Opening ---- */

/* Changes are detected by timestamps, and a write in the same clock tick as the previous one would leave those as they
 * are. So a file that has just been written is read only once that tick is over. A timestamp far in the future comes
 * from another machine's clock, and is not waited for. */
static void wait_for_next_tick(const lt_file_stat *info) {
    for (int64_t ahead; (ahead = info->changed_time - lt_native_file_time()) >= 0 && ahead < LONGEST_TICK_NANOSECONDS;)
        lt_sleep(250e-6);
}

/* `opened` is the result of the native call. After a failure the file is left closed. */
static lt_status finish_opening(lt_file *file, bool opened, lt_error *error) {
    lt_entry entry = opened ? lt_native_examine(file, &file->info) : LT_ENTRY_FAILED;
    if (entry == LT_ENTRY_FILE) {
        wait_for_next_tick(&file->info);
        return LT_OK;
    }
    if (entry == LT_ENTRY_FAILED)
        lt_system_failure(error, file->path, "open");
    else
        lt_fail(error, LT_ERROR_SYSTEM, "%s: cannot open: it is %s", file->path,
                entry == LT_ENTRY_DIRECTORY ? "a directory" : "a pipe or a device, which cannot be read in parts");
    lt_file_close(file);
    return LT_ERROR_SYSTEM;
}

lt_status lt_file_ensure_open(lt_file *file, const char *path, lt_error *error) {
    if (file->handle != LT_CLOSED)
        return LT_OK;
    file->path = path;
    return finish_opening(file, lt_native_open(file), error);
}

lt_status lt_file_open(lt_zone *zone, const char *path, lt_file **file, lt_error *error) {
    *file = NULL;
    lt_file *opened = lt_file_new(zone, path, LT_FILE_READ);
    if (!opened)
        return lt_out_of_memory(error);
    LT_TRY(finish_opening(opened, lt_native_open(opened), error));
    *file = opened;
    return LT_OK;
}

lt_status lt_file_open_memory(lt_zone *zone, const char *name, const void *data, int64_t bytes, lt_file **file,
                              lt_error *error) {
    *file = lt_file_new(zone, name, LT_FILE_IN_MEMORY);
    if (!*file)
        return lt_out_of_memory(error);
    (*file)->memory = data;
    (*file)->info.size = bytes;
    return LT_OK;
}

const void *lt_file_memory(const lt_file *file) {
    return file->memory;
}

lt_status lt_file_open_reader(lt_zone *zone, const char *name, lt_file_reader reader, lt_file **file, lt_error *error) {
    *file = lt_file_new(zone, name, LT_FILE_BEHIND_CALLBACK);
    if (!*file)
        return lt_out_of_memory(error);
    (*file)->read = reader.read;
    (*file)->user = reader.user;
    (*file)->info.size = reader.size;
    return LT_OK;
}

bool lt_file_has_reader(const lt_file *file) {
    return file->role == LT_FILE_BEHIND_CALLBACK;
}

lt_status lt_file_open_under(lt_zone *zone, const char *path, const lt_path *folders, int count, lt_file **file,
                             lt_error *error) {
    *file = NULL;
    lt_path real;
    if (!lt_real_path(path, &real))
        return lt_system_failure(error, path, "open");
    const lt_path *folder = folders;
    while (folder < folders + count && strncmp(real.text, folder->text, strlen(folder->text)) != 0)
        folder++;
    if (folder == folders + count)
        return lt_fail(error, LT_ERROR_DATA, "%.300s: a link leads from there to %.300s; copy that file if it is meant",
                       path, real.text);
    lt_file *opened = lt_file_new(zone, path, LT_FILE_READ);
    if (!opened)
        return lt_out_of_memory(error);
    LT_TRY(finish_opening(opened, lt_native_open_real(opened, real.text, strlen(folder->text)), error));
    *file = opened;
    return LT_OK;
}

void lt_file_close(lt_file *file) {
    if (!file || file->handle == LT_CLOSED)
        return;
    lt_native_close(file);
    file->handle = LT_CLOSED;
    if (file->staged)
        lt_native_remove(file->staging);
    file->staged = false;
}

const char *lt_file_path(const lt_file *file) {
    return file->path;
}

int64_t lt_file_size(const lt_file *file) {
    return file->info.size;
}

int64_t lt_file_written_time(const lt_file *file) {
    return file->info.written_time;
}

/* ---- Paths ---- */

bool lt_file_is_at(const lt_file *file, const char *path) {
    lt_file_stat named;
    return file->handle != LT_CLOSED && lt_native_look_up(path, &named) == LT_ENTRY_FILE &&
           lt_same_file(&named, &file->info);
}

bool lt_path_exists(const char *path) {
    return lt_native_look_up(path, &(lt_file_stat){0}) != LT_ENTRY_NONE;
}

/* ---- Reading ---- */

/* Whether something other than a write explains a new ctime: the file was renamed, replaced, linked or given other
 * permissions. */
static bool only_metadata_changed(const lt_file *file, const lt_file_stat *now) {
    const lt_file_stat *then = &file->info;
    return now->links != then->links || now->mode != then->mode || now->owner != then->owner ||
           now->group != then->group || !lt_file_is_at(file, file->path);
}

lt_status lt_file_check_unchanged(const lt_file *file, lt_error *error) {
    if (file->role != LT_FILE_READ)
        return LT_OK;
    const lt_file_stat *then = &file->info;
    lt_file_stat now;
    if (lt_native_examine(file, &now) == LT_ENTRY_FAILED)
        return lt_system_failure(error, file->path, "read");
    /* The ctime reveals a writer that restores the mtime, as `cp -p` does. */
    if (now.size == then->size && now.written_time == then->written_time &&
        (now.changed_time == then->changed_time || only_metadata_changed(file, &now)))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA,
                   "%.700s: the file %s while it was in use; open it again, and to replace a file that is in use, "
                   "rename a new one over it",
                   file->path, now.size < then->size ? "is cut short: it was changed" : "was changed");
}

/* Returns how many bytes it has read: 0 past the end of the file, and -1 after a failure of the system. */
static int64_t read_some(const lt_file *file, int64_t offset, void *data, int64_t bytes) {
    if (file->role != LT_FILE_IN_MEMORY)
        return lt_native_read(file, offset, data, lt_min(bytes, LARGEST_TRANSFER));
    if (offset < 0 || offset >= file->info.size)
        return 0;
    bytes = lt_min(bytes, file->info.size - offset);
    memcpy(data, file->memory + offset, (size_t)bytes);
    return bytes;
}

lt_status lt_file_read_unchecked(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error) {
    if (lt_file_has_reader(file))
        return file->read(file->user, offset, data, bytes) == 0
                   ? LT_OK
                   : lt_fail(error, LT_ERROR_SYSTEM, "%s: the callback that reads it failed", file->path);
    for (int64_t done = 0, moved; done < bytes; done += moved) {
        moved = read_some(file, offset + done, (char *)data + done, bytes - done);
        if (moved == 0)
            return lt_fail(error, LT_ERROR_DATA, "%s: the file is cut short: it ends before byte %" PRId64, file->path,
                           offset + bytes);
        if (moved < 0)
            return lt_system_failure(error, file->path, "read");
    }
    return LT_OK;
}

lt_status lt_file_read(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error) {
    LT_TRY(lt_file_read_unchecked(file, offset, data, bytes, error));
    return lt_file_check_unchanged(file, error);
}

/* ---- Writing ---- */

lt_status lt_check_size_limit(const char *path, int64_t bytes, lt_error *error) {
    int64_t limit = lt_native_size_limit();
    if (bytes <= limit)
        return LT_OK;
    return lt_fail(error, LT_ERROR_SYSTEM,
                   "%.700s: cannot write: File too large: it needs %" PRId64
                   " bytes, and the limit on a file's size (ulimit -f) is %" PRId64,
                   path, bytes, limit);
}

static void pace_write_back(const lt_file *file, int64_t bytes) {
    /* Callers have the file as const, and this count is only bookkeeping. */
    int64_t before = atomic_fetch_add(&((lt_file *)file)->written_bytes, bytes);
    if (before / WRITE_BACK_BYTES != (before + bytes) / WRITE_BACK_BYTES)
        lt_native_start_sync(file);
}

lt_status lt_file_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes, lt_error *error) {
    /* The system would answer with SIGXFSZ, which ends a program that has not prepared for it. */
    if (offset + bytes > file->size_limit)
        LT_TRY(lt_check_size_limit(file->path, offset + bytes, error));
    for (int64_t done = 0, moved; done < bytes; done += moved) {
        moved = lt_native_write(file, offset + done, (const char *)data + done, lt_min(bytes - done, LARGEST_TRANSFER));
        if (moved < 0)
            return lt_system_failure(error, file->path, "write");
    }
    if (file->role == LT_FILE_NEW)
        pace_write_back(file, bytes);
    return LT_OK;
}
