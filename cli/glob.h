/* The shell's patterns, which Windows has no fnmatch for. */
#ifndef CLI_GLOB_H
#define CLI_GLOB_H

#include <stdbool.h>

/* Knows `*`, `?`, sets such as `[a-c]` and `[!0]`, and a backslash before a byte that stands for itself. */
bool glob_matches(const char *pattern, const char *text);

#endif
