#include "base/path.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/file.h"
#include "base/integers.h"
#include "base/windows/wide.h"

#define SEPARATORS "/\\"

static bool has_drive(const char *path) {
    return path[0] && path[1] == ':';
}

const char *lt_path_name(const char *path) {
    const char *name = has_drive(path) ? path + 2 : path;
    for (const char *separator; (separator = strpbrk(name, SEPARATORS));)
        name = separator + 1;
    return name;
}

bool lt_widen_path(const char *path, lt_wide_path *wide) {
    static const wchar_t local[] = L"\\\\?\\", remote[] = L"\\\\?\\UNC";
    wchar_t given[LT_MAX_PATH], *full = wide->text + LT_COUNT(remote);
    const DWORD room = LT_COUNT(wide->text) - LT_COUNT(remote);
    int units = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, LT_COUNT(given));
    if (!units && GetLastError() == ERROR_NO_UNICODE_TRANSLATION)
        return false;
    DWORD length = units ? GetFullPathNameW(given, room, full, NULL) : room;
    if (length == 0 || length >= room) {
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

/* In every folder, and whatever follows a dot, these are devices. */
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

void lt_make_name_harmless(char *name) {
    bool unicode = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, name, -1, NULL, 0) > 0;
    for (char *at = name; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte == 0x7f || (byte > 0x7f && !unicode) || strchr(SEPARATORS "<>:\"|?*", byte))
            *at = '_';
    }
    if (names_device(name))
        *name = '_';
}

bool lt_paths_alike(const char *a, const char *b) {
    lt_wide_path first, second;
    if (!lt_widen_path(a, &first) || !lt_widen_path(b, &second))
        return strcmp(a, b) == 0;
    return CompareStringOrdinal(first.text, -1, second.text, -1, TRUE) == CSTR_EQUAL;
}

static bool make_directory(const char *folder) {
    lt_wide_path wide;
    return lt_widen_path(folder, &wide) &&
           (GetFileAttributesW(wide.text) != INVALID_FILE_ATTRIBUTES || CreateDirectoryW(wide.text, NULL) ||
            GetLastError() == ERROR_ALREADY_EXISTS);
}

/* Only the last has to succeed: a path may begin with parts that are no directories, such as a server's name. */
lt_status lt_make_parents(const char *path, lt_error *error) {
    char folder[LT_MAX_PATH];
    snprintf(folder, sizeof folder, "%.*s", (int)(lt_path_name(path) - path), path);
    if (!*folder || make_directory(folder))
        return LT_OK;
    for (char *end = folder; (end = strpbrk(end + 1, SEPARATORS));) {
        char separator = *end;
        *end = '\0';
        make_directory(folder);
        *end = separator;
    }
    return make_directory(folder) ? LT_OK : lt_system_failure(error, folder, "make the directory");
}
