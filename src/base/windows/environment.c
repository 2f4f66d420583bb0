/* getenv would not do: it reads a copy that misses what another C library in the process has set, such as Python's, and
 * that is not in UTF-8. */
#include "base/environment.h"

#include "base/integers.h"
#include "base/windows/wide.h"

const char *lt_environment(const char *name, lt_path *room) {
    wchar_t wide_name[64], value[LT_MAX_PATH] = L"";
    if (!MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, LT_COUNT(wide_name)))
        return NULL;
    SetLastError(ERROR_SUCCESS);
    DWORD length = GetEnvironmentVariableW(wide_name, value, LT_COUNT(value));
    if (length >= LT_COUNT(value) || GetLastError() == ERROR_ENVVAR_NOT_FOUND)
        return NULL;
    return WideCharToMultiByte(CP_UTF8, 0, value, -1, room->text, sizeof room->text, NULL, NULL) ? room->text : NULL;
}
