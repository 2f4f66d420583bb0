/* Loads shared libraries at run time. Only the build with CUDA has these functions, since a static program cannot. */
#ifndef LT_BASE_SHARED_LIBRARY_H
#define LT_BASE_SHARED_LIBRARY_H

#include "base/error.h"

/* Opens a library by its path, or by a bare name that the system looks for. It stays open until the process ends.
 * Returns NULL on failure, with the system's reason in `error`. */
void *lt_library_open(const char *path, lt_error *error);

/* Returns a library with this name if the process has loaded one already, or else NULL. */
void *lt_library_if_loaded(const char *name);

/* Returns NULL if the library lacks the symbol. */
void *lt_library_symbol(void *library, const char *name);

#endif
