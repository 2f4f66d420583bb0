#include "base/native_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/integers.h"
#include "base/path.h"

#define STAGING_NAME_BYTES 48
#define LARGEST_TRANSFER (1024 * LT_MIB)

static lt_file *new_file(lt_zone *zone, const char *path) {
    lt_file *file = LT_NEW(zone, lt_file, 1);
    if (!file || !(file->path = lt_zone_string(zone, path, strlen(path))))
        return NULL;
    file->handle = LT_CLOSED;
    return file;
}

static lt_status refuse_entry(const char *path, lt_entry entry, lt_error *error) {
    if (entry == LT_ENTRY_FAILED)
        return lt_system_failure(error, path, "open");
    return lt_fail(error, LT_ERROR_SYSTEM, "%s: cannot open: it is %s", path,
                   entry == LT_ENTRY_DIRECTORY ? "a directory" : "a pipe or a device, which cannot be read in parts");
}

lt_status lt_file_open(lt_zone *zone, const char *path, lt_file **file, lt_error *error) {
    *file = NULL;
    lt_file *opened = new_file(zone, path);
    if (!opened)
        return lt_out_of_memory(error);
    lt_entry entry = lt_native_open(opened);
    lt_status status = entry == LT_ENTRY_FILE ? LT_OK : refuse_entry(path, entry, error);
    if (status == LT_OK)
        *file = opened;
    else
        lt_file_close(opened);
    return status;
}

bool lt_path_exists(const char *path) {
    return lt_native_entry(path) != LT_ENTRY_NONE;
}

/* ---- New files ---- */

void lt_name_staging(lt_file *file, int64_t process, int attempt) {
    snprintf(file->staging + file->folder_size, STAGING_NAME_BYTES, ".lowtide-%" PRId64 "-%d-%" PRIxPTR, process,
             attempt, (uintptr_t)file);
}

/* The folder is the first `length` bytes of `path`, and the current one if there are none. */
static lt_status create_in(lt_zone *zone, const char *path, size_t length, bool temporary, lt_file **file,
                           lt_error *error) {
    lt_file *created = new_file(zone, path);
    if (!created || !(created->staging = LT_NEW(zone, char, (int64_t)length + 2 + STAGING_NAME_BYTES)))
        return lt_out_of_memory(error);
    memcpy(created->staging, path, length);
    if (length == 0)
        created->staging[length++] = '.';
    if (*lt_path_name(created->staging))
        created->staging[length++] = '/';
    created->folder_size = length;
    if (!lt_native_create(created, temporary))
        return lt_system_failure(error, path, "create a file");
    *file = created;
    return LT_OK;
}

lt_status lt_file_create(lt_zone *zone, const char *path, lt_file **file, lt_error *error) {
    *file = NULL;
    lt_entry existing = lt_native_entry(path);
    if (existing == LT_ENTRY_FAILED)
        return lt_system_failure(error, path, "create");
    if (existing != LT_ENTRY_NONE && existing != LT_ENTRY_FILE)
        return lt_fail(error, LT_ERROR_SYSTEM, "%s: cannot create: something that is not a file has that name", path);
    return create_in(zone, path, (size_t)(lt_path_name(path) - path), false, file, error);
}

lt_status lt_file_temporary(lt_zone *zone, const char *directory, lt_file **file, lt_error *error) {
    *file = NULL;
    if (!*directory)
        return lt_fail(error, LT_ERROR_USAGE, "the directory for temporary files has an empty name");
    return create_in(zone, directory, strlen(directory), true, file, error);
}

lt_status lt_file_reserve(lt_file *file, int64_t bytes, lt_error *error) {
    return lt_native_reserve(file, bytes) ? LT_OK : lt_system_failure(error, file->path, "write");
}

lt_status lt_file_sync(const lt_file *file, lt_error *error) {
    return lt_native_sync(file) ? LT_OK : lt_system_failure(error, file->path, "write");
}

lt_status lt_file_stage(lt_file *file, lt_error *error) {
    return file->staged || lt_native_stage(file) ? LT_OK : lt_system_failure(error, file->path, "create");
}

lt_status lt_file_commit(lt_file *file, lt_error *error) {
    LT_TRY(lt_file_stage(file, error));
    if (!lt_native_rename(file))
        return lt_system_failure(error, file->path, "create");
    file->staged = false;
    return LT_OK;
}

/* ---- Open files ---- */

void lt_file_close(lt_file *file) {
    if (!file || file->handle == LT_CLOSED)
        return;
    lt_native_close(file);
    file->handle = LT_CLOSED;
    if (file->staged)
        lt_native_unstage(file);
}

const char *lt_file_path(const lt_file *file) {
    return file->path;
}

int64_t lt_file_size(const lt_file *file) {
    return file->size;
}

lt_status lt_file_read(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error) {
    for (int64_t done = 0, moved; done < bytes; done += moved) {
        moved = lt_native_read(file, offset + done, (char *)data + done, lt_min(bytes - done, LARGEST_TRANSFER));
        if (moved == 0)
            return lt_fail(error, LT_ERROR_DATA, "%s: the file is cut short: it ends before byte %" PRId64, file->path,
                           offset + bytes);
        if (moved < 0)
            return lt_system_failure(error, file->path, "read");
    }
    return LT_OK;
}

lt_status lt_file_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes, lt_error *error) {
    for (int64_t done = 0, moved; done < bytes; done += moved) {
        moved = lt_native_write(file, offset + done, (const char *)data + done, lt_min(bytes - done, LARGEST_TRANSFER));
        if (moved < 0)
            return lt_system_failure(error, file->path, "write");
    }
    return LT_OK;
}
