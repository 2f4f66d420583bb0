#define _POSIX_C_SOURCE 200809L
#include "base/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

const char *lt_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void lt_make_name_harmless(char *name) {
    for (; *name; name++)
        if (*name == '/' || *name == '\\' || (unsigned char)*name < ' ' || *name == 0x7f)
            *name = '_';
}

bool lt_paths_alike(const char *a, const char *b) {
#if defined(__APPLE__) /* whose volumes mostly ignore case */
    return strcasecmp(a, b) == 0;
#else
    return strcmp(a, b) == 0;
#endif
}

lt_status lt_make_parents(const char *path, lt_error *error) {
    char folder[LT_MAX_PATH];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = strchr(folder + (*folder == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(folder, F_OK) != 0 && mkdir(folder, 0777) != 0 && errno != EEXIST)
            return lt_system_failure(error, folder, "make the directory");
        *slash = '/';
    }
    return LT_OK;
}
