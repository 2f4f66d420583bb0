#include "values.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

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

lt_status parse_budget(const char *text, int64_t *budget, lt_error *error) {
    if (lt_parse_budget(text, budget, NULL) != LT_OK)
        return fail(error, LT_ERROR_USAGE, "--budget takes a size such as 64M, 1.5G or 500MB, or min; not '%s'", text);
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
