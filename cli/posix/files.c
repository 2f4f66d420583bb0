#define _XOPEN_SOURCE 700
#include "../files.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_LINKS 40

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool file_is_absent(const char *path) {
    return !file_exists(path) && errno == ENOENT;
}

/* The real path of the name that `path` leads to, which need not exist. */
static bool find_place(const char *path, char place[PATH_MAX]) {
    char next[PATH_MAX], folder[PATH_MAX], link[PATH_MAX];
    snprintf(next, sizeof next, "%s%s", *path == '/' ? "" : "./", path);
    for (int links = 0; links < MOST_LINKS; links++) {
        const char *name = strrchr(next, '/') + 1;
        snprintf(link, sizeof link, "%.*s", (int)(name - next), next);
        if (!realpath(link, folder) || snprintf(place, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
            return false;
        ssize_t length = readlink(place, link, sizeof link);
        if (length <= 0)
            return true;
        if (snprintf(next, sizeof next, "%s/%.*s", *link == '/' ? "" : folder, (int)length, link) >= PATH_MAX)
            return false;
    }
    return false;
}

bool files_share_place(const char *a, const char *b) {
    char first[PATH_MAX], second[PATH_MAX];
    return find_place(a, first) && find_place(b, second) && strcmp(first, second) == 0;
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
