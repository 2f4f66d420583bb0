/* The process's environment variables. */
#ifndef LT_BASE_ENVIRONMENT_H
#define LT_BASE_ENVIRONMENT_H

#include "base/path.h"

/* Returns a variable's present value in UTF-8, which may lie in `room`, or NULL if it is not set. */
const char *lt_environment(const char *name, lt_path *room);

#endif
