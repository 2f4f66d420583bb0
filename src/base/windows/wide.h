/* Windows' own header, and paths as its calls take them. */
#ifndef LT_BASE_WINDOWS_WIDE_H
#define LT_BASE_WINDOWS_WIDE_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/path.h"

/* With room for the working directory before a relative path. */
typedef struct lt_wide_path {
    wchar_t text[2 * LT_MAX_PATH];
} lt_wide_path;

/* Makes a UTF-8 path absolute, in the form that is not held to 260 characters. After a failure, lt_system_failure tells
 * why. */
bool lt_widen_path(const char *path, lt_wide_path *wide);

#endif
