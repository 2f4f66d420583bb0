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

bool file_is_directory(const char *path) {
    wchar_t buffer[PATH_UNITS];
    const wchar_t *wide = widen(path, buffer);
    DWORD attributes = wide ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY);
}

bool identify_file(const char *path, file_identity *identity) {
    wchar_t buffer[PATH_UNITS];
    const wchar_t *wide = widen(path, buffer);
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE handle = wide ? CreateFileW(wide, 0, sharing, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL)
                         : INVALID_HANDLE_VALUE;
    if (handle == INVALID_HANDLE_VALUE)
        return false;
    BY_HANDLE_FILE_INFORMATION info;
    bool known = GetFileInformationByHandle(handle, &info) && (info.nFileIndexHigh || info.nFileIndexLow);
    CloseHandle(handle);
    if (known)
        *identity =
            (file_identity){info.dwVolumeSerialNumber, (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow};
    return known;
}

/* Files with the attribute "hidden" are left out, as those whose names begin with a dot are by the caller. */
bool visit_directory(const char *path, bool (*visit)(void *user, const char *name), void *user) {
    char pattern[PATH_UNITS], name[3 * MAX_PATH];
    wchar_t buffer[PATH_UNITS];
    snprintf(pattern, sizeof pattern, "%s\\*", path);
    const wchar_t *wide = widen(pattern, buffer);
    WIN32_FIND_DATAW found;
    HANDLE search = wide ? FindFirstFileW(wide, &found) : INVALID_HANDLE_VALUE;
    errno = EACCES;
    if (search == INVALID_HANDLE_VALUE)
        return false;
    bool goes_on = true;
    do {
        if (!(found.dwFileAttributes & FILE_ATTRIBUTE_HIDDEN))
            goes_on = WideCharToMultiByte(CP_UTF8, 0, found.cFileName, -1, name, sizeof name, NULL, NULL) &&
                      visit(user, name);
    } while (goes_on && FindNextFileW(search, &found));
    bool complete = goes_on && GetLastError() == ERROR_NO_MORE_FILES;
    FindClose(search);
    return complete;
}

void remove_empty_directory(const char *path) {
    wchar_t buffer[PATH_UNITS];
    const wchar_t *wide = widen(path, buffer);
    if (wide)
        RemoveDirectoryW(wide);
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
