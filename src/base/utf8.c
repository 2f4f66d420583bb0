#include "base/utf8.h"

uint32_t lt_utf8_next(const char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return LT_REPLACEMENT_CHARACTER;
    int more = bytes[0] < 0xe0 ? 1 : bytes[0] < 0xf0 ? 2 : 3;
    uint32_t code = bytes[0] & (0x3fU >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return LT_REPLACEMENT_CHARACTER;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return LT_REPLACEMENT_CHARACTER;
    *text += more;
    return code;
}

bool lt_is_utf8(const char *text) {
    while (*text) {
        const char *start = text;
        /* A replacement character that is really in the text takes three bytes. */
        if (lt_utf8_next(&text) == LT_REPLACEMENT_CHARACTER && text == start + 1)
            return false;
    }
    return true;
}

bool lt_is_unprintable(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == LT_REPLACEMENT_CHARACTER;
}
