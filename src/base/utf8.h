/* Decodes UTF-8. Names from a model may hold any bytes, so invalid text is expected. */
#ifndef LT_BASE_UTF8_H
#define LT_BASE_UTF8_H

#include <stdbool.h>
#include <stdint.h>

#define LT_REPLACEMENT_CHARACTER 0xfffd

/* Returns the next code point and moves `text` past it. Where no valid sequence starts, it returns
 * LT_REPLACEMENT_CHARACTER and moves on by one byte. */
uint32_t lt_utf8_next(const char **text);

bool lt_is_utf8(const char *text);

/* True for a character that is unsafe to show: a control code, a line separator, a mark that changes the direction of
 * text, or the replacement for an invalid byte. */
bool lt_is_unprintable(uint32_t code);

#endif
