#include "base/shared_library.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/integers.h"
#include "base/windows/wide.h"

#define LONGEST_NAME (3 * MAX_PATH)

/* Neither the working directory nor PATH is searched, since anyone may have left a library there. */
static HMODULE load(const char *path) {
    lt_wide_path wide;
    if (lt_path_name(path) == path)
        return LoadLibraryExA(path, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (!lt_widen_path(path, &wide))
        return NULL;
    return LoadLibraryExW(wide.text, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
}

void *lt_library_open(const char *path, lt_error *error) {
    DWORD mode = 0;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode); /* a damaged file would open a dialogue box */
    HMODULE library = load(path);
    if (!library)
        lt_system_failure(error, path, "load");
    SetThreadErrorMode(mode, NULL);
    return library;
}

void *lt_library_if_loaded(const char *name) {
    HMODULE library = NULL;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN, name, &library);
    return library;
}

/* Replaces `name` by the last name before it that matches the last part of `pattern`. An empty name follows all. */
static bool find_previous(const char *pattern, char name[LONGEST_NAME]) {
    lt_wide_path wide;
    WIN32_FIND_DATAW entry;
    HANDLE search = lt_widen_path(pattern, &wide) ? FindFirstFileW(wide.text, &entry) : INVALID_HANDLE_VALUE;
    if (search == INVALID_HANDLE_VALUE)
        return false;
    char last[LONGEST_NAME] = "", each[LONGEST_NAME];
    do {
        bool named = WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, each, sizeof each, NULL, NULL) > 0;
        if (named && *each != '.' && strcmp(each, last) > 0 && (!*name || strcmp(each, name) < 0))
            memcpy(last, each, sizeof last);
    } while (FindNextFileW(search, &entry));
    FindClose(search);
    memcpy(name, last, sizeof last);
    return *name;
}

/* Windows matches only the last part of a path, so each part that has a star is tried in turn. */
static void *open_matching(lt_path *path, size_t length, const char *pattern) {
    const char *star = strchr(pattern, '*'), *part = star ? star : strchr(pattern, '\0');
    while (star && part > pattern && part[-1] != '/')
        part--;
    const char *rest = part + strcspn(part, "/");
    size_t room = sizeof path->text - length, fixed = (size_t)(part - pattern);
    if (strlen(pattern) + LONGEST_NAME >= room)
        return NULL;
    snprintf(path->text + length, room, "%.*s", (int)(rest - pattern), pattern);
    if (!star)
        return lt_library_open(path->text, NULL);
    void *library = NULL;
    for (char name[LONGEST_NAME] = ""; !library && find_previous(path->text, name);) {
        lt_path found = *path;
        memcpy(found.text + length + fixed, name, strlen(name));
        library = open_matching(&found, length + fixed + strlen(name), rest);
    }
    return library;
}

void *lt_library_open_matching(const char *folder, const char *pattern) {
    lt_path path = lt_as_folder(folder);
    return open_matching(&path, strlen(path.text), pattern);
}

bool lt_library_folder(const void *address, lt_path *folder) {
    const DWORD by_address = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE library;
    lt_wide_path wide;
    lt_path file;
    if (!GetModuleHandleExW(by_address, address, &library) ||
        !GetModuleFileNameW(library, wide.text, LT_COUNT(wide.text)) ||
        !WideCharToMultiByte(CP_UTF8, 0, wide.text, -1, file.text, sizeof file.text, NULL, NULL))
        return false;
    *folder = lt_folder_of(file.text);
    return true;
}

void *lt_library_symbol(void *library, const char *name) {
    return (void *)GetProcAddress(library, name);
}
