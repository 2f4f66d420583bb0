#include "formats/json_writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

#define LONGEST_REAL 350 /* bytes; "%f" gives the largest double 309 digits before its point */

static void put_quoted(lt_writer *out, const char *text) {
    lt_put_text(out, "\"");
    while (*text) {
        const char *start = text;
        uint32_t code = lt_utf8_next(&text);
        if (code == '"' || code == '\\')
            lt_put_format(out, "\\%c", (char)code);
        else if (lt_is_unprintable(code))
            lt_put_format(out, "\\u%04" PRIx32, code);
        else
            lt_put_bytes(out, start, text - start);
    }
    lt_put_text(out, "\"");
}

/* Puts all that comes before a value: a comma, white space and the key. */
static void start_value(lt_json_writer *json, const char *key) {
    if (json->after_value)
        lt_put_text(json->out, json->spaced && !json->line_break ? ", " : ",");
    if (json->line_break) {
        lt_put_text(json->out, "\n");
        lt_put_repeated(json->out, ' ', json->indent);
    }
    if (key) {
        put_quoted(json->out, key);
        lt_put_text(json->out, json->spaced ? ": " : ":");
    }
    json->after_value = true;
    json->line_break = false;
}

void lt_json_begin(lt_json_writer *json, const char *key, char bracket) {
    start_value(json, key);
    lt_put_bytes(json->out, &bracket, 1);
    json->after_value = false;
}

void lt_json_end(lt_json_writer *json, char bracket) {
    lt_put_bytes(json->out, &bracket, 1);
    json->after_value = true;
}

void lt_json_put_string(lt_json_writer *json, const char *key, const char *text) {
    start_value(json, key);
    if (text)
        put_quoted(json->out, text);
    else
        lt_put_text(json->out, "null");
}

void lt_json_put_hex(lt_json_writer *json, const char *key, const void *data, int64_t bytes) {
    static const char digits[] = "0123456789abcdef";
    start_value(json, key);
    lt_put_text(json->out, "\"");
    for (int64_t i = 0; i < bytes; i++) {
        unsigned char byte = ((const unsigned char *)data)[i];
        lt_put_bytes(json->out, (char[]){digits[byte >> 4], digits[byte & 15]}, 2);
    }
    lt_put_text(json->out, "\"");
}

void lt_json_put_bool(lt_json_writer *json, const char *key, bool value) {
    start_value(json, key);
    lt_put_text(json->out, value ? "true" : "false");
}

void lt_json_put_integer(lt_json_writer *json, const char *key, int64_t value) {
    start_value(json, key);
    lt_put_format(json->out, "%" PRId64, value);
}

void lt_json_put_integers(lt_json_writer *json, const char *key, const int64_t *values, int count) {
    lt_json_begin(json, key, '[');
    for (int i = 0; i < count; i++)
        lt_json_put_integer(json, NULL, values[i]);
    lt_json_end(json, ']');
}

void lt_json_put_real(lt_json_writer *json, const char *key, const char *format, double value) {
    start_value(json, key);
    if (!isfinite(value)) {
        lt_put_text(json->out, "null");
        return;
    }
    char text[LONGEST_REAL];
    (void)snprintf(text, sizeof text, format, value);
    /* printf uses the locale's decimal mark, which may be a comma or several bytes. */
    const char *mark = text + strspn(text, "0123456789e+-");
    lt_put_bytes(json->out, text, mark - text);
    if (*mark) {
        lt_put_text(json->out, ".");
        lt_put_text(json->out, mark + strcspn(mark, "0123456789"));
    }
}

void lt_json_break_line(lt_json_writer *json, int indent) {
    json->line_break = true;
    json->indent = indent;
}

void lt_json_end_line(lt_json_writer *json) {
    lt_put_text(json->out, "\n");
    json->after_value = false;
}
