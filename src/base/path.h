/* The system's rules for the names of files. Paths are UTF-8, and a slash separates their parts everywhere. */
#ifndef LT_BASE_PATH_H
#define LT_BASE_PATH_H

#include <stdbool.h>

#define LT_MAX_PATH 4096
#if defined(_WIN32)
#define LT_SEPARATOR "\\"
#else
#define LT_SEPARATOR "/"
#endif

typedef struct lt_path {
    char text[LT_MAX_PATH];
} lt_path;

/* Returns the last part of a path, like basename. What comes before it is the folder. */
const char *lt_path_name(const char *path);

/* Returns the path's folder with its separator, or "./". */
lt_path lt_folder_of(const char *path);

/* Returns the path with the system's separator at its end. */
lt_path lt_as_folder(const char *path);

/* Follows the last part of a path for as long as it is a symbolic link. The result need not exist. After a failure,
 * lt_system_failure tells why. */
bool lt_follow_links(const char *path, lt_path *target);

/* Finds the absolute path, without any link, of something that exists. After a failure, lt_system_failure tells why. */
bool lt_real_path(const char *path, lt_path *real);

/* Replaces by underscores whatever would keep `name`, with any extension, from naming a plain file in a folder. */
void lt_sanitise_file_name(char *name);

/* Whether the two spellings are the same to the system, which may ignore case. It looks at no file. */
bool lt_paths_equal(const char *a, const char *b);

#endif
