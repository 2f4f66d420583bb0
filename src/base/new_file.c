#include "base/new_file.h"

#include <stdio.h>
#include <string.h>

#include "base/native_file.h"

#define EARLIER_SUFFIX "-earlier"

/* ---- Creating ---- */

static lt_status open_in(lt_zone *zone, const char *folder, lt_file *file, lt_error *error) {
    file->folder_size = strlen(folder);
    if (!(file->staging = LT_NEW(zone, char, (int64_t)file->folder_size + LT_STAGING_NAME_BYTES)))
        return lt_out_of_memory(error);
    memcpy(file->staging, folder, file->folder_size);
    file->size_limit = lt_native_size_limit();
    if (lt_native_look_up(file->staging, &file->folder) != LT_ENTRY_DIRECTORY || !lt_native_create(file) ||
        lt_native_examine(file, &file->info) == LT_ENTRY_FAILED)
        return lt_system_failure(error, file->path, "create a file");
    return LT_OK;
}

static lt_status create_in(lt_zone *zone, const char *folder, lt_file *created, lt_file **file, lt_error *error) {
    lt_status status = open_in(zone, folder, created, error);
    if (status == LT_OK)
        *file = created;
    else
        lt_file_close(created);
    return status;
}

/* Sets `exists` if there is a file to replace. */
static lt_status check_replaceable(const char *path, bool *exists, lt_error *error) {
    lt_entry entry = lt_native_look_up(path, &(lt_file_stat){0});
    *exists = entry == LT_ENTRY_FILE;
    if (entry == LT_ENTRY_FAILED)
        return lt_system_failure(error, path, "create");
    if (entry != LT_ENTRY_NONE && entry != LT_ENTRY_FILE)
        return lt_fail(error, LT_ERROR_SYSTEM, "%s: cannot create: something that is not a file has that name", path);
    return LT_OK;
}

lt_status lt_file_create(lt_zone *zone, const char *path, lt_file **file, lt_error *error) {
    *file = NULL;
    lt_path target;
    LT_TRY(check_replaceable(path, &(bool){0}, error));
    if (!lt_follow_links(path, &target))
        return lt_system_failure(error, path, "create");
    lt_file *created = lt_file_new(zone, path, LT_FILE_NEW);
    if (created)
        created->target =
            strcmp(path, target.text) == 0 ? created->path : lt_zone_string(zone, target.text, strlen(target.text));
    if (!created || !created->target)
        return lt_out_of_memory(error);
    return create_in(zone, lt_folder_of(created->target).text, created, file, error);
}

lt_status lt_file_temporary(lt_zone *zone, const char *directory, lt_file **file, lt_error *error) {
    *file = NULL;
    if (!*directory)
        return lt_fail(error, LT_ERROR_USAGE, "the directory for temporary files has an empty name");
    lt_file *created = lt_file_new(zone, directory, LT_FILE_TEMPORARY);
    return created ? create_in(zone, lt_as_folder(directory).text, created, file, error) : lt_out_of_memory(error);
}

lt_status lt_file_reserve(lt_file *file, int64_t bytes, lt_error *error) {
    LT_TRY(lt_check_size_limit(file->path, bytes, error));
    return lt_native_reserve(file, bytes) ? LT_OK : lt_system_failure(error, file->path, "write");
}

bool lt_files_collide(const lt_file *a, const lt_file *b) {
    return lt_same_file(&a->folder, &b->folder) && lt_paths_equal(lt_path_name(a->target), lt_path_name(b->target));
}

/* ---- Locking out other commits ---- */

static bool is_first_in_its_folder(lt_file *const *files, int index) {
    for (int i = 0; i < index; i++)
        if (lt_same_file(&files[i]->folder, &files[index]->folder))
            return false;
    return true;
}

static void unlock_folders(lt_file *const *files, int count) {
    for (int i = 0; i < count; i++)
        lt_unlock_path(&files[i]->folder_lock);
}

/* Releases every folder before it waits for a busy one, so that two commits cannot deadlock. */
static lt_status lock_folders(lt_file *const *files, int count, lt_error *error) {
    for (int i = 0; i < count;) {
        lt_lock_outcome outcome =
            is_first_in_its_folder(files, i)
                ? lt_native_try_lock(lt_folder_of(files[i]->target).text, LT_FOLDER_KEY, &files[i]->folder_lock)
                : LT_LOCK_ACQUIRED;
        if (outcome == LT_LOCK_FAILED)
            return lt_system_failure(error, files[i]->path, "lock its folder");
        if (outcome == LT_LOCK_BUSY) {
            unlock_folders(files, i);
            lt_back_off();
        }
        i = outcome == LT_LOCK_BUSY ? 0 : i + 1;
    }
    return LT_OK;
}

