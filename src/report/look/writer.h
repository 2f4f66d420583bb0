/* Sends text to a caller's callback. Nothing here depends on the locale.
 *
 * It fails softly: once the callback has failed, it is not called again. */
#ifndef LT_REPORT_LOOK_WRITER_H
#define LT_REPORT_LOOK_WRITER_H

#include "base/error.h"

/* Start one with the first two members. */
typedef struct lt_writer {
    lt_write_callback write;
    void *user;
    bool failed;
    size_t buffered;
    char buffer[1024];
} lt_writer;

void lt_put_bytes(lt_writer *out, const char *bytes, size_t length);
void lt_put(lt_writer *out, const char *text);
void lt_put_repeated(lt_writer *out, char character, int count);

/* For up to 255 bytes, so not for names. */
void lt_put_format(lt_writer *out, const char *format, ...) LT_PRINTF(2, 3);

lt_status lt_writer_finish(lt_writer *out, lt_error *error);

/* ---- Text that may hold any bytes ---- */

/* Puts '?' for what is not UTF-8, and for what a terminal would act on. */
void lt_put_printable(lt_writer *out, const char *text, const char *end);

/* Puts the same in exactly `columns`. A longer text keeps its end, which tells layers apart. */
void lt_put_cell(lt_writer *out, const char *text, int columns);

/* Puts a quoted string, with U+FFFD for what is not UTF-8; or null. */
void lt_put_json_string(lt_writer *out, const char *text);

/* The columns that a terminal gives to the text. */
int lt_columns(const char *text);

/* The end of the longest start of the text that fits in `columns`. */
const char *lt_start_within(const char *text, int columns);

/* The longest end of the text that fits in `columns`. */
const char *lt_end_within(const char *text, int columns);

#endif
