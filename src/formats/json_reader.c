#include "formats/json_reader.h"

#include <string.h>

#include "base/utf8.h"

#define DIGITS "0123456789"

static bool expect(lt_json_reader *json, bool holds, const char *what) {
    if (!holds && !json->expected)
        json->expected = what;
    return !json->expected;
}

static char peek(lt_json_reader *json) {
    if (json->expected)
        return '\0';
    json->at += strspn(json->at, " \t\r\n");
    return *json->at;
}

static bool take(lt_json_reader *json, const char *word) {
    bool found = peek(json) && strncmp(json->at, word, strlen(word)) == 0;
    json->at += found ? strlen(word) : 0;
    return found;
}

void lt_json_open(lt_json_reader *json, char bracket) {
    json->opened = expect(json, take(json, (char[]){bracket, '\0'}), bracket == '{' ? "an object" : "a list");
}

static bool next(lt_json_reader *json, const char *close) {
    bool first = json->opened;
    json->opened = false;
    return !take(json, close) && expect(json, first || take(json, ","), "a comma or a closing bracket");
}

const char *lt_json_next_key(lt_json_reader *json) {
    const char *key = next(json, "}") ? lt_json_string(json) : NULL;
    return key && expect(json, take(json, ":"), "a colon") ? key : NULL;
}

bool lt_json_next_item(lt_json_reader *json) {
    return next(json, "]");
}

/* Returns the UTF-16 code unit of the "\uXXXX" at `text`, or -1 if there is none. */
static long escaped_unit(const char *text) {
    static const char hex[] = DIGITS "abcdef";
    if (text[0] != '\\' || text[1] != 'u' || strspn(text + 2, DIGITS "abcdefABCDEF") < 4)
        return -1;
    long unit = 0;
    for (int i = 2; i < 6; i++)
        unit = unit * 16 + (strchr(hex, text[i] | 0x20) - hex);
    return unit;
}

static char *put_utf8(char *out, long code) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

static const char escapes[] = "\"\\/bfnrt", escaped[] = "\"\\/\b\f\n\r\t";

/* Consumes an escape sequence, or a surrogate pair of them, and returns its code point. */
static long take_escape(lt_json_reader *json) {
    const char *simple = json->at[1] ? strchr(escapes, json->at[1]) : NULL;
    if (simple) {
        json->at += 2;
        return escaped[simple - escapes];
    }
    long code = escaped_unit(json->at);
    long low = code >= 0xd800 && code < 0xdc00 ? escaped_unit(json->at + 6) : -1;
    bool pair = low >= 0xdc00 && low < 0xe000;
    if (!expect(json, pair || (code > 0 && (code < 0xd800 || code >= 0xe000)), "an escaped character other than zero"))
        return 0;
    json->at += pair ? 12 : 6;
    return pair ? 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00) : code;
}

const char *lt_json_string(lt_json_reader *json) {
    if (!expect(json, take(json, "\""), "a string"))
        return "";
    char *start = json->at, *out = start;
    while (*json->at != '"' && expect(json, (unsigned char)*json->at >= ' ', "the end of a string")) {
        if (*json->at == '\\')
            out = put_utf8(out, take_escape(json));
        else
            *out++ = *json->at++;
    }
    if (json->expected)
        return "";
    json->at++;
    *out = '\0';
    return expect(json, lt_is_utf8(start), "the end of a string in UTF-8") ? start : "";
}

int64_t lt_json_count(lt_json_reader *json) {
    size_t digits = peek(json) ? strspn(json->at, DIGITS) : 0;
    if (!expect(json, digits > 0 && digits <= 18, "a number from 0 to 10^18"))
        return 0;
    int64_t count = 0;
    while (digits-- > 0)
        count = count * 10 + (*json->at++ - '0');
    return count;
}

bool lt_json_null(lt_json_reader *json) {
    return take(json, "null");
}

static void skip_nested(lt_json_reader *json, int depth) {
    char first = peek(json);
    if (first == '"') {
        lt_json_string(json);
    } else if (first == '{' || first == '[') {
        expect(json, depth < LT_JSON_MAX_NESTING, "a value that is nested no deeper");
        lt_json_open(json, first);
        while (first == '{' ? lt_json_next_key(json) != NULL : lt_json_next_item(json))
            skip_nested(json, depth + 1);
    } else if (!take(json, "true") && !take(json, "false") && !lt_json_null(json)) {
        size_t length = strspn(json->at, DIGITS "+-.eE");
        json->at += expect(json, length > 0, "a value") ? length : 0;
    }
}

void lt_json_skip(lt_json_reader *json) {
    skip_nested(json, 0);
}

void lt_json_finish(lt_json_reader *json, const char *end) {
    peek(json);
    expect(json, json->at == end, "nothing more");
}
