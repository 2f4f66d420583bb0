#include "report/render/columns.h"

#include <string.h>

#include "base/integers.h"
#include "base/utf8.h"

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
        columns += columns_of(lt_utf8_next(&text));
    return (int)lt_min(columns, INT32_MAX);
}

const char *lt_start_within(const char *text, int columns) {
    for (const char *next = text; *next && (columns -= columns_of(lt_utf8_next(&next))) >= 0;)
        text = next;
    return text;
}

const char *lt_end_within(const char *text, int columns) {
    for (int left = lt_columns(text); left > columns && *text;)
        left -= columns_of(lt_utf8_next(&text));
    return text;
}

void lt_put_printable(lt_writer *out, const char *text, const char *end) {
    while (text < end) {
        const char *start = text;
        if (lt_is_unprintable(lt_utf8_next(&text)))
            lt_put_text(out, "?");
        else
            lt_put_bytes(out, start, text - start);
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
