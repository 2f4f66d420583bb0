/* Reads the kernel's text files, without the memory that stdio would allocate. */
#ifndef LT_BASE_LINUX_LINES_H
#define LT_BASE_LINUX_LINES_H

#include <stdbool.h>
#include <stdint.h>

#define LT_LINE_BYTES 1024

/* Offers each line, which it may change, until `accept` takes one. Longer lines are passed over. False also where the
 * file cannot be read. */
bool lt_find_line(const char *folder, const char *name, bool (*accept)(char *line, void *context), void *context);

/* The number in a column, counted from 0, of what follows `key` in the first line that begins with it. -1 where there
 * is none, as for "max". */
int64_t lt_read_number(const char *folder, const char *name, const char *key, int column);

#endif
