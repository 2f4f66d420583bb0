/* Reads the kernel's text files, without the memory that stdio would allocate. */
#ifndef LT_BASE_LINUX_LINES_H
#define LT_BASE_LINUX_LINES_H

#include <stdbool.h>
#include <stdint.h>

#define LT_LINE_BYTES 1024

/* Passes each line to `accept`, which may modify it, until that returns true. Lines longer than LT_LINE_BYTES are
 * skipped. Returns false if no line is accepted, or if the file cannot be read. */
bool lt_find_line(const char *folder, const char *name, bool (*accept)(char *line, void *context), void *context);

/* Finds the first line that begins with `key`, and returns the number in `column`, counted from 0 after the key.
 * Returns -1 if there is no such number, as for "max". */
int64_t lt_read_number(const char *folder, const char *name, const char *key, int column);

#endif
