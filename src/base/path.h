/* The system's rules for the names of files. Paths are UTF-8, and a slash separates their parts everywhere. */
#ifndef LT_BASE_PATH_H
#define LT_BASE_PATH_H

#include <stdbool.h>

#include "base/error.h"

#define LT_MAX_PATH 4096
#if defined(_WIN32)
#define LT_SEPARATOR "\\"
#else
#define LT_SEPARATOR "/"
#endif

typedef struct lt_path {
    char text[LT_MAX_PATH];
} lt_path;

/* The last part of a path. What comes before it is its folder. */
const char *lt_path_name(const char *path);

/* That folder with its separator, or "./". */
lt_path lt_folder_of(const char *path);

/* The path with the system's separator at its end. */
lt_path lt_as_folder(const char *path);

/* Follows the last part of a path for as long as it is a symbolic link. The result need not exist. After a failure,
 * lt_system_failure tells why. */
bool lt_follow_links(const char *path, lt_path *target);

/* The absolute path of something that exists, without any link. After a failure, lt_system_failure tells why. */
bool lt_real_path(const char *path, lt_path *real);

/* Replaces by underscores whatever would keep `name`, with any extension, from naming a plain file in a folder. */
void lt_make_name_harmless(char *name);

/* Whether the system takes these two spellings for one. Looks at no file. */
bool lt_paths_alike(const char *a, const char *b);

/* False only if it is certain that nothing has this name. */
bool lt_path_exists(const char *path);

/* Makes the directories that lead to a file, so that they survive a loss of power. */
lt_status lt_make_parents(const char *path, lt_error *error);

#endif
