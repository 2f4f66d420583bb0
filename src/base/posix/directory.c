#define _XOPEN_SOURCE 700
#include "base/directory.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/native_file.h"

static bool make_directory(const char *folder) {
    if (access(folder, F_OK) == 0)
        return true;
    return (mkdir(folder, 0777) == 0 || errno == EEXIST) && lt_native_sync_folder(lt_folder_of(folder).text);
}

lt_status lt_make_parents(const char *path, lt_error *error) {
    char folder[LT_MAX_PATH];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = strchr(folder + (*folder == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!make_directory(folder))
            return lt_system_failure(error, folder, "make the directory");
        *slash = '/';
    }
    return LT_OK;
}
