/* A streaming JSON writer. It places the commas, escapes strings, and does not depend on the locale.
 *
 * Each function that puts a value takes the member's `key` inside an object, and NULL anywhere else. */
#ifndef LT_FORMATS_JSON_WRITER_H
#define LT_FORMATS_JSON_WRITER_H

#include "base/writer.h"

/* Start one with `out`, and perhaps `spaced`. */
typedef struct lt_json_writer {
    lt_writer *out;
    bool spaced;      /* a space follows each comma and colon */
    bool after_value; /* the next value needs a comma before it */
    bool line_break;  /* the next value starts a new line, after `indent` spaces */
    int indent;
} lt_json_writer;

/* `bracket` is '{' or '[' to begin, and '}' or ']' to end. */
void lt_json_begin(lt_json_writer *json, const char *key, char bracket);
void lt_json_end(lt_json_writer *json, char bracket);

/* Puts null for NULL. Bytes that are not UTF-8 become U+FFFD, and what a terminal would act on is escaped. */
void lt_json_put_string(lt_json_writer *json, const char *key, const char *text);

/* Puts a string of two hexadecimal digits for each byte. */
void lt_json_put_hex(lt_json_writer *json, const char *key, const void *data, int64_t bytes);

void lt_json_put_bool(lt_json_writer *json, const char *key, bool value);
void lt_json_put_integer(lt_json_writer *json, const char *key, int64_t value);
void lt_json_put_integers(lt_json_writer *json, const char *key, const int64_t *values, int count);

/* `format` is one printf conversion, such as "%.6g". Puts null for a value that is not finite. */
void lt_json_put_real(lt_json_writer *json, const char *key, const char *format, double value);

/* Has the next value start a new line. */
void lt_json_break_line(lt_json_writer *json, int indent);

/* Puts a newline after a complete value. Another value may follow, as in JSON Lines. */
void lt_json_end_line(lt_json_writer *json);

#endif
