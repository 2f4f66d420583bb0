/* Windows' own header, and paths as its calls take them. */
#ifndef LT_BASE_WINDOWS_WIDE_H
#define LT_BASE_WINDOWS_WIDE_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/path.h"

#define LT_WINDOWS_SEPARATORS "/\\"

/* A UTF-16 path, with room for the working directory before a relative one. */
typedef struct lt_wide_path {
    wchar_t text[2 * LT_MAX_PATH];
} lt_wide_path;

/* Makes a UTF-8 path absolute, in the form that is not held to 260 characters. After a failure, lt_system_failure tells
 * why. */
bool lt_widen_path(const char *path, lt_wide_path *wide);

/* Both return INVALID_HANDLE_VALUE after a failure. The first is CreateFileW for a UTF-8 path. */
HANDLE lt_windows_open_path(const char *path, DWORD access, DWORD creation, DWORD flags);
HANDLE lt_windows_open_existing(const char *path, DWORD access);

/* Finds the path, with every link resolved, of a file that was opened under the name `opened`. */
bool lt_windows_find_path(HANDLE handle, const char *opened, lt_path *path);

#endif
