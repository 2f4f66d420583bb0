/* The library's allocators. All memory comes from a counting heap in whole pages, so what is counted is what is
 * resident, and what is no longer counted has gone back to the system. Small objects share pages through a zone. */
#ifndef LT_BASE_MEMORY_H
#define LT_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LT_MOST_SPARE_BYTES (INT64_C(4) << 20)

/* Small blocks that have been freed, and wait to be used again. Mapping a block and faulting its pages in takes several
 * times as long as filling it with a graph. Their heap still counts them, and they never take it past `ceiling`. */
typedef struct lt_spares {
    struct lt_spare *blocks[32]; /* a list for each number of pages, from 1 on */
    int64_t bytes;
    int64_t ceiling; /* It rises to whatever the heap needs without them, so by itself it never raises the peak. */
} lt_spares;

/* Zero-initialise to start. One thread uses a heap at a time. */
typedef struct lt_heap {
    int64_t live, peak;  /* bytes, in whole pages */
    int64_t allocations; /* the number of allocations attempted so far */
    int64_t fail_at;     /* for tests: the attempt, counted from 1, that fails; 0 for none */

    struct lt_heap *parent; /* optional; every allocation counts towards the parent too */

    /* Optional. Before an allocation that would take `live` past `ceiling`, the owner is asked to free `bytes` of its
     * caches. The allocation goes ahead whether or not it does. */
    void (*reclaim)(void *owner, int64_t bytes);
    void *owner;
    int64_t ceiling;

    lt_spares *spares; /* optional; they also serve the heaps below this one */
} lt_heap;

/* Sets the ceiling of the heap's spares, and gives back those that lie above it. With 0, none is left. */
void lt_heap_limit_spares(lt_heap *heap, int64_t ceiling);

/* Returns zeroed, page-aligned memory, or NULL. */
void *lt_heap_alloc(lt_heap *heap, int64_t bytes);
void lt_heap_free(lt_heap *heap, void *memory, int64_t bytes);

/* Returns what the heap counts for a block of this size. */
int64_t lt_heap_rounded(int64_t bytes);

/* A block that resizes in place, by committing and releasing the pages at its end. Zero-initialise to start. */
typedef struct lt_resizable_block {
    char *memory;
    int64_t bytes;    /* the size that the heap counts, in whole pages */
    int64_t capacity; /* the size of the address range that is reserved */
    int64_t intact;   /* for the owner to set; it falls to the number of first bytes that have kept their contents */
} lt_resizable_block;

/* Growing past the capacity moves the block and loses its contents. Size 0 frees it. Returns false without memory. */
bool lt_block_resize(lt_heap *heap, lt_resizable_block *block, int64_t bytes);

/* Frees a block that cannot grow to `bytes` in place. It then gets addresses for several times as much, if they are
 * free of charge. */
void lt_block_reserve(lt_heap *heap, lt_resizable_block *block, int64_t bytes);

/* A zone is a region allocator: it hands out objects by bumping a pointer, and frees them all together. ("Arena" is
 * kept for the memory of a plan's tensors.) Start one as `(lt_zone){.heap = heap}`. */
typedef struct lt_zone {
    lt_heap *heap;
    struct lt_chunk *chunks;
    int64_t bytes; /* taken from the heap */
} lt_zone;

/* Starts a zone that fills a buffer before it asks the heap, which spares a small zone the system calls. The buffer is
 * zeroed and aligned to LT_ALIGNMENT, and is not counted. */
lt_zone lt_zone_starting_in(lt_heap *heap, void *buffer, int64_t bytes);

/* Returns a zeroed array; or NULL without memory, or if the size overflows. An empty array is not NULL. It is aligned
 * to 16 bytes, or to LT_ALIGNMENT if it has 1 KiB or more. */
void *lt_zone_array(lt_zone *zone, int64_t count, size_t size);
void *lt_zone_copy(lt_zone *zone, const void *data, size_t bytes);
char *lt_zone_string(lt_zone *zone, const char *text, size_t length);

/* Makes room for one more item after `count`. Returns `items` or a larger copy of it, or NULL without memory. */
void *lt_zone_grow(lt_zone *zone, void *items, int count, int *capacity, size_t size);

/* Frees everything. The zone can be used again. */
void lt_zone_release(lt_zone *zone);

#define LT_NEW(zone, type, count) ((type *)lt_zone_array(zone, count, sizeof(type)))

#endif