/* ---- Renaming ---- */

static lt_path earlier_name(const lt_file *file) {
    lt_path name;
    snprintf(name.text, sizeof name.text, "%s" EARLIER_SUFFIX, file->staging);
    return name;
}

static lt_status displace_earlier(lt_file *file, lt_error *error) {
    bool exists;
    LT_TRY(check_replaceable(file->target, &exists, error));
    if (exists && !lt_native_rename(file->target, earlier_name(file).text))
        return lt_system_failure(error, file->path, "create");
    file->displaced = exists;
    return LT_OK;
}

static lt_status put_in_place(lt_file *file, lt_error *error) {
    if (!lt_native_rename(file->staging, file->target))
        return lt_system_failure(error, file->path, "create");
    file->staged = false;
    return LT_OK;
}

/* Fails if a file that has just been put in place has this name too. Some file systems take two spellings for one
 * name, which shows only once a file has it. */
static lt_status check_name_is_free(lt_file *const *files, int index, lt_error *error) {
    lt_file_stat found;
    if (lt_native_look_up(files[index]->target, &found) != LT_ENTRY_FILE)
        return LT_OK;
    for (int i = 0; i < index; i++)
        if (lt_same_file(&found, &files[i]->info))
            return lt_fail(error, LT_ERROR_USAGE, "%.400s: that would replace %.400s; write it somewhere else",
                           files[index]->path, files[i]->path);
    return LT_OK;
}

/* No system renames several files atomically. So all the earlier files are moved aside before the first new one takes
 * its name. A process that dies in between leaves files missing, which a reader notices, and never a mixture of old
 * and new, which it would not. */
static lt_status exchange(lt_file *const *files, int count, lt_error *error) {
    for (int i = 0; i < count; i++)
        LT_TRY(displace_earlier(files[i], error));
    for (int i = 0; i < count; i++) {
        LT_TRY(check_name_is_free(files, i, error));
        LT_TRY(put_in_place(files[i], error));
    }
    return LT_OK;
}

static void undo_exchange(lt_file *const *files, int count, lt_error *error) {
    for (int i = 0; i < count; i++)
        if (!files[i]->staged)
            lt_native_remove(files[i]->target);
    for (int i = 0; i < count; i++) {
        lt_path earlier = earlier_name(files[i]);
        if (files[i]->displaced && !lt_native_rename(earlier.text, files[i]->target) && error) {
            size_t length = strlen(error->message);
            snprintf(error->message + length, sizeof error->message - length, "; the earlier %.200s is now %.300s",
                     files[i]->path, earlier.text);
        }
        files[i]->displaced = false;
    }
}

static lt_status rename_all(lt_file *const *files, int count, lt_error *error) {
    if (count == 1)
        return put_in_place(files[0], error);
    lt_status status = lock_folders(files, count, error);
    if (status == LT_OK)
        status = exchange(files, count, error);
    if (status != LT_OK)
        undo_exchange(files, count, error);
    unlock_folders(files, count);
    for (int i = 0; i < count; i++)
        if (files[i]->displaced)
            lt_native_remove(earlier_name(files[i]).text);
    return status;
}

/* ---- Committing ---- */

static lt_status make_durable(const lt_file *file, lt_error *error) {
    /* The earlier file's permissions may have changed since this one was created. */
    return lt_native_inherit(file) && lt_native_sync(file) ? LT_OK : lt_system_failure(error, file->path, "write");
}

/* The last step that can fail for lack of space. */
static lt_status give_hidden_name(lt_file *file, lt_error *error) {
    return file->staged || lt_native_stage(file) ? LT_OK : lt_system_failure(error, file->path, "create");
}

lt_status lt_files_commit(lt_file *const *files, int count, lt_error *error) {
    for (int i = 0; i < count; i++)
        lt_native_start_sync(files[i]);
    /* Renaming would otherwise have to drop the earlier files' cached pages. Doing it here overlaps with the sync. */
    for (int i = 0; i < count; i++)
        lt_native_uncache(files[i]->target);
    for (int i = 0; i < count; i++)
        LT_TRY(make_durable(files[i], error));
    for (int i = 0; i < count; i++)
        LT_TRY(give_hidden_name(files[i], error));
    LT_TRY(rename_all(files, count, error));
    for (int i = 0; i < count; i++)
        if (is_first_in_its_folder(files, i) && !lt_native_sync_folder(lt_folder_of(files[i]->target).text))
            return lt_system_failure(error, files[i]->path, "sync its folder, so a loss of power may undo the writing");
    return LT_OK;
}

lt_status lt_file_commit(lt_file *file, lt_error *error) {
    return lt_files_commit(&file, 1, error);
}
