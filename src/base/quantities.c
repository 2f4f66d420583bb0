/* Reads and writes sizes and times for people. The command and Python both use these. None depends on the locale. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

#define LARGEST_BUDGET 0x1p62

/* ---- Formatting ---- */

static const char *three_digits(double value, const char *unit, char *text) {
    int decimals = value < 9.995 ? 2 : value < 99.95, scale = decimals == 2 ? 100 : 10;
    int64_t digits = llrint(decimals ? value * scale : value);
    if (decimals)
        (void)snprintf(text, LT_QUANTITY_SIZE, "%d.%0*d %s", (int)digits / scale, decimals, (int)digits % scale, unit);
    else
        (void)snprintf(text, LT_QUANTITY_SIZE, "%" PRId64 " %s", digits, unit);
    return text;
}

const char *lt_format_bytes(int64_t bytes, char *text) {
    static const char units[][4] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) {
        (void)snprintf(text, LT_QUANTITY_SIZE, "%" PRId64 " B", bytes);
        return text;
    }
    int unit = 0;
    double value = (double)bytes / 1024;
    for (; value >= 1024; unit++)
        value /= 1024;
    return three_digits(value, units[unit], text);
}

const char *lt_format_seconds(double seconds, char *text) {
    seconds = fmin(fmax(seconds, 0), 1e18);
    return seconds >= 1      ? three_digits(seconds, "s", text)
           : seconds >= 1e-3 ? three_digits(seconds * 1e3, "ms", text)
                             : three_digits(seconds * 1e6, "us", text);
}

/* ---- Parsing ---- */

/* tolower would follow the locale. */
static char lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

static bool equals_in_any_case(const char *text, const char *lower_case) {
    while (*text && lower(*text) == *lower_case)
        text++, lower_case++;
    return !*text && !*lower_case;
}

/* Reads digits with at most one decimal point, and moves `text` past them. Returns NaN if there is no digit. */
static double read_decimal(const char **text) {
    const char *start = *text, *point = NULL;
    double digits = 0, scale = 1;
    for (; (**text >= '0' && **text <= '9') || (**text == '.' && !point); ++*text) {
        if (**text == '.') {
            point = *text;
        } else if (!point || scale < 1e22) { /* the largest power of ten that a double holds exactly */
            digits = digits * 10 + (**text - '0');
            scale *= point ? 10 : 1;
        }
    }
    return *text - start > (point != NULL) ? digits / scale : NAN;
}

/* K, KiB, M, MiB and so on are powers of two, and KB, MB and so on of ten. Returns NaN for any other unit. */
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "kmgt";
    if (!*unit || equals_in_any_case(unit, "b"))
        return 1;
    const char *prefix = strchr(prefixes, lower(*unit));
    bool decimal = equals_in_any_case(unit + 1, "b"), binary = !unit[1] || equals_in_any_case(unit + 1, "ib");
    if (!prefix || (!decimal && !binary))
        return NAN;
    double bytes = 1;
    for (const char *each = prefixes; each <= prefix; each++)
        bytes *= decimal ? 1000 : 1024;
    return bytes;
}

lt_status lt_parse_budget(const char *text, int64_t *budget_bytes, lt_error *error) {
    if (!text || !budget_bytes)
        return lt_fail(error, LT_ERROR_USAGE, "lt_parse_budget needs a text and a place for the result");
    if (equals_in_any_case(text, "min")) {
        *budget_bytes = LT_BUDGET_SMALLEST;
        return LT_OK;
    }
    const char *unit = text;
    double bytes = read_decimal(&unit);
    bytes *= unit_bytes(unit + (*unit == ' '));
    if (isnan(bytes) || bytes > LARGEST_BUDGET)
        return lt_fail(error, LT_ERROR_USAGE, "a budget is a size such as 64M, 1.5G or 500MB, or min; not '%s'", text);
    /* In lt_session_options 0 means the default, whereas a budget of nothing has to be refused as too small. */
    *budget_bytes = bytes < 1 ? 1 : (int64_t)bytes;
    return LT_OK;
}
