#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/native_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#if defined(__linux__)
#include <sys/xattr.h>
#endif

#if defined(__APPLE__)
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#define FILE_CLOCK CLOCK_REALTIME
#else
#define FILE_CLOCK CLOCK_REALTIME_COARSE
#endif

/* Without O_NONBLOCK, opening a pipe waits for a writer. It means nothing for a regular file. */
#define TO_READ (O_RDONLY | O_CLOEXEC | O_NONBLOCK)
#if defined(O_PATH) /* needs no permission to list the folder */
#define TO_PASS_THROUGH (O_PATH | O_DIRECTORY | O_CLOEXEC)
#else
#define TO_PASS_THROUGH (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#endif

static void close_keeping_errno(int descriptor) {
    int cause = errno;
    close(descriptor);
    errno = cause;
}

static int descriptor_of(const lt_file *file) {
    return (int)file->handle;
}

/* ---- Metadata ---- */

/* This wraps around for a time that is centuries away, which is harmless since times are only compared. */
static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static lt_entry describe(const struct stat *status, lt_file_stat *info) {
    *info = (lt_file_stat){.device = (uint64_t)status->st_dev,
                           .inode = status->st_ino,
                           .size = status->st_size,
                           .written_time = nanoseconds(status->st_mtim),
                           .changed_time = nanoseconds(status->st_ctim),
                           .links = (uint32_t)status->st_nlink,
                           .mode = status->st_mode,
                           .owner = status->st_uid,
                           .group = status->st_gid};
    return S_ISREG(status->st_mode) ? LT_ENTRY_FILE : S_ISDIR(status->st_mode) ? LT_ENTRY_DIRECTORY : LT_ENTRY_OTHER;
}

lt_entry lt_native_look_up(const char *path, lt_file_stat *info) {
    struct stat status;
    return stat(path, &status) == 0 ? describe(&status, info) : errno == ENOENT ? LT_ENTRY_NONE : LT_ENTRY_FAILED;
}

lt_entry lt_native_examine(const lt_file *file, lt_file_stat *info) {
    struct stat status;
    return fstat(descriptor_of(file), &status) == 0 ? describe(&status, info) : LT_ENTRY_FAILED;
}

int64_t lt_native_file_time(void) {
    struct timespec now;
    clock_gettime(FILE_CLOCK, &now);
    return nanoseconds(now);
}

int64_t lt_native_size_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < INT64_MAX ? (int64_t)limit.rlim_cur : INT64_MAX;
}

/* ---- Permissions ---- */

/* On a file with an access control list, the mode's bits for the group are only a mask over the list. Without the list
 * they would grant the group what was meant for a single user. */
static bool inherit_access_list(const lt_file *file) {
#if defined(__linux__)
    static const char name[] = "system.posix_acl_access";
    char list[4096];
    ssize_t bytes = getxattr(file->target, name, list, sizeof list);
    if (bytes >= 0)
        return fsetxattr(descriptor_of(file), name, list, (size_t)bytes, 0) == 0;
    if (errno != ENODATA)
        return errno == ENOTSUP;
    fremovexattr(descriptor_of(file), name); /* the file may have inherited a list from its folder */
#else
    (void)file;
#endif
    return true;
}

bool lt_native_inherit(const lt_file *file) {
    struct stat earlier;
    if (stat(file->target, &earlier) != 0 || !S_ISREG(earlier.st_mode))
        return true;
    int descriptor = descriptor_of(file);
    mode_t mode = earlier.st_mode & 0777;
    /* Only root may keep another's ownership. A group that cannot be kept gets no more than everyone had. */
    bool same_group =
        fchown(descriptor, earlier.st_uid, earlier.st_gid) == 0 || fchown(descriptor, (uid_t)-1, earlier.st_gid) == 0;
    if (!same_group || !inherit_access_list(file))
        mode &= ~(mode_t)070 | (mode & 07) << 3;
    return fchmod(descriptor, mode) == 0 || errno == EPERM || errno == ENOTSUP || errno == ENOSYS; /* as on FAT */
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

bool lt_native_create(lt_file *file) {
    bool temporary = file->role == LT_FILE_TEMPORARY;
    mode_t mode = temporary || lt_native_look_up(file->target, &(lt_file_stat){0}) != LT_ENTRY_NONE ? 0600 : 0666;
    /* A file without a name vanishes even when the process is killed. Naming it later needs /proc, and a hard link,
     * which Android denies to apps. */
#if defined(O_TMPFILE) && !defined(__ANDROID__)
    if (access("/proc/self/fd", F_OK) == 0)
        file->handle = open(file->staging, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
#endif
    if (file->handle == LT_CLOSED && !stage(file, mode))
        return false;
    if (!temporary)
        return lt_native_inherit(file);
    if (file->staged)
        lt_native_remove(file->staging);
    file->staged = false;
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

bool lt_native_stage(lt_file *file) {
    return stage(file, 0);
}

bool lt_native_rename(const char *from, const char *to) {
    return rename(from, to) == 0;
}

void lt_native_remove(const char *path) {
    unlink(path);
}

/* ---- Syncing ---- */

void lt_native_start_sync(const lt_file *file) {
#if defined(__linux__) && !defined(__ANDROID__)
    sync_file_range(descriptor_of(file), 0, 0, SYNC_FILE_RANGE_WRITE);
#else
    (void)file;
#endif
}

void lt_native_uncache(const char *path) {
#if defined(__linux__)
    int descriptor = open(path, TO_READ);
    if (descriptor < 0)
        return;
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(descriptor);
#else
    (void)path;
#endif
}

static bool sync_descriptor(int descriptor) {
#if defined(F_FULLFSYNC) /* Darwin's fsync stops at the drive's cache */
    if (fcntl(descriptor, F_FULLFSYNC) == 0)
        return true;
#endif
    int result;
    do
        result = fsync(descriptor);
    while (result != 0 && errno == EINTR);
    return result == 0 || errno == EINVAL || errno == ENOTSUP; /* the file system has nothing to sync */
}

bool lt_native_sync(const lt_file *file) {
    if (!sync_descriptor(descriptor_of(file)))
        return false;
    /* A network file system reports write errors when any descriptor is closed. A copy is closed, since the original is
     * still needed to name the file. */
    int copy = fcntl(descriptor_of(file), F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && (close(copy) == 0 || errno == EINTR);
}

bool lt_native_sync_folder(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return errno == EACCES; /* a folder that may be written but not read cannot be synced by anyone */
    bool synced = sync_descriptor(descriptor);
    close_keeping_errno(descriptor);
    return synced;
}

/* ---- Open files ---- */

bool lt_native_open(lt_file *file) {
    file->handle = open(file->path, TO_READ);
    return file->handle != LT_CLOSED;
}

bool lt_native_open_real(lt_file *file, const char *real, size_t trusted) {
    char part[LT_MAX_PATH];
    snprintf(part, sizeof part, "%.*s", (int)trusted, real);
    int descriptor = open(part, TO_PASS_THROUGH);
    for (const char *rest = real + trusted; descriptor >= 0 && *rest; rest += *rest == '/') {
        int folder = descriptor, length = (int)strcspn(rest, "/");
        snprintf(part, sizeof part, "%.*s", length, rest);
        rest += length;
        descriptor = openat(folder, part, (*rest ? TO_PASS_THROUGH : TO_READ) | O_NOFOLLOW);
        close_keeping_errno(folder);
    }
    file->handle = descriptor;
    return descriptor >= 0;
}

void lt_native_close(const lt_file *file) {
    close(descriptor_of(file));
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
