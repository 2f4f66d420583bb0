/* This has a file of its own because _GNU_SOURCE changes what strerror_r returns in glibc and Bionic. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <string.h>

#include "base/error.h"

lt_status lt_system_failure(lt_error *error, const char *path, const char *action) {
    char buffer[128];
    const char *reason = strerror_r(errno, buffer, sizeof buffer) == 0 ? buffer : "unknown error";
    return lt_fail(error, LT_ERROR_SYSTEM, "%.700s: cannot %s: %s", path, action, reason);
}
