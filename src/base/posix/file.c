#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/native_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int descriptor_of(const lt_file *file) {
    return (int)file->handle;
}

static lt_entry entry_of(const struct stat *status) {
    return S_ISREG(status->st_mode) ? LT_ENTRY_FILE : S_ISDIR(status->st_mode) ? LT_ENTRY_DIRECTORY : LT_ENTRY_OTHER;
}

lt_entry lt_native_entry(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? entry_of(&status) : errno == ENOENT ? LT_ENTRY_NONE : LT_ENTRY_FAILED;
}

lt_entry lt_native_open(lt_file *file) {
    struct stat status;
    /* Without O_NONBLOCK, opening a pipe waits for a writer. It means nothing for a regular file. */
    file->handle = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->handle == LT_CLOSED || fstat(descriptor_of(file), &status) != 0)
        return LT_ENTRY_FAILED;
    file->size = status.st_size;
    return entry_of(&status);
}

/* ---- New files ---- */

/* Gives the file a hidden name that nothing else has: links it if it is open, else creates it. */
static bool stage(lt_file *file, mode_t mode) {
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", descriptor_of(file));
    for (int attempt = 0; attempt < LT_STAGING_ATTEMPTS && !file->staged; attempt++) {
        lt_name_staging(file, getpid(), attempt);
        if (file->handle != LT_CLOSED) {
            file->staged = linkat(AT_FDCWD, source, AT_FDCWD, file->staging, AT_SYMLINK_FOLLOW) == 0;
        } else {
            file->handle = open(file->staging, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
            file->staged = file->handle != LT_CLOSED;
        }
        if (!file->staged && errno != EEXIST)
            break;
    }
    return file->staged;
}

void lt_native_unstage(lt_file *file) {
    unlink(file->staging);
    file->staged = false;
}

bool lt_native_create(lt_file *file, bool temporary) {
    mode_t mode = temporary ? 0600 : 0666;
    /* A file without a name vanishes even when the process is killed. Naming it later needs /proc, and a hard link,
     * which Android denies to apps. */
#if defined(O_TMPFILE) && !defined(__ANDROID__)
    if (access("/proc/self/fd", F_OK) == 0)
        file->handle = open(file->staging, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
#endif
    if (file->handle == LT_CLOSED && !stage(file, mode))
        return false;
    if (temporary && file->staged)
        lt_native_unstage(file);
    return true;
}

bool lt_native_reserve(const lt_file *file, int64_t bytes) {
#if defined(__linux__)
    return fallocate(descriptor_of(file), 0, 0, bytes) == 0 || (errno != ENOSPC && errno != EFBIG && errno != EDQUOT);
#else
    (void)file, (void)bytes;
    return true;
#endif
}

bool lt_native_sync(const lt_file *file) {
#if defined(F_FULLFSYNC) /* Darwin's fsync stops at the drive's cache */
    if (fcntl(descriptor_of(file), F_FULLFSYNC) == 0)
        return true;
#endif
    return fsync(descriptor_of(file)) == 0 || errno == EINVAL;
}

bool lt_native_stage(lt_file *file) {
    return stage(file, 0);
}

bool lt_native_rename(const lt_file *file) {
    return rename(file->staging, file->path) == 0;
}

/* ---- Open files ---- */

void lt_native_close(const lt_file *file) {
    close(descriptor_of(file));
}

bool lt_file_is_at(const lt_file *file, const char *path) {
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(descriptor_of(file), &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

int64_t lt_native_read(const lt_file *file, int64_t offset, void *data, int64_t bytes) {
    ssize_t moved;
    do
        moved = pread(descriptor_of(file), data, (size_t)bytes, offset);
    while (moved < 0 && errno == EINTR);
    return moved;
}

int64_t lt_native_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes) {
    ssize_t moved = pwrite(descriptor_of(file), data, (size_t)bytes, offset);
    return moved < 0 && errno == EINTR ? 0 : moved;
}
