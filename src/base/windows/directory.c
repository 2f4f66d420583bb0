#include "base/directory.h"

#include <stdio.h>
#include <string.h>

#include "base/windows/wide.h"

static bool make_directory(const char *folder) {
    lt_wide_path wide;
    return lt_widen_path(folder, &wide) &&
           (GetFileAttributesW(wide.text) != INVALID_FILE_ATTRIBUTES || CreateDirectoryW(wide.text, NULL) ||
            GetLastError() == ERROR_ALREADY_EXISTS);
}

/* Only the last directory has to succeed: a path may begin with parts that are not directories, such as a server. */
lt_status lt_make_parents(const char *path, lt_error *error) {
    char folder[LT_MAX_PATH];
    snprintf(folder, sizeof folder, "%.*s", (int)(lt_path_name(path) - path), path);
    if (!*folder || make_directory(folder))
        return LT_OK;
    for (char *end = folder; (end = strpbrk(end + 1, LT_WINDOWS_SEPARATORS));) {
        char separator = *end;
        *end = '\0';
        make_directory(folder);
        *end = separator;
    }
    return make_directory(folder) ? LT_OK : lt_system_failure(error, folder, "make the directory");
}
