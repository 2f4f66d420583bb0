#include "text.h"

#include <inttypes.h>
#include <stdarg.h>

#define INVALID UINT32_C(0xffffffff)

lt_status fail(lt_error *error, lt_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    return status;
}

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

void print_text(FILE *stream, const char *text) {
    while (*text) {
        const char *start = text;
        uint32_t code = next_character(&text);
        if (code == INVALID || is_control(code))
            fputc('?', stream);
        else
            fwrite(start, 1, (size_t)(text - start), stream);
    }
}

void print_cell(const char *text, int width) {
    int64_t length = 0;
    for (const char *at = text; *at; length++)
        next_character(&at);
    if (length > width) {
        for (int64_t left = length; left > width - 2; left--)
            next_character(&text);
        fputs("..", stdout);
    }
    print_text(stdout, text);
    printf("%*s", length < width ? width - (int)length : 0, "");
}

void print_json_string(const char *text) {
    if (!text) {
        fputs("null", stdout);
        return;
    }
    putchar('"');
    while (*text) {
        const char *start = text;
        uint32_t code = next_character(&text);
        if (code == '"' || code == '\\')
            printf("\\%c", (char)code);
        else if (code == INVALID || is_control(code))
            printf("\\u%04" PRIx32, code == INVALID ? 0xfffd : code);
        else
            fwrite(start, 1, (size_t)(text - start), stdout);
    }
    putchar('"');
}

static phrase three_digits(double value, const char *unit) {
    phrase result;
    snprintf(result.text, sizeof result.text, "%.*f %s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, unit);
    return result;
}

phrase format_bytes(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) {
        phrase result;
        snprintf(result.text, sizeof result.text, "%" PRId64 " B", bytes);
        return result;
    }
    int unit = 0;
    double value = (double)bytes / 1024;
    for (; value >= 1024; unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

phrase format_seconds(double seconds) {
    return seconds >= 1      ? three_digits(seconds, "s")
           : seconds >= 1e-3 ? three_digits(seconds * 1e3, "ms")
                             : three_digits(seconds * 1e6, "us");
}

phrase format_shape(const lt_shape *shape) {
    phrase result = {"scalar"};
    size_t length = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64, axis ? "x" : "",
                                   shape->dims[axis]);
    return result;
}
