/* Parses the values of options. `option` is the name that an error message uses. */
#ifndef CLI_VALUES_H
#define CLI_VALUES_H

#include "lowtide.h"

/* The values of an option that may be repeated. */
typedef struct word_list {
    const char **words;
    int count;
} word_list;

/* The first reads a whole number without a sign, and the second a finite number that is not negative. Both move
 * `text` past it. */
bool read_number(const char **text, int64_t *number);
bool read_real(const char **text, double *value);

/* A number from 1 to `most`. */
lt_status parse_count(const char *option, const char *text, int most, int *count, lt_error *error);

/* Both refuse a negative number. parse_positive also refuses 0, which to the library would mean the default. */
lt_status parse_real(const char *option, const char *text, double *value, lt_error *error);
lt_status parse_positive(const char *option, const char *text, double *value, lt_error *error);

/* Sets `chosen` to the place of `text` in `choices`, which are separated by '|'. */
lt_status parse_choice(const char *option, const char *choices, const char *text, int *chosen, lt_error *error);

/* "64M", "500MB" or "min". */
lt_status parse_budget(const char *text, int64_t *budget, lt_error *error);

/* "1x3x224x224" or "scalar". */
bool parse_shape(const char *text, lt_shape *shape);

#endif
