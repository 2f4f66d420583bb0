#include "base/memory.h"

#include <limits.h>
#include <string.h>

#include "base/integers.h"
#include "base/pages.h"
#include "base/sanitizer.h"

#define LARGEST_BLOCK (INT64_C(1) << 46)
#define LARGEST_CHUNK (128 * LT_KIB)
#define RESERVE_FACTOR 4

/* ---- Heaps ---- */

struct lt_spare {
    struct lt_spare *next;
};

int64_t lt_heap_rounded(int64_t bytes) {
    return lt_round_up(lt_max(bytes, 1), lt_page_bytes());
}

static void count(lt_heap *heap, int64_t bytes, const lt_heap *end) {
    for (; heap != end; heap = heap->parent) {
        heap->live += bytes;
        heap->peak = lt_max(heap->peak, heap->live);
    }
}

/* The heap whose spares serve this one, or NULL. */
static lt_heap *recycler_of(lt_heap *heap) {
    while (heap && !heap->spares)
        heap = heap->parent;
    return heap;
}

/* NULL if blocks of this size are not kept. */
static struct lt_spare **list_of(const lt_heap *recycler, int64_t bytes) {
    int64_t pages = bytes / lt_page_bytes();
    return recycler && pages <= LT_COUNT(recycler->spares->blocks) ? &recycler->spares->blocks[pages - 1] : NULL;
}

static char *take_spare(lt_heap *recycler, struct lt_spare **list, int64_t bytes) {
    struct lt_spare *spare = *list;
    *list = spare->next;
    recycler->spares->bytes -= bytes;
    LT_UNPOISON(spare, bytes);
    return (char *)spare;
}

/* The largest go first, since each takes a system call. */
static void release_spares(lt_heap *heap, int64_t most_live) {
    for (int pages = LT_COUNT(heap->spares->blocks); pages > 0 && heap->live > most_live; pages--)
        for (struct lt_spare **list = &heap->spares->blocks[pages - 1]; *list && heap->live > most_live;) {
            int64_t bytes = pages * lt_page_bytes();
            lt_pages_unmap(take_spare(heap, list, bytes), bytes);
            count(heap, -bytes, NULL);
        }
}

void lt_heap_limit_spares(lt_heap *heap, int64_t ceiling) {
    heap->spares->ceiling = ceiling;
    release_spares(heap, ceiling);
}

/* False only for a failure that a test injects. */
static bool attempt(lt_heap *heap) {
    for (; heap; heap = heap->parent)
        if (++heap->allocations == heap->fail_at)
            return false;
    return true;
}

static void make_room_among_spares(lt_heap *heap, int64_t bytes) {
    lt_spares *spares = heap->spares;
    spares->ceiling = lt_max(spares->ceiling, heap->live - spares->bytes + bytes);
    release_spares(heap, (heap->reclaim ? lt_min(spares->ceiling, heap->ceiling) : spares->ceiling) - bytes);
}

/* Lets each heap give up memory before it takes more from the system. What an owner frees may become a spare. */
static void make_room(lt_heap *heap, int64_t bytes) {
    for (; heap; heap = heap->parent) {
        int64_t excess = heap->live - (heap->spares ? heap->spares->bytes : 0) + bytes - heap->ceiling;
        if (heap->reclaim && excess > 0)
            heap->reclaim(heap->owner, excess);
        if (heap->spares)
            make_room_among_spares(heap, bytes);
    }
}

void *lt_heap_alloc(lt_heap *heap, int64_t bytes) {
    if (bytes < 0 || bytes > LARGEST_BLOCK || !attempt(heap))
        return NULL;
    int64_t rounded = lt_heap_rounded(bytes);
    lt_heap *recycler = recycler_of(heap);
    struct lt_spare **list = list_of(recycler, rounded);
    char *memory;
    if (list && *list) {
        memory = memset(take_spare(recycler, list, rounded), 0, (size_t)bytes);
        count(heap, rounded, recycler);
    } else {
        make_room(heap, rounded);
        if (!(memory = lt_pages_map(rounded, true)))
            return NULL;
        count(heap, rounded, NULL);
    }
    LT_POISON(memory + bytes, rounded - bytes);
    return memory;
}

void lt_heap_free(lt_heap *heap, void *memory, int64_t bytes) {
    if (!memory)
        return;
    int64_t rounded = lt_heap_rounded(bytes);
    lt_heap *recycler = recycler_of(heap);
    struct lt_spare **list = list_of(recycler, rounded), *spare = memory;
    bool kept =
        list && recycler->live <= recycler->spares->ceiling && recycler->spares->bytes + rounded <= LT_MOST_SPARE_BYTES;
    count(heap, -rounded, kept ? recycler : NULL);
    LT_UNPOISON(memory, rounded);
    if (!kept) {
        lt_pages_unmap(memory, rounded);
        return;
    }
    recycler->spares->bytes += rounded;
    spare->next = *list;
    *list = spare;
    LT_POISON(spare + 1, rounded - (int64_t)sizeof *spare);
}

/* ---- Resizable blocks ---- */

static void free_block(lt_heap *heap, lt_resizable_block *block) {
    if (block->memory)
        lt_pages_unmap(block->memory, block->capacity);
    count(heap, -block->bytes, NULL);
    *block = (lt_resizable_block){0};
}

