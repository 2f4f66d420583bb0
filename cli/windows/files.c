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

/* An absolute path. On a drive, the prefix lifts the limit of 260 characters. */
static const wchar_t *widen(const char *path, wchar_t room[PATH_UNITS]) {
    wchar_t given[PATH_UNITS], *full = room + PREFIX_UNITS;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, PATH_UNITS))
        return NULL;
    DWORD length = GetFullPathNameW(given, PATH_UNITS - PREFIX_UNITS, full, NULL);
    if (length == 0 || length >= PATH_UNITS - PREFIX_UNITS)
        return NULL;
    wmemcpy(room, LONG_PREFIX, PREFIX_UNITS);
    return full[1] == L':' ? room : full;
}

/* ERROR_SUCCESS if there is an entry. */
static DWORD look_for(const char *path) {
    wchar_t room[PATH_UNITS];
    const wchar_t *wide = widen(path, room);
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

typedef struct place {
    wchar_t room[PATH_UNITS];
    const wchar_t *name;
    BY_HANDLE_FILE_INFORMATION folder;
} place;

static bool find_place(const char *path, place *found) {
    const wchar_t *wide = widen(path, found->room);
    const wchar_t *separator = wide ? wcsrchr(wide, L'\\') : NULL;
    if (!separator)
        return false;
    found->name = separator + 1;
    wchar_t folder[PATH_UNITS] = {0};
    wmemcpy(folder, wide, (size_t)(found->name - wide));
    HANDLE handle = CreateFileW(folder, FILE_READ_ATTRIBUTES, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (handle == INVALID_HANDLE_VALUE)
        return false;
    bool known = GetFileInformationByHandle(handle, &found->folder);
    CloseHandle(handle);
    return known;
}

bool files_share_place(const char *a, const char *b) {
    place first, second;
    return find_place(a, &first) && find_place(b, &second) &&
           first.folder.dwVolumeSerialNumber == second.folder.dwVolumeSerialNumber &&
           first.folder.nFileIndexHigh == second.folder.nFileIndexHigh &&
           first.folder.nFileIndexLow == second.folder.nFileIndexLow &&
           CompareStringOrdinal(first.name, -1, second.name, -1, TRUE) == CSTR_EQUAL;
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
