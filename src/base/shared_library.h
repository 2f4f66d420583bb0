/* Loads shared libraries at run time. Only the build with CUDA has these functions, since a static program cannot. */
#ifndef LT_BASE_SHARED_LIBRARY_H
#define LT_BASE_SHARED_LIBRARY_H

#include "base/error.h"
#include "base/path.h"

/* Opens a library by its path, or by a bare name that the system looks for. It stays open until the process ends.
 * Returns NULL on failure, with the system's reason in `error`. */
void *lt_library_open(const char *path, lt_error *error);

/* Returns a library with this name if the process has loaded one already, or else NULL. */
void *lt_library_if_loaded(const char *name);

/* Opens the last file, in the order of their names, that matches a pattern with stars below `folder` and can be opened.
 * Returns NULL if there is none. */
void *lt_library_open_matching(const char *folder, const char *pattern);

/* Finds the folder, with its separator, of the library or the program that holds this code or data. */
bool lt_library_folder(const void *address, lt_path *folder);

/* Returns NULL if the library lacks the symbol. */
void *lt_library_symbol(void *library, const char *name);

#endif
