#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/integers.h"

#define STAGING_NAME_BYTES 48
#define STAGING_ATTEMPTS 1000
#define LARGEST_TRANSFER (1024 * LT_MIB)

struct lt_file {
    int descriptor;
    int64_t size;
    const char *path;
    char *staging;      /* of a new file: its folder, then room for a hidden name beside the final one */
    size_t folder_size; /* the length of that folder, with its slash */
    bool staged;        /* the hidden name exists */
};

lt_status lt_system_failure(lt_error *error, const char *path, const char *action) {
    char buffer[128] = "";
#if defined(__GLIBC__)
    const char *reason = strerror_r(errno, buffer, sizeof buffer);
#else
    const char *reason = strerror_r(errno, buffer, sizeof buffer) == 0 ? buffer : "unknown error";
#endif
    return lt_fail(error, LT_ERROR_SYSTEM, "%.700s: cannot %s: %s", path, action, reason);
}

static lt_file *new_file(lt_zone *zone, const char *path) {
    lt_file *file = LT_NEW(zone, lt_file, 1);
    if (!file || !(file->path = lt_zone_string(zone, path, strlen(path))))
        return NULL;
    file->descriptor = -1;
    return file;
}

static lt_status measure(lt_file *file, lt_error *error) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        return lt_system_failure(error, file->path, "open");
    if (!S_ISREG(status.st_mode))
        return lt_fail(error, LT_ERROR_SYSTEM, "%s: cannot open: it is %s", file->path,
                       S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device, which cannot be read in parts");
    file->size = status.st_size;
    return LT_OK;
}

lt_status lt_file_open(lt_zone *zone, const char *path, lt_file **file, lt_error *error) {
    *file = NULL;
    lt_file *opened = new_file(zone, path);
    if (!opened)
        return lt_out_of_memory(error);
    /* Without O_NONBLOCK, opening a pipe waits for a writer. It means nothing for a regular file. */
    opened->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened->descriptor < 0)
        return lt_system_failure(error, path, "open");
    lt_status status = measure(opened, error);
    if (status == LT_OK)
        *file = opened;
    else
        lt_file_close(opened);
    return status;
}

/* ---- New files ---- */

static void descriptor_path(const lt_file *file, char path[static 32]) {
    snprintf(path, 32, "/proc/self/fd/%d", file->descriptor);
}

