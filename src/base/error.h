/* Errors travel as a status, with the message in an lt_error that the caller owns. */
#ifndef LT_BASE_ERROR_H
#define LT_BASE_ERROR_H

#include "lowtide.h"

#if defined(__MINGW32__) && !defined(__clang__) /* there "printf" means Microsoft's dialect, not MinGW's */
#define LT_PRINTF(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#elif defined(__GNUC__)
#define LT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define LT_PRINTF(format_at, first_at)
#endif

/* Records a failure and returns `status`. `error` may be NULL. */
lt_status lt_fail(lt_error *error, lt_status status, const char *format, ...) LT_PRINTF(3, 4);

/* Puts "context: " before the message already recorded, and returns its status. */
lt_status lt_error_context(lt_error *error, const char *format, ...) LT_PRINTF(2, 3);

lt_status lt_out_of_memory(lt_error *error);

/* Records "PATH: cannot ACTION: REASON" for the system call that just failed. */
lt_status lt_system_failure(lt_error *error, const char *path, const char *action);

/* Returns from the enclosing function if `call` fails. */
#define LT_TRY(call)                                                                                                   \
    do {                                                                                                               \
        lt_status tried_ = (call);                                                                                     \
        if (tried_ != LT_OK)                                                                                           \
            return tried_;                                                                                             \
    } while (0)

#endif
