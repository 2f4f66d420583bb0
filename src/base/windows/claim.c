/* A claim is a hidden file that no one else may open, and that the system deletes when its handle closes. */
#include "base/native_file.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/windows/wide.h"

lt_claim_outcome lt_native_claim(const char *folder, uint64_t key, lt_claim *claim) {
    char path[LT_MAX_PATH + 40];
    lt_wide_path wide;
    snprintf(path, sizeof path, "%s" LT_LOCK_FILE_FORMAT, folder, key);
    if (!lt_widen_path(path, &wide))
        return LT_CLAIM_FAILED;
    /* A file on its way to deletion denies access for a moment, as a folder that is not ours does for good. */
    for (int attempt = 0; attempt < 20; attempt++, lt_back_off()) {
        HANDLE file = CreateFileW(wide.text, GENERIC_WRITE | DELETE, 0, NULL, OPEN_ALWAYS,
                                  FILE_FLAG_DELETE_ON_CLOSE | FILE_ATTRIBUTE_HIDDEN, NULL);
        *claim = (lt_claim){.held = file != INVALID_HANDLE_VALUE, .key = key, .file = (intptr_t)file};
        if (claim->held)
            return LT_CLAIM_MADE;
        if (GetLastError() != ERROR_ACCESS_DENIED)
            break;
    }
    return GetLastError() == ERROR_SHARING_VIOLATION ? LT_CLAIM_BUSY : LT_CLAIM_FAILED;
}

void lt_claim_release(lt_claim *claim) {
    if (claim->held)
        CloseHandle((HANDLE)claim->file);
    claim->held = false;
}
