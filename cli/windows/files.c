#include "../files.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <wchar.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define PATH_UNITS 4096
#define LONG_PREFIX L"\\\\?\\"
#define PREFIX_UNITS 4

/* Returns the absolute path in UTF-16, within `buffer`. On a drive, LONG_PREFIX lifts the limit of 260 characters. */
static const wchar_t *widen(const char *path, wchar_t buffer[PATH_UNITS]) {
    wchar_t given[PATH_UNITS], *full = buffer + PREFIX_UNITS;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, PATH_UNITS))
        return NULL;
    DWORD length = GetFullPathNameW(given, PATH_UNITS - PREFIX_UNITS, full, NULL);
    if (length == 0 || length >= PATH_UNITS - PREFIX_UNITS)
        return NULL;
    wmemcpy(buffer, LONG_PREFIX, PREFIX_UNITS);
    return full[1] == L':' ? buffer : full;
}

/* Returns ERROR_SUCCESS if something has this name, and otherwise the reason. */
static DWORD look_for(const char *path) {
    wchar_t buffer[PATH_UNITS];
    const wchar_t *wide = widen(path, buffer);
    if (!wide)
        return ERROR_INVALID_NAME;
    return GetFileAttributesW(wide) == INVALID_FILE_ATTRIBUTES ? GetLastError() : ERROR_SUCCESS;
}

bool file_exists(const char *path) {
    return look_for(path) == ERROR_SUCCESS;
}

bool file_is_absent(const char *path) {
    DWORD answer = look_for(path);
    return answer == ERROR_FILE_NOT_FOUND || answer == ERROR_PATH_NOT_FOUND;
}

/* tmpfile uses the root of the drive, where only an administrator may write. */
FILE *file_temporary(void) {
    wchar_t folder[MAX_PATH + 1], path[MAX_PATH];
    errno = EACCES;
    if (!GetTempPathW(MAX_PATH + 1, folder) || !GetTempFileNameW(folder, L"low", 0, path))
        return NULL;
    int descriptor = _wopen(path, _O_RDWR | _O_BINARY | _O_TEMPORARY);
    return descriptor < 0 ? NULL : _fdopen(descriptor, "w+b");
}
