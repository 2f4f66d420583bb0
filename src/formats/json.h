/* As much JSON as the header of a safetensors file takes.
 *
 * The reader walks a text that the caller steers it through, and fails softly: after the first failure there are no
 * more items, and strings are empty. */
#ifndef LT_FORMATS_JSON_H
#define LT_FORMATS_JSON_H

#include "formats/sink.h"

#define LT_JSON_MAX_NESTING 16 /* within a value that is skipped */

/* The text ends with a zero. Strings are decoded in place. */
typedef struct lt_json {
    char *at;
    const char *expected; /* at `at`, once it has failed */
    bool opened;          /* no item has followed the latest bracket yet */
} lt_json;

/* Takes '{' or '['. */
void lt_json_open(lt_json *json, char bracket);

/* These take what comes before the next value, or else the closing bracket, and then give NULL or false. */
const char *lt_json_next_key(lt_json *json);
bool lt_json_next_item(lt_json *json);

const char *lt_json_string(lt_json *json);

/* An integer that is not negative and has at most 18 digits. */
int64_t lt_json_count(lt_json *json);

/* Takes a null, if one is next. */
bool lt_json_null(lt_json *json);

void lt_json_skip(lt_json *json);

/* Fails unless only spaces are left before `end`. */
void lt_json_finish(lt_json *json, const char *end);

bool lt_is_utf8(const char *text);

/* Puts UTF-8 text as a string. */
void lt_json_put_string(lt_sink *sink, const char *text);

#endif
