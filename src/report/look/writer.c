#include "report/look/writer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/integers.h"

#define INVALID 0xfffd /* the replacement character */

static void flush(lt_writer *out) {
    if (!out->failed && out->buffered > 0)
        out->failed = out->write(out->user, out->buffer, out->buffered) != 0;
    out->buffered = 0;
}

void lt_put_bytes(lt_writer *out, const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        if (out->buffered == sizeof out->buffer)
            flush(out);
        out->buffer[out->buffered++] = bytes[i];
    }
}

void lt_put(lt_writer *out, const char *text) {
    lt_put_bytes(out, text, strlen(text));
}

void lt_put_repeated(lt_writer *out, char character, int count) {
    while (count-- > 0)
        lt_put_bytes(out, &character, 1);
}

void lt_put_format(lt_writer *out, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    lt_put(out, text);
}

lt_status lt_writer_finish(lt_writer *out, lt_error *error) {
    flush(out);
    return out->failed ? lt_fail(error, LT_ERROR_SYSTEM, "the report could not be written") : LT_OK;
}

/* ---- Characters ---- */

/* Reads one character and moves past it, or moves past one byte that starts none. */
static uint32_t next_character(const char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return INVALID;
    int more = bytes[0] < 0xe0 ? 1 : bytes[0] < 0xf0 ? 2 : 3;
    uint32_t code = bytes[0] & (0x3fU >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return INVALID;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return INVALID;
    *text += more;
    return code;
}

/* Control codes, line separators, and the marks that turn text around. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Blocks of symbols that are only partly wide count as wide, so that a line may fall short but never runs over. */
static int columns_of(uint32_t code) {
    static const uint32_t wide[][2] = {
        {0x1100, 0x115f}, {0x231a, 0x232a}, {0x23e9, 0x23f3},   {0x25fd, 0x27bf},   {0x2b1b, 0x2b55},
        {0x2e80, 0xa4cf}, {0xa960, 0xa97f}, {0xac00, 0xd7a3},   {0xf900, 0xfaff},   {0xfe10, 0xfe6f},
        {0xff01, 0xff60}, {0xffe0, 0xffe6}, {0x16fe0, 0x1b2ff}, {0x1f000, 0x3fffd},
    };
    if ((code >= 0x300 && code <= 0x36f) || (code >= 0x200b && code <= 0x200f))
        return 0;
    for (int i = 0; i < LT_COUNT(wide) && code >= wide[i][0]; i++)
        if (code <= wide[i][1])
            return 2;
    return 1;
}

int lt_columns(const char *text) {
    int64_t columns = 0;
    while (*text)
        columns += columns_of(next_character(&text));
    return (int)lt_min(columns, INT32_MAX);
}

const char *lt_start_within(const char *text, int columns) {
    for (const char *next = text; *next && (columns -= columns_of(next_character(&next))) >= 0;)
        text = next;
    return text;
}

const char *lt_end_within(const char *text, int columns) {
    for (int left = lt_columns(text); left > columns && *text;)
        left -= columns_of(next_character(&text));
    return text;
}

void lt_put_printable(lt_writer *out, const char *text, const char *end) {
    while (text < end) {
        const char *start = text;
        uint32_t code = next_character(&text);
        if (code == INVALID || is_control(code))
            lt_put(out, "?");
        else
            lt_put_bytes(out, start, (size_t)(text - start));
    }
}

void lt_put_cell(lt_writer *out, const char *text, int columns) {
    if (lt_columns(text) > columns) {
        int dots = (int)lt_min(columns, 2);
        lt_put_repeated(out, '.', dots);
        text = lt_end_within(text, columns -= dots);
    }
    lt_put_printable(out, text, text + strlen(text));
    lt_put_repeated(out, ' ', columns - lt_columns(text));
}

void lt_put_json_string(lt_writer *out, const char *text) {
    if (!text) {
        lt_put(out, "null");
        return;
    }
    lt_put(out, "\"");
    while (*text) {
        const char *start = text;
        uint32_t code = next_character(&text);
        if (code == '"' || code == '\\')
            lt_put_format(out, "\\%c", (char)code);
        else if (code == INVALID || is_control(code))
            lt_put_format(out, "\\u%04" PRIx32, code);
        else
            lt_put_bytes(out, start, (size_t)(text - start));
    }
    lt_put(out, "\"");
}

lt_status lt_name_write(const char *name, lt_format format, int columns, lt_write_callback write, void *user) {
    if (!write || (format != LT_FORMAT_JSON && (format != LT_FORMAT_TEXT || !name)))
        return LT_ERROR_USAGE;
    lt_writer out = {.write = write, .user = user};
    if (format == LT_FORMAT_JSON)
        lt_put_json_string(&out, name);
    else
        lt_put_cell(&out, name, columns > 0 ? columns : lt_columns(name));
    return lt_writer_finish(&out, NULL);
}
