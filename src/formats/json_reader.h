/* A pull parser for as much JSON as safetensors headers and report documents need. It allocates nothing: the caller
 * asks for the value that it expects next, and strings are decoded in place.
 *
 * Errors are sticky: after the first one, objects and lists have no more items, and strings are empty. */
#ifndef LT_FORMATS_JSON_READER_H
#define LT_FORMATS_JSON_READER_H

#include <stdbool.h>
#include <stdint.h>

#define LT_JSON_MAX_NESTING 16 /* the deepest value that lt_json_skip passes over */

/* Start one with `at`, which points to a writable text that ends with a zero. */
typedef struct lt_json_reader {
    char *at;
    const char *expected; /* NULL until an error; then it says what should have stood at `at` */
    bool opened;          /* no item has followed the latest opening bracket yet */
} lt_json_reader;

/* Consumes `bracket`, which is '{' or '['. */
void lt_json_open(lt_json_reader *json, char bracket);

/* These move to the next value of an object or a list. At the end they consume the closing bracket, and return NULL or
 * false. */
const char *lt_json_next_key(lt_json_reader *json);
bool lt_json_next_item(lt_json_reader *json);

const char *lt_json_string(lt_json_reader *json);

/* Reads an integer that is not negative and has at most 18 digits. */
int64_t lt_json_count(lt_json_reader *json);

/* Consumes a null and returns true, if one is next. */
bool lt_json_null(lt_json_reader *json);

void lt_json_skip(lt_json_reader *json);

/* Fails unless only white space is left before `end`. */
void lt_json_finish(lt_json_reader *json, const char *end);

#endif
