/* Error messages, and text for the terminal. A name from a model may hold any bytes, so it is printed only through
 * print_text and print_cell. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <stdio.h>

#include "lowtide.h"

#if defined(__MINGW32__)
#define PRINTF_STYLE __MINGW_PRINTF_FORMAT
#else
#define PRINTF_STYLE printf
#endif

/* Records a failure and returns `status`. */
lt_status fail(lt_error *error, lt_status status, const char *format, ...) __attribute__((format(PRINTF_STYLE, 3, 4)));

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        lt_status tried_ = (call);                                                                                     \
        if (tried_ != LT_OK)                                                                                           \
            return tried_;                                                                                             \
    } while (0)

/* An lt_write_callback for a FILE. */
int write_to_stream(void *stream, const char *text, size_t length);

/* Prints with '?' for what is not UTF-8, and for what a terminal would act on. */
void print_text(FILE *stream, const char *text);

/* Prints as print_text does, in exactly `width` columns. A longer name keeps its end, where layers' names differ. */
void print_cell(const char *text, int width);

/* Prints a line on standard error: "lowtide: ", then `kind` and the message. */
void complain(const char *kind, const char *message);

/* A short string that is returned by value, for use as an argument of printf: `format_bytes(bytes).text`. */
typedef struct phrase {
    char text[LT_MAX_RANK * 21];
} phrase;

phrase format_bytes(int64_t bytes);    /* "1.50 MiB" */
phrase format_seconds(double seconds); /* "12.3 ms" */
phrase format_shape(const lt_shape *shape);

#endif
