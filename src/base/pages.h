/* The system's pages, beneath the heap. Addresses and sizes are in whole pages. */
#ifndef LT_BASE_PAGES_H
#define LT_BASE_PAGES_H

#include <stdbool.h>
#include <stdint.h>

int64_t lt_page_bytes(void);

/* False if reserved addresses count against a limit, as memory does. */
bool lt_addresses_are_free(void);

/* Reserves a range of addresses, or returns NULL. Unless `usable` is true, it has no memory until lt_pages_commit. */
char *lt_pages_map(int64_t bytes, bool usable);
void lt_pages_unmap(char *range, int64_t bytes);

/* Makes part of a range usable. Pages that were usable already keep their contents, and the others are zero. */
bool lt_pages_commit(char *first, int64_t bytes);

/* Gives the memory back at once, and keeps the addresses. If it returns false, the caller unmaps the whole range. */
bool lt_pages_decommit(char *first, int64_t bytes);

#endif
