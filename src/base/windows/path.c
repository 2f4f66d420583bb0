#include "base/path.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/integers.h"
#include "base/windows/wide.h"

static bool has_drive(const char *path) {
    return path[0] && path[1] == ':';
}

const char *lt_path_name(const char *path) {
    const char *name = has_drive(path) ? path + 2 : path;
    for (const char *separator; (separator = strpbrk(name, LT_WINDOWS_SEPARATORS));)
        name = separator + 1;
    return name;
}

bool lt_widen_path(const char *path, lt_wide_path *wide) {
    static const wchar_t local[] = L"\\\\?\\", remote[] = L"\\\\?\\UNC";
    wchar_t given[LT_MAX_PATH], *full = wide->text + LT_COUNT(remote);
    const DWORD capacity = LT_COUNT(wide->text) - LT_COUNT(remote);
    int units = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, LT_COUNT(given));
    if (!units && GetLastError() == ERROR_NO_UNICODE_TRANSLATION)
        return false;
    DWORD length = units ? GetFullPathNameW(given, capacity, full, NULL) : capacity;
    if (length == 0 || length >= capacity) {
        SetLastError(length ? ERROR_FILENAME_EXCED_RANGE : ERROR_INVALID_NAME);
        return false;
    }
    /* C:\a becomes \\?\C:\a, and \\server\a becomes \\?\UNC\server\a. What begins \\?\ or \\.\ stays. */
    bool final = wcsncmp(full, local, 4) == 0 || wcsncmp(full, L"\\\\.\\", 4) == 0;
    bool shared = !final && full[0] == L'\\';
    const wchar_t *prefix = final ? L"" : shared ? remote : local;
    memcpy(wide->text, prefix, wcslen(prefix) * sizeof *prefix);
    memmove(wide->text + wcslen(prefix), full + shared, (length + 1 - shared) * sizeof *full);
    return true;
}

/* Windows takes these names for devices in every folder, and with any extension. */
static bool names_device(const char *name) {
    static const char *const plain[] = {"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"};
    static const char *const superscripts[] = {"\xc2\xb9", "\xc2\xb2", "\xc2\xb3"};
    size_t length = strcspn(name, ".");
    while (length > 0 && name[length - 1] == ' ')
        length--;
    for (int i = 0; i < LT_COUNT(plain); i++)
        if (length == strlen(plain[i]) && _strnicmp(name, plain[i], length) == 0)
            return true;
    if (_strnicmp(name, "COM", 3) != 0 && _strnicmp(name, "LPT", 3) != 0)
        return false;
    for (int i = 0; length == 5 && i < LT_COUNT(superscripts); i++)
        if (strncmp(name + 3, superscripts[i], 2) == 0)
            return true;
    return length == 4 && name[3] >= '0' && name[3] <= '9';
}

void lt_sanitise_file_name(char *name) {
    bool unicode = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, name, -1, NULL, 0) > 0;
    for (char *at = name; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte == 0x7f || (byte > 0x7f && !unicode) || strchr(LT_WINDOWS_SEPARATORS "<>:\"|?*", byte))
            *at = '_';
    }
    if (names_device(name))
        *name = '_';
}

bool lt_paths_equal(const char *a, const char *b) {
    lt_wide_path first, second;
    if (!lt_widen_path(a, &first) || !lt_widen_path(b, &second))
        return strcmp(a, b) == 0;
    return CompareStringOrdinal(first.text, -1, second.text, -1, TRUE) == CSTR_EQUAL;
}

/* An open file may still be written, renamed and deleted by others, as on POSIX. A temporary file is not shared, so
 * that no one else can read it. */
HANDLE lt_windows_open_path(const char *path, DWORD access, DWORD creation, DWORD flags) {
    lt_wide_path wide;
    if (!lt_widen_path(path, &wide))
        return INVALID_HANDLE_VALUE;
    DWORD sharing = flags & FILE_FLAG_DELETE_ON_CLOSE ? 0 : FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    return CreateFileW(wide.text, access, sharing, NULL, creation, flags, NULL);
}

/* The flag lets a directory be opened too. */
HANDLE lt_windows_open_existing(const char *path, DWORD access) {
    return lt_windows_open_path(path, access, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

/* Wine cannot resolve a path longer than MAX_PATH. But it shows programs no links either, so there the absolute form
 * of `opened` is the answer. */
bool lt_windows_find_path(HANDLE handle, const char *opened, lt_path *path) {
    lt_wide_path wide;
    DWORD length = GetFinalPathNameByHandleW(handle, wide.text, LT_COUNT(wide.text), 0);
    if (length >= LT_COUNT(wide.text))
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
    bool found =
        length > 0 ? length < LT_COUNT(wide.text) : GetLastError() == ERROR_MORE_DATA && lt_widen_path(opened, &wide);
    return found && WideCharToMultiByte(CP_UTF8, 0, wide.text, -1, path->text, sizeof path->text, NULL, NULL) > 0;
}

bool lt_real_path(const char *path, lt_path *real) {
    HANDLE handle = lt_windows_open_existing(path, FILE_READ_ATTRIBUTES);
    if (handle == INVALID_HANDLE_VALUE)
        return false;
    bool found = lt_windows_find_path(handle, path, real);
    CloseHandle(handle);
    return found;
}

/* Windows finds a link's target only by opening it, so a link that leads nowhere is a failure. */
bool lt_follow_links(const char *path, lt_path *target) {
    lt_wide_path wide;
    if (!lt_widen_path(path, &wide))
        return false;
    DWORD attributes = GetFileAttributesW(wide.text);
    if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_REPARSE_POINT)
        return lt_real_path(path, target);
    snprintf(target->text, sizeof target->text, "%s", path);
    return true;
}
