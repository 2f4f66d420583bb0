/* All memory comes from a counting heap in whole pages, so what is counted is what is resident, and what is freed
 * goes back to the system at once. Small objects share pages through a zone. */
#ifndef LT_BASE_MEMORY_H
#define LT_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zero-initialise to start. One thread uses a heap at a time. */
typedef struct lt_heap {
    int64_t live, peak;  /* bytes, in whole pages */
    int64_t allocations; /* attempted so far */
    int64_t fail_at;     /* for tests: the attempt, counted from 1, that fails; 0 for none */

    struct lt_heap *parent; /* optional; also counts all that this one does */

    /* Optional. Asked to free `bytes` of what can be made again, before an allocation that would pass `ceiling`. */
    void (*reclaim)(void *owner, int64_t bytes);
    void *owner;
    int64_t ceiling;
} lt_heap;

/* Zeroed, page-aligned memory, or NULL. */
void *lt_heap_alloc(lt_heap *heap, int64_t bytes);
void lt_heap_free(lt_heap *heap, void *memory, int64_t bytes);

/* What the heap counts for a block of this size. */
int64_t lt_heap_rounded(int64_t bytes);

/* A block that grows and shrinks at its end, and so keeps the pages that it already has. Zero-initialise to start. */
typedef struct lt_elastic {
    char *memory;
    int64_t bytes;    /* counted, in whole pages */
    int64_t capacity; /* of its address range */
} lt_elastic;

/* Growing past the capacity moves the block and loses its contents. A size of 0 frees it. False without memory. */
bool lt_elastic_resize(lt_heap *heap, lt_elastic *block, int64_t bytes);

/* Objects that are freed together. Start one as `(lt_zone){.heap = heap}`. */
typedef struct lt_zone {
    lt_heap *heap;
    struct lt_chunk *chunks;
    int64_t bytes; /* taken from the heap */
} lt_zone;

/* A zeroed array, or NULL, also when the size overflows. An empty array is not NULL. Aligned to 16 bytes, and to
 * LT_ALIGNMENT from 1 KiB up. */
void *lt_zone_array(lt_zone *zone, int64_t count, size_t size);
void *lt_zone_copy(lt_zone *zone, const void *data, size_t bytes);
char *lt_zone_string(lt_zone *zone, const char *text, size_t length);

/* Returns `items`, or a larger copy of it, with room for one more than `count`; NULL without memory. */
void *lt_zone_grow(lt_zone *zone, void *items, int count, int *capacity, size_t size);

/* Frees everything. The zone can be used again. */
void lt_zone_release(lt_zone *zone);

#define LT_NEW(zone, type, count) ((type *)lt_zone_array(zone, count, sizeof(type)))

#endif
