/* Formatting. A name from a model may hold any bytes, and is printed only through these. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <stdio.h>

#include "lowtide.h"

#if defined(__MINGW32__)
#define PRINTF_STYLE __MINGW_PRINTF_FORMAT
#else
#define PRINTF_STYLE printf
#endif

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

/* Prints the same in exactly `width` columns. A longer name keeps its end, which tells nodes apart. */
void print_cell(const char *text, int width);

/* Prints a quoted string with U+FFFD for what is not UTF-8, or null. */
void print_json_string(const char *text);

/* A line on the standard error stream: "lowtide: ", then `kind` and the message. */
void complain(const char *kind, const char *message);

/* For arguments to printf: `format_bytes(bytes).text`. */
typedef struct phrase {
    char text[LT_MAX_RANK * 21];
} phrase;

phrase format_bytes(int64_t bytes);    /* "1.50 MiB" */
phrase format_seconds(double seconds); /* "12.3 ms" */
phrase format_shape(const lt_shape *shape);

#endif