/* Gives the file a hidden name that nothing else has: links it if it is open, else creates it. */
static bool stage(lt_file *file, mode_t mode) {
    char source[32];
    descriptor_path(file, source);
    for (int attempt = 0; attempt < STAGING_ATTEMPTS && !file->staged; attempt++) {
        snprintf(file->staging + file->folder_size, STAGING_NAME_BYTES, ".lowtide-%ld-%d-%" PRIxPTR, (long)getpid(),
                 attempt, (uintptr_t)file);
        if (file->descriptor >= 0) {
            file->staged = linkat(AT_FDCWD, source, AT_FDCWD, file->staging, AT_SYMLINK_FOLLOW) == 0;
        } else {
            file->descriptor = open(file->staging, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
            file->staged = file->descriptor >= 0;
        }
        if (!file->staged && errno != EEXIST)
            break;
    }
    return file->staged;
}

/* A file without a name vanishes even when the process is killed. Naming it later needs /proc. */
static bool open_unnamed(lt_file *file, mode_t mode) {
#if defined(O_TMPFILE)
    if (access("/proc/self/fd", F_OK) == 0)
        file->descriptor = open(file->staging, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
#else
    (void)mode;
#endif
    return file->descriptor >= 0;
}

static lt_status create_in(lt_zone *zone, lt_file *file, const char *folder, size_t length, mode_t mode,
                           lt_error *error) {
    file->staging = LT_NEW(zone, char, (int64_t)length + 1 + STAGING_NAME_BYTES);
    if (!file->staging)
        return lt_out_of_memory(error);
    memcpy(file->staging, folder, length);
    file->staging[length] = '/';
    file->folder_size = length + 1;
    if (open_unnamed(file, mode) || stage(file, mode))
        return LT_OK;
    return lt_system_failure(error, file->path, "create a file");
}

static void unstage(lt_file *file) {
    if (file->staged)
        unlink(file->staging);
    file->staged = false;
}

lt_status lt_file_create(lt_zone *zone, const char *path, lt_file **file, lt_error *error) {
    *file = NULL;
    struct stat existing;
    if (stat(path, &existing) != 0) {
        if (errno != ENOENT)
            return lt_system_failure(error, path, "create");
    } else if (!S_ISREG(existing.st_mode)) {
        return lt_fail(error, LT_ERROR_SYSTEM, "%s: cannot create: something that is not a file has that name", path);
    }
    lt_file *created = new_file(zone, path);
    if (!created)
        return lt_out_of_memory(error);
    const char *slash = strrchr(path, '/');
    LT_TRY(create_in(zone, created, slash ? path : ".", slash ? (size_t)(slash - path) : 1, 0666, error));
    *file = created;
    return LT_OK;
}

lt_status lt_file_reserve(lt_file *file, int64_t bytes, lt_error *error) {
#if defined(__linux__)
    if (fallocate(file->descriptor, 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EFBIG || errno == EDQUOT))
        return lt_system_failure(error, file->path, "write");
#endif
    return LT_OK;
}

lt_status lt_file_sync(const lt_file *file, lt_error *error) {
    return fsync(file->descriptor) == 0 || errno == EINVAL ? LT_OK : lt_system_failure(error, file->path, "write");
}

lt_status lt_file_stage(lt_file *file, lt_error *error) {
    return file->staged || stage(file, 0) ? LT_OK : lt_system_failure(error, file->path, "create");
}

lt_status lt_file_commit(lt_file *file, lt_error *error) {
    LT_TRY(lt_file_stage(file, error));
    if (rename(file->staging, file->path) != 0)
        return lt_system_failure(error, file->path, "create");
    file->staged = false;
    return LT_OK;
}

lt_status lt_file_temporary(lt_zone *zone, const char *directory, lt_file **file, lt_error *error) {
    *file = NULL;
    if (!*directory)
        return lt_fail(error, LT_ERROR_USAGE, "the directory for temporary files has an empty name");
    lt_file *created = new_file(zone, directory);
    if (!created)
        return lt_out_of_memory(error);
    LT_TRY(create_in(zone, created, directory, strlen(directory), 0600, error));
    unstage(created);
    *file = created;
    return LT_OK;
}

/* ---- Open files ---- */

void lt_file_close(lt_file *file) {
    if (!file || file->descriptor < 0)
        return;
    close(file->descriptor);
    file->descriptor = -1;
    unstage(file);
}

const char *lt_file_path(const lt_file *file) {
    return file->path;
}

bool lt_file_is_at(const lt_file *file, const char *path) {
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(file->descriptor, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

int64_t lt_file_size(const lt_file *file) {
    return file->size;
}

lt_status lt_file_read(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error) {
    for (int64_t done = 0; done < bytes;) {
        size_t part = (size_t)lt_min(bytes - done, LARGEST_TRANSFER);
        ssize_t moved = pread(file->descriptor, (char *)data + done, part, offset + done);
        if (moved == 0)
            return lt_fail(error, LT_ERROR_DATA, "%s: the file is cut short: it ends before byte %" PRId64, file->path,
                           offset + bytes);
        if (moved < 0 && errno != EINTR)
            return lt_system_failure(error, file->path, "read");
        done += lt_max(moved, 0);
    }
    return LT_OK;
}

lt_status lt_file_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes, lt_error *error) {
    for (int64_t done = 0; done < bytes;) {
        size_t part = (size_t)lt_min(bytes - done, LARGEST_TRANSFER);
        ssize_t moved = pwrite(file->descriptor, (const char *)data + done, part, offset + done);
        if (moved < 0 && errno != EINTR)
            return lt_system_failure(error, file->path, "write");
        done += lt_max(moved, 0);
    }
    return LT_OK;
}
