#define _POSIX_C_SOURCE 200809L
#include "values.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "text.h"

bool read_number(const char **text, int64_t *number) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    errno = 0;
    *number = strtoll(*text, &end, 10);
    *text = end;
    return errno == 0;
}

lt_status parse_count(const char *option, const char *text, int most, int *count, lt_error *error) {
    const char *end = text;
    int64_t number;
    if (!read_number(&end, &number) || *end || number < 1 || number > most)
        return fail(error, LT_ERROR_USAGE, "%s takes a number from 1 to %d, not '%s'", option, most, text);
    *count = (int)number;
    return LT_OK;
}

bool read_real(const char **text, double *value) {
    char *end;
    *value = strtod(*text, &end);
    bool read = end > *text && isfinite(*value) && *value >= 0;
    *text = end;
    return read;
}

lt_status parse_real(const char *option, const char *text, double *value, lt_error *error) {
    const char *end = text;
    if (!read_real(&end, value) || *end)
        return fail(error, LT_ERROR_USAGE, "%s takes a number that is not negative, not '%s'", option, text);
    return LT_OK;
}

lt_status parse_positive(const char *option, const char *text, double *value, lt_error *error) {
    if (parse_real(option, text, value, error) != LT_OK || *value == 0)
        return fail(error, LT_ERROR_USAGE, "%s takes a positive number, not '%s'", option, text);
    return LT_OK;
}

lt_status parse_choice(const char *option, const char *choices, const char *text, int *chosen, lt_error *error) {
    const char *at = choices;
    for (*chosen = 0; *at; ++*chosen) {
        size_t length = strcspn(at, "|");
        if (length == strlen(text) && strncmp(at, text, length) == 0)
            return LT_OK;
        at += length + (at[length] != '\0');
    }
    return fail(error, LT_ERROR_USAGE, "%s takes %s, not '%s'", option, choices, text);
}

/* K, KiB, M, MiB and so on are powers of two, and KB, MB and so on of ten. Returns 0 for anything else. */
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "kmgt";
    if (!*unit || strcasecmp(unit, "b") == 0)
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    double base = strcasecmp(unit + 1, "b") == 0 ? 1000 : !unit[1] || strcasecmp(unit + 1, "ib") == 0 ? 1024 : 0;
    double bytes = prefix ? base : 0;
    for (const char *smaller = prefixes; prefix && smaller < prefix; smaller++)
        bytes *= base;
    return bytes;
}

lt_status parse_budget(const char *text, int64_t *budget, lt_error *error) {
    if (strcasecmp(text, "min") == 0) {
        *budget = LT_BUDGET_SMALLEST;
        return LT_OK;
    }
    char *end;
    double number = strtod(text, &end);
    bool plain = end > text && end == text + strspn(text, "0123456789.");
    double unit = plain ? unit_bytes(end + (*end == ' ')) : 0;
    if (unit == 0 || number * unit > 0x1p62)
        return fail(error, LT_ERROR_USAGE, "--budget takes a size such as 64M, 1.5G or 500MB, or min; not '%s'", text);
    /* To the library 0 means the default, but a budget of nothing is to be refused. */
    *budget = number * unit < 1 ? 1 : (int64_t)(number * unit);
    return LT_OK;
}

bool parse_shape(const char *text, lt_shape *shape) {
    *shape = (lt_shape){0};
    if (strcmp(text, "scalar") == 0)
        return true;
    while (shape->rank < LT_MAX_RANK && read_number(&text, &shape->dims[shape->rank++])) {
        if (!*text)
            return true;
        if (!strchr("xX,", *text++))
            break;
    }
    return false;
}
