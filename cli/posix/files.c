#define _XOPEN_SOURCE 700
#include "../files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool file_is_absent(const char *path) {
    return !file_exists(path) && errno == ENOENT;
}

bool files_share_place(const char *a, const char *b) {
    const char *paths[] = {a, b}, *names[2];
    char *folders[2];
    for (int i = 0; i < 2; i++) {
        const char *slash = strrchr(paths[i], '/');
        names[i] = slash ? slash + 1 : paths[i];
        char *folder = slash ? strndup(paths[i], (size_t)(names[i] - paths[i])) : strdup(".");
        folders[i] = folder ? realpath(folder, NULL) : NULL;
        free(folder);
    }
    bool same = folders[0] && folders[1] && strcmp(folders[0], folders[1]) == 0 && strcmp(names[0], names[1]) == 0;
    free(folders[0]);
    free(folders[1]);
    return same;
}

FILE *file_temporary(void) {
    return tmpfile();
}
