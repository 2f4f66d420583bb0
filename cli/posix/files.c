#define _XOPEN_SOURCE 700
#include "../files.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool file_is_absent(const char *path) {
    return !file_exists(path) && errno == ENOENT;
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
