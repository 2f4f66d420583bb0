#include "support/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/windows/wide.h"
#include "support/resident.h"

#include <psapi.h>

bool make_temporary_folder(char *path, size_t size) {
    static int count;
    snprintf(path, size, "%s/lowtide-test-%lu-%lu-%d", getenv("TEMP"), GetCurrentProcessId(), GetTickCount(), count++);
    for (char *backslash; (backslash = strchr(path, '\\'));)
        *backslash = '/';
    return CreateDirectoryA(path, NULL);
}

/* Visits a folder's entries, and returns their number. The buffer `folder` must have room to append their names. */
static int visit_entries(wchar_t *folder, bool (*visit)(wchar_t *path)) {
    wchar_t *end = folder + wcslen(folder);
    wcscpy(end, L"\\*");
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(folder, &entry);
    int count = 0;
    for (bool more = search != INVALID_HANDLE_VALUE; more; more = FindNextFileW(search, &entry)) {
        if (wcscmp(entry.cFileName, L".") == 0 || wcscmp(entry.cFileName, L"..") == 0)
            continue;
        wcscpy(end + 1, entry.cFileName);
        count += !visit || visit(folder);
    }
    FindClose(search);
    *end = L'\0';
    return count;
}

static bool remove_entry(wchar_t *path) {
    if (!(GetFileAttributesW(path) & FILE_ATTRIBUTE_DIRECTORY))
        return DeleteFileW(path);
    visit_entries(path, remove_entry);
    return RemoveDirectoryW(path);
}

bool remove_folder(const char *path) {
    lt_wide_path wide;
    return lt_widen_path(path, &wide) && remove_entry(wide.text);
}

int count_entries(const char *folder) {
    lt_wide_path wide;
    return lt_widen_path(folder, &wide) ? visit_entries(wide.text, NULL) : -1;
}

int64_t resident_bytes(void) {
    PROCESS_MEMORY_COUNTERS counters = {0};
    GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return (int64_t)counters.WorkingSetSize;
}
