#include "base/error.h"

#include <string.h>

#include "base/integers.h"
#include "base/windows/wide.h"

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
