/* Windows has no files without names. A new one has a hidden name and is marked for deletion, which the system carries
 * out when the handle closes, however the process ends. Committing takes the mark off. */
#include "base/native_file.h"

#include <string.h>

#include "base/windows/wide.h"

#include <aclapi.h>

#define TICKS_BEFORE_1970 UINT64_C(116444736000000000)

static HANDLE handle_of(const lt_file *file) {
    return (HANDLE)file->handle;
}

/* ---- Metadata ---- */

static int64_t nanoseconds(uint64_t ticks) {
    return (int64_t)((ticks - TICKS_BEFORE_1970) * 100);
}

static lt_entry describe(HANDLE handle, lt_file_stat *info) {
    BY_HANDLE_FILE_INFORMATION file;
    FILE_BASIC_INFO times;
    if (GetFileType(handle) != FILE_TYPE_DISK)
        return LT_ENTRY_OTHER;
    if (!GetFileInformationByHandle(handle, &file) ||
        !GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times))
        return LT_ENTRY_FAILED;
    *info = (lt_file_stat){.device = file.dwVolumeSerialNumber,
                           .inode = (uint64_t)file.nFileIndexHigh << 32 | file.nFileIndexLow,
                           .size = (int64_t)file.nFileSizeHigh << 32 | file.nFileSizeLow,
                           .written_time = nanoseconds((uint64_t)times.LastWriteTime.QuadPart),
                           .changed_time = nanoseconds((uint64_t)times.ChangeTime.QuadPart),
                           .links = file.nNumberOfLinks,
                           .mode = file.dwFileAttributes};
    return file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? LT_ENTRY_DIRECTORY : LT_ENTRY_FILE;
}

lt_entry lt_native_look_up(const char *path, lt_file_stat *info) {
    HANDLE handle = lt_windows_open_existing(path, FILE_READ_ATTRIBUTES);
    if (handle == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_PATH_NOT_FOUND ? LT_ENTRY_NONE
                                                                                                : LT_ENTRY_FAILED;
    lt_entry entry = describe(handle, info);
    CloseHandle(handle);
    return entry;
}

lt_entry lt_native_examine(const lt_file *file, lt_file_stat *info) {
    return describe(handle_of(file), info);
}

int64_t lt_native_file_time(void) {
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return nanoseconds((uint64_t)now.dwHighDateTime << 32 | now.dwLowDateTime);
}

int64_t lt_native_size_limit(void) {
    return INT64_MAX;
}

/* ---- New files ---- */

static bool mark_for_deletion(const lt_file *file, bool marked) {
    FILE_DISPOSITION_INFO disposition = {marked};
    return SetFileInformationByHandle(handle_of(file), FileDispositionInfo, &disposition, sizeof disposition);
}

/* Failures are ignored: a file system without access lists fails these calls, and has no list to keep. */
bool lt_native_inherit(const lt_file *file) {
    HANDLE earlier = lt_windows_open_existing(file->target, READ_CONTROL);
    if (earlier == INVALID_HANDLE_VALUE)
        return true;
    ACL *list;
    PSECURITY_DESCRIPTOR security;
    if (GetSecurityInfo(earlier, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL, &list, NULL, &security) == 0) {
        SECURITY_DESCRIPTOR_CONTROL control = 0;
        GetSecurityDescriptorControl(security, &control, &(DWORD){0});
        DWORD kind = control & SE_DACL_PROTECTED ? PROTECTED_DACL_SECURITY_INFORMATION : 0;
        SetSecurityInfo(handle_of(file), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION | kind, NULL, NULL, list, NULL);
        LocalFree(security);
    }
    CloseHandle(earlier);
    return true;
}

bool lt_native_create(lt_file *file) {
    bool temporary = file->role == LT_FILE_TEMPORARY;
    DWORD access = GENERIC_READ | GENERIC_WRITE | DELETE | WRITE_DAC;
    DWORD flags = temporary ? FILE_FLAG_DELETE_ON_CLOSE | FILE_ATTRIBUTE_HIDDEN : FILE_ATTRIBUTE_NORMAL;
    for (int attempt = 0; attempt < LT_STAGING_ATTEMPTS && file->handle == LT_CLOSED; attempt++) {
        lt_name_staging(file, GetCurrentProcessId(), attempt);
        file->handle = (intptr_t)lt_windows_open_path(file->staging, access, CREATE_NEW, flags);
        if (file->handle == LT_CLOSED && GetLastError() != ERROR_FILE_EXISTS)
            break;
    }
    if (file->handle == LT_CLOSED)
        return false;
    file->staged = !temporary && !mark_for_deletion(file, true);
    return temporary || lt_native_inherit(file);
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

void lt_native_start_sync(const lt_file *file) {
    (void)file;
}

void lt_native_uncache(const char *path) {
    (void)path;
}

/* A rename is written through, so nothing is left to sync. */
bool lt_native_sync_folder(const char *folder) {
    (void)folder;
    return true;
}

bool lt_native_sync(const lt_file *file) {
    return FlushFileBuffers(handle_of(file)) || GetLastError() == ERROR_INVALID_FUNCTION;
}

bool lt_native_stage(lt_file *file) {
    file->staged = mark_for_deletion(file, false);
    return file->staged;
}

void lt_native_remove(const char *path) {
    lt_wide_path wide;
    if (lt_widen_path(path, &wide))
        DeleteFileW(wide.text);
}

bool lt_native_rename(const char *from, const char *to) {
    lt_wide_path wide_from, wide_to;
    return lt_widen_path(from, &wide_from) && lt_widen_path(to, &wide_to) &&
           MoveFileExW(wide_from.text, wide_to.text, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
}

/* ---- Open files ---- */

bool lt_native_open(lt_file *file) {
    file->handle = (intptr_t)lt_windows_open_existing(file->path, GENERIC_READ);
    return file->handle != LT_CLOSED;
}

bool lt_native_open_real(lt_file *file, const char *real, size_t trusted) {
    (void)trusted;
    lt_path found;
    if (!lt_native_open(file) || !lt_windows_find_path(handle_of(file), file->path, &found))
        return false;
    SetLastError(ERROR_CANT_RESOLVE_FILENAME);
    return strcmp(found.text, real) == 0;
}

void lt_native_close(const lt_file *file) {
    CloseHandle(handle_of(file));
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
