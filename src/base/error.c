#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

lt_status lt_fail(lt_error *error, lt_status status, const char *format, ...) {
    if (!error)
        return status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    return status;
}

lt_status lt_error_context(lt_error *error, const char *format, ...) {
    if (!error)
        return LT_ERROR_DATA;
    /* A long name in the context must not push the cause out of the message. */
    char context[sizeof error->message / 3];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    char cause[sizeof error->message];
    memcpy(cause, error->message, sizeof cause);
    return lt_fail(error, error->status, "%s: %s", context, cause);
}

lt_status lt_out_of_memory(lt_error *error) {
    return lt_fail(error, LT_ERROR_SYSTEM, "out of memory");
}
