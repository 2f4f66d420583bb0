#define _XOPEN_SOURCE 700
#include "../files.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool file_is_absent(const char *path) {
    return !file_exists(path) && errno == ENOENT;
}

bool file_is_directory(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool identify_file(const char *path, file_identity *identity) {
    struct stat info;
    if (stat(path, &info) != 0 || info.st_ino == 0)
        return false;
    *identity = (file_identity){(uint64_t)info.st_dev, (uint64_t)info.st_ino};
    return true;
}

bool visit_directory(const char *path, bool (*visit)(void *user, const char *name), void *user) {
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    const struct dirent *found;
    do {
        errno = 0;
        found = readdir(directory);
    } while (found && visit(user, found->d_name));
    int cause = errno;
    closedir(directory);
    errno = cause;
    return !found && !cause;
}

void remove_empty_directory(const char *path) {
    rmdir(path);
}

/* tmpfile ignores TMPDIR. As for other programs, one that names no folder to write in counts as not set. */
FILE *file_temporary(void) {
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lowtide-XXXXXX", folder && access(folder, W_OK | X_OK) == 0 ? folder : "/tmp");
    int descriptor = mkstemp(path);
    if (descriptor < 0)
        return NULL;
    unlink(path);
    FILE *stream = fdopen(descriptor, "w+b");
    if (!stream)
        close(descriptor);
    return stream;
}
