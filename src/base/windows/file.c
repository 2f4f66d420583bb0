/* Windows has no files without names. A new one has a hidden name and is marked for deletion, which the system carries
 * out when the handle closes, however the process ends. Committing takes the mark off. */
#include "base/native_file.h"

#include <string.h>

#include "base/integers.h"
#include "base/windows/wide.h"

static HANDLE handle_of(const lt_file *file) {
    return (HANDLE)file->handle;
}

/* Shares everything, so that an open file stands in no one's way, as on other systems. */
static HANDLE open_path(const char *path, DWORD access, DWORD creation, DWORD flags) {
    lt_wide_path wide;
    if (!lt_widen_path(path, &wide))
        return INVALID_HANDLE_VALUE;
    return CreateFileW(wide.text, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL, creation, flags,
                       NULL);
}

/* The flag lets a directory be opened too. */
static HANDLE open_existing(const char *path, DWORD access) {
    return open_path(path, access, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

static lt_entry entry_of(HANDLE handle, int64_t *size) {
    BY_HANDLE_FILE_INFORMATION facts;
    if (GetFileType(handle) != FILE_TYPE_DISK)
        return LT_ENTRY_OTHER;
    if (!GetFileInformationByHandle(handle, &facts))
        return LT_ENTRY_FAILED;
    *size = (int64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow;
    return facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? LT_ENTRY_DIRECTORY : LT_ENTRY_FILE;
}

lt_entry lt_native_entry(const char *path) {
    HANDLE handle = open_existing(path, FILE_READ_ATTRIBUTES);
    if (handle == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_PATH_NOT_FOUND ? LT_ENTRY_NONE
                                                                                                : LT_ENTRY_FAILED;
    lt_entry entry = entry_of(handle, &(int64_t){0});
    CloseHandle(handle);
    return entry;
}

lt_entry lt_native_open(lt_file *file) {
    file->handle = (intptr_t)open_existing(file->path, GENERIC_READ);
    return file->handle == LT_CLOSED ? LT_ENTRY_FAILED : entry_of(handle_of(file), &file->size);
}

/* ---- New files ---- */

static bool mark_for_deletion(const lt_file *file, bool marked) {
    FILE_DISPOSITION_INFO disposition = {marked};
    return SetFileInformationByHandle(handle_of(file), FileDispositionInfo, &disposition, sizeof disposition);
}

bool lt_native_create(lt_file *file, bool temporary) {
    DWORD flags = temporary ? FILE_FLAG_DELETE_ON_CLOSE | FILE_ATTRIBUTE_HIDDEN : FILE_ATTRIBUTE_NORMAL;
    for (int attempt = 0; attempt < LT_STAGING_ATTEMPTS && file->handle == LT_CLOSED; attempt++) {
        lt_name_staging(file, GetCurrentProcessId(), attempt);
        file->handle = (intptr_t)open_path(file->staging, GENERIC_READ | GENERIC_WRITE | DELETE, CREATE_NEW, flags);
        if (file->handle == LT_CLOSED && GetLastError() != ERROR_FILE_EXISTS)
            break;
    }
    if (file->handle == LT_CLOSED)
        return false;
    file->staged = !temporary && !mark_for_deletion(file, true);
    return true;
}

bool lt_native_reserve(const lt_file *file, int64_t bytes) {
    FILE_END_OF_FILE_INFO end;
    if (!GetFileSizeEx(handle_of(file), &end.EndOfFile) || end.EndOfFile.QuadPart >= bytes)
        return true;
    end.EndOfFile.QuadPart = bytes;
    if (SetFileInformationByHandle(handle_of(file), FileEndOfFileInfo, &end, sizeof end))
        return true;
    DWORD cause = GetLastError();
    return cause != ERROR_DISK_FULL && cause != ERROR_FILE_TOO_LARGE && cause != ERROR_HANDLE_DISK_FULL;
}

bool lt_native_sync(const lt_file *file) {
    return FlushFileBuffers(handle_of(file)) || GetLastError() == ERROR_INVALID_FUNCTION;
}

bool lt_native_stage(lt_file *file) {
    file->staged = mark_for_deletion(file, false);
    return file->staged;
}

void lt_native_unstage(lt_file *file) {
    lt_wide_path hidden;
    if (lt_widen_path(file->staging, &hidden))
        DeleteFileW(hidden.text);
    file->staged = false;
}

bool lt_native_rename(const lt_file *file) {
    lt_wide_path from, to;
    return lt_widen_path(file->staging, &from) && lt_widen_path(file->path, &to) &&
           MoveFileExW(from.text, to.text, MOVEFILE_REPLACE_EXISTING);
}

/* ---- Open files ---- */

void lt_native_close(const lt_file *file) {
    CloseHandle(handle_of(file));
}

bool lt_file_is_at(const lt_file *file, const char *path) {
    HANDLE handle = open_existing(path, FILE_READ_ATTRIBUTES);
    if (handle == INVALID_HANDLE_VALUE)
        return false;
    BY_HANDLE_FILE_INFORMATION named, opened;
    bool known = GetFileInformationByHandle(handle, &named) && GetFileInformationByHandle(handle_of(file), &opened);
    CloseHandle(handle);
    return known && named.dwVolumeSerialNumber == opened.dwVolumeSerialNumber &&
           named.nFileIndexHigh == opened.nFileIndexHigh && named.nFileIndexLow == opened.nFileIndexLow;
}

static OVERLAPPED position(int64_t offset) {
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

int64_t lt_native_read(const lt_file *file, int64_t offset, void *data, int64_t bytes) {
    OVERLAPPED at = position(offset);
    DWORD moved;
    if (ReadFile(handle_of(file), data, (DWORD)bytes, &moved, &at))
        return moved;
    return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
}

int64_t lt_native_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes) {
    OVERLAPPED at = position(offset);
    DWORD moved;
    return WriteFile(handle_of(file), data, (DWORD)bytes, &moved, &at) ? (int64_t)moved : -1;
}

lt_status lt_system_failure(lt_error *error, const char *path, const char *action) {
    DWORD cause = GetLastError();
    wchar_t wide[200];
    char reason[3 * LT_COUNT(wide)];
    DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    int length = (int)FormatMessageW(flags, NULL, cause, 0, wide, LT_COUNT(wide), NULL);
    length = length ? WideCharToMultiByte(CP_UTF8, 0, wide, length, reason, sizeof reason, NULL, NULL) : 0;
    while (length > 0 && strchr(". \r\n", reason[length - 1]))
        length--;
    if (length == 0)
        return lt_fail(error, LT_ERROR_SYSTEM, "%.700s: cannot %s: Windows error %lu", path, action, cause);
    return lt_fail(error, LT_ERROR_SYSTEM, "%.700s: cannot %s: %.*s", path, action, length, reason);
}
