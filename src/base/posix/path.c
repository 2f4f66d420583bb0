#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64
#include "base/path.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_LINKS 40

const char *lt_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void lt_sanitise_file_name(char *name) {
    for (; *name; name++)
        if (*name == '/' || *name == '\\' || (unsigned char)*name < ' ' || *name == 0x7f)
            *name = '_';
}

bool lt_paths_equal(const char *a, const char *b) {
#if defined(__APPLE__) /* most Apple volumes ignore case */
    return strcasecmp(a, b) == 0;
#else
    return strcmp(a, b) == 0;
#endif
}

/* Anyone can plant a link in a folder like /tmp, to make another user overwrite a file of the planter's choice. This
 * is the rule of Linux's fs.protected_symlinks. */
static bool is_planted(const char *path, const struct stat *link) {
    struct stat folder;
    return link->st_uid != geteuid() && stat(lt_folder_of(path).text, &folder) == 0 &&
           (folder.st_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH) && folder.st_uid != link->st_uid;
}

/* Replaces all but the first `kept` bytes of the path with `text`. */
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
