/* Creates directories. */
#ifndef LT_BASE_DIRECTORY_H
#define LT_BASE_DIRECTORY_H

#include "base/error.h"

/* Makes the directories that lead to a file, as `mkdir -p` does, so that they survive a loss of power. */
lt_status lt_make_parents(const char *path, lt_error *error);

#endif
