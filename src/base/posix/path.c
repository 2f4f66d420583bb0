#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64
#include "base/path.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/native_file.h"

#define MOST_LINKS 40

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

/* Anyone can plant a link in a folder like /tmp, to have another user write over a file of the planter's choice. */
static bool is_planted(const char *path, const struct stat *link) {
    struct stat folder;
    return link->st_uid != geteuid() && stat(lt_folder_of(path).text, &folder) == 0 &&
           (folder.st_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH) && folder.st_uid != link->st_uid;
}

/* Puts `text` in the place of what follows the first `kept` bytes. */
static bool replace_end(lt_path *path, size_t kept, const char *text, size_t length) {
    if (kept + length >= sizeof path->text) {
        errno = ENAMETOOLONG;
        return false;
    }
    memcpy(path->text + kept, text, length);
    path->text[kept + length] = '\0';
    return true;
}

bool lt_follow_links(const char *path, lt_path *target) {
    if (!replace_end(target, 0, path, strlen(path)))
        return false;
    struct stat status;
    for (int links = 0; lstat(target->text, &status) == 0 && S_ISLNK(status.st_mode); links++) {
        if (links == MOST_LINKS || is_planted(target->text, &status)) {
            errno = links == MOST_LINKS ? ELOOP : EACCES;
            return false;
        }
        char next[LT_MAX_PATH];
        ssize_t length = readlink(target->text, next, sizeof next);
        if (length <= 0)
            return false;
        size_t kept = *next == '/' ? 0 : (size_t)(lt_path_name(target->text) - target->text);
        if (!replace_end(target, kept, next, (size_t)length))
            return false;
    }
    return true;
}

bool lt_real_path(const char *path, lt_path *real) {
    _Static_assert(sizeof real->text >= PATH_MAX, "realpath may write PATH_MAX bytes");
    return realpath(path, real->text) != NULL;
}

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