static void shrink_block(lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    if (!lt_pages_decommit(block->memory + bytes, block->bytes - bytes)) {
        free_block(heap, block);
        return;
    }
    count(heap, bytes - block->bytes, NULL);
    block->bytes = bytes;
    block->intact = lt_min(block->intact, bytes);
}

static bool grow_block(lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    if (bytes > block->capacity)
        free_block(heap, block);
    if (!attempt(heap))
        return false;
    make_room(heap, bytes - block->bytes);
    if (!block->memory) {
        block->memory = lt_pages_map(bytes, false);
        block->capacity = block->memory ? bytes : 0;
    }
    if (!block->memory || !lt_pages_commit(block->memory, bytes))
        return false;
    count(heap, bytes - block->bytes, NULL);
    block->bytes = bytes;
    return true;
}

bool lt_block_resize(lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    if (bytes <= 0) {
        free_block(heap, block);
        return true;
    }
    if (bytes > LARGEST_BLOCK)
        return false;
    bytes = lt_heap_rounded(bytes);
    if (bytes < block->bytes)
        shrink_block(heap, block, bytes);
    return bytes == block->bytes || grow_block(heap, block, bytes);
}

void lt_block_reserve(lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    if (bytes <= block->capacity || bytes > LARGEST_BLOCK || !lt_addresses_are_free())
        return;
    free_block(heap, block);
    int64_t capacity = lt_heap_rounded(RESERVE_FACTOR * bytes);
    block->memory = lt_pages_map(capacity, false);
    block->capacity = block->memory ? capacity : 0;
}

/* ---- Zones ---- */

/* The header of one block from the heap. A zone's first chunk is the one that is being filled. */
struct lt_chunk {
    struct lt_chunk *next;
    int64_t size, used;
    bool borrowed; /* True if it lies in a buffer of the zone's owner, and not on the heap. */
};

static int64_t free_bytes_in(const struct lt_chunk *chunk) {
    return chunk->size - chunk->used;
}

/* A chunk is at most a quarter of the zone so far, which bounds the unused tail, or as large as one big object needs.
 * The usual sizes are powers of two, so that one zone's spare chunks suit the next. */
static struct lt_chunk *add_chunk(lt_zone *zone, int64_t bytes) {
    int64_t needed = LT_ALIGNMENT + LT_RED_ZONE + bytes;
    int64_t usual = LARGEST_CHUNK;
    while (usual > zone->bytes / 4)
        usual /= 2;
    int64_t size = lt_heap_rounded(needed > usual / 4 ? needed : usual);
    struct lt_chunk *chunk = lt_heap_alloc(zone->heap, size);
    if (!chunk)
        return NULL;
    *chunk = (struct lt_chunk){.size = size, .used = sizeof *chunk};
    LT_POISON(chunk + 1, free_bytes_in(chunk));
    zone->bytes += size;

    struct lt_chunk **link = &zone->chunks;
    if (*link && free_bytes_in(*link) > size - needed)
        link = &(*link)->next;
    chunk->next = *link;
    *link = chunk;
    return chunk;
}

lt_zone lt_zone_starting_in(lt_heap *heap, void *buffer, int64_t bytes) {
    struct lt_chunk *chunk = buffer;
    *chunk = (struct lt_chunk){.size = bytes, .used = sizeof *chunk, .borrowed = true};
    return (lt_zone){.heap = heap, .chunks = chunk};
}

static void *take(struct lt_chunk *chunk, int64_t bytes) {
    int64_t alignment = bytes >= LT_KIB ? LT_ALIGNMENT : 16, start = (chunk->used + alignment - 1) & -alignment;
    if (start + bytes + LT_RED_ZONE > chunk->size)
        return NULL;
    chunk->used = start + bytes + LT_RED_ZONE;
    LT_UNPOISON((char *)chunk + start, bytes);
    return (char *)chunk + start;
}

void *lt_zone_array(lt_zone *zone, int64_t count, size_t size) {
    int64_t bytes;
    if (count < 0 || __builtin_mul_overflow(count, size, &bytes) || bytes > LARGEST_BLOCK)
        return NULL;
    void *memory = zone->chunks ? take(zone->chunks, bytes) : NULL;
    if (memory)
        return memory;
    struct lt_chunk *chunk = add_chunk(zone, bytes);
    return chunk ? take(chunk, bytes) : NULL;
}

void *lt_zone_copy(lt_zone *zone, const void *data, size_t bytes) {
    void *copy = lt_zone_array(zone, 1, bytes);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *lt_zone_string(lt_zone *zone, const char *text, size_t length) {
    char *copy = length < SIZE_MAX ? lt_zone_array(zone, 1, length + 1) : NULL;
    return copy && length ? memcpy(copy, text, length) : copy;
}

void *lt_zone_grow(lt_zone *zone, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        return NULL;
    int larger = count < 2 ? 4 : 2 * count;
    void *copy = lt_zone_array(zone, larger, size);
    if (!copy)
        return NULL;
    if (count)
        memcpy(copy, items, (size_t)count * size);
    *capacity = larger;
    return copy;
}

void lt_zone_release(lt_zone *zone) {
    /* The zone itself may lie in one of its chunks. */
    lt_zone old = *zone;
    *zone = (lt_zone){.heap = old.heap};
    while (old.chunks) {
        struct lt_chunk *chunk = old.chunks;
        old.chunks = chunk->next;
        if (!chunk->borrowed)
            lt_heap_free(old.heap, chunk, chunk->size);
    }
}
