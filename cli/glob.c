#include "glob.h"

#include <stddef.h>

static unsigned char take_byte(const char **pattern) {
    if (**pattern == '\\' && (*pattern)[1])
        ++*pattern;
    return (unsigned char)*(*pattern)++;
}

/* Matches `byte` against the set that starts after a '['. Returns the text after its ']', or NULL if there is none. */
static const char *take_set(const char *set, unsigned char byte, bool *matches) {
    bool inverted = *set == '!' || *set == '^', inside = false;
    set += inverted;
    for (const char *first = set; *set != ']' || set == first;) {
        if (!*set)
            return NULL;
        unsigned char low = take_byte(&set), high = low;
        if (set[0] == '-' && set[1] && set[1] != ']') {
            set++;
            high = take_byte(&set);
        }
        inside |= low <= byte && byte <= high;
    }
    *matches = inside != inverted;
    return set + 1;
}

/* Moves past one item other than a star, and returns whether it stands for `byte`. */
static bool take_item(const char **pattern, unsigned char byte) {
    bool matches = true;
    const char *next = **pattern == '?'   ? *pattern + 1
                       : **pattern == '[' ? take_set(*pattern + 1, byte, &matches)
                                          : NULL;
    if (!next)
        return take_byte(pattern) == byte;
    *pattern = next;
    return matches;
}

/* After a mismatch only the latest star has to take one more byte. */
bool glob_matches(const char *pattern, const char *text) {
    const char *after_star = NULL, *star_end = text;
    while (*text || *pattern == '*') {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = text;
        } else if (*pattern && take_item(&pattern, (unsigned char)*text)) {
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++star_end;
        } else {
            return false;
        }
    }
    return !*pattern;
}
