/* A path is locked by a hidden file that no one else may open, and that the system deletes when its handle closes. */
#include "base/path_lock.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/windows/wide.h"

lt_lock_outcome lt_native_try_lock(const char *folder, uint64_t key, lt_path_lock *lock) {
    char path[LT_MAX_PATH + 40];
    lt_wide_path wide;
    snprintf(path, sizeof path, "%s" LT_LOCK_FILE_FORMAT, folder, key);
    if (!lt_widen_path(path, &wide))
        return LT_LOCK_FAILED;
    /* A file that is being deleted denies access for a moment, with the same error as a read-only folder. */
    for (int attempt = 0; attempt < 20; attempt++, lt_back_off()) {
        HANDLE file = CreateFileW(wide.text, GENERIC_WRITE | DELETE, 0, NULL, OPEN_ALWAYS,
                                  FILE_FLAG_DELETE_ON_CLOSE | FILE_ATTRIBUTE_HIDDEN, NULL);
        *lock = (lt_path_lock){.held = file != INVALID_HANDLE_VALUE, .key = key, .file = (intptr_t)file};
        if (lock->held)
            return LT_LOCK_ACQUIRED;
        if (GetLastError() != ERROR_ACCESS_DENIED)
            break;
    }
    return GetLastError() == ERROR_SHARING_VIOLATION ? LT_LOCK_BUSY : LT_LOCK_FAILED;
}

void lt_unlock_path(lt_path_lock *lock) {
    if (lock->held)
        CloseHandle((HANDLE)lock->file);
    lock->held = false;
}
