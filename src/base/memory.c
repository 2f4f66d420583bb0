#include "base/memory.h"

#include <limits.h>
#include <string.h>

#include "base/integers.h"
#include "base/pages.h"
#include "base/sanitizer.h"

#define LARGEST_BLOCK (INT64_C(1) << 46)
#define LARGEST_CHUNK (128 * LT_KIB)

/* ---- Heaps ---- */

int64_t lt_heap_rounded(int64_t bytes) {
    return lt_round_up(lt_max(bytes, 1), lt_page_bytes());
}

/* Lets each heap reclaim memory before an allocation. Returns false only for a failure that a test injects. */
static bool admit(lt_heap *heap, int64_t bytes) {
    for (; heap; heap = heap->parent) {
        if (++heap->allocations == heap->fail_at)
            return false;
        if (heap->reclaim && heap->live + bytes > heap->ceiling)
            heap->reclaim(heap->owner, heap->live + bytes - heap->ceiling);
    }
    return true;
}

static void count(lt_heap *heap, int64_t bytes) {
    for (; heap; heap = heap->parent) {
        heap->live += bytes;
        heap->peak = lt_max(heap->peak, heap->live);
    }
}

void *lt_heap_alloc(lt_heap *heap, int64_t bytes) {
    if (bytes < 0 || bytes > LARGEST_BLOCK)
        return NULL;
    int64_t rounded = lt_heap_rounded(bytes);
    char *memory = admit(heap, rounded) ? lt_pages_map(rounded, true) : NULL;
    if (!memory)
        return NULL;
    LT_POISON(memory + bytes, rounded - bytes);
    count(heap, rounded);
    return memory;
}

void lt_heap_free(lt_heap *heap, void *memory, int64_t bytes) {
    if (!memory)
        return;
    int64_t rounded = lt_heap_rounded(bytes);
    count(heap, -rounded);
    LT_UNPOISON(memory, rounded);
    lt_pages_unmap(memory, rounded);
}

/* ---- Resizable blocks ---- */

static void free_block(lt_heap *heap, lt_resizable_block *block) {
    if (block->memory)
        lt_pages_unmap(block->memory, block->capacity);
    count(heap, -block->bytes);
    *block = (lt_resizable_block){0};
}

static void shrink_block(lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    if (!lt_pages_decommit(block->memory + bytes, block->bytes - bytes)) {
        free_block(heap, block);
        return;
    }
    count(heap, bytes - block->bytes);
    block->bytes = bytes;
}

static bool grow_block(lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    if (bytes > block->capacity)
        free_block(heap, block);
    if (!admit(heap, bytes - block->bytes))
        return false;
    if (!block->memory) {
        block->memory = lt_pages_map(bytes, false);
        block->capacity = block->memory ? bytes : 0;
    }
    if (!block->memory || !lt_pages_commit(block->memory, bytes))
        return false;
    count(heap, bytes - block->bytes);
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

/* A chunk is a quarter of the zone so far, which bounds the unused tail, or as large as one big object needs. */
static struct lt_chunk *add_chunk(lt_zone *zone, int64_t bytes) {
    int64_t needed = LT_ALIGNMENT + LT_RED_ZONE + bytes;
    int64_t usual = lt_min(zone->bytes / 4, LARGEST_CHUNK);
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
    int64_t start = lt_round_up(chunk->used, bytes >= LT_KIB ? LT_ALIGNMENT : 16);
    if (start + bytes + LT_RED_ZONE > chunk->size)
        return NULL;
    chunk->used = start + bytes + LT_RED_ZONE;
    LT_UNPOISON((char *)chunk + start, bytes);
    return (char *)chunk + start;
}

void *lt_zone_array(lt_zone *zone, int64_t count, size_t size) {
    if (count < 0 || (size && (uint64_t)count > LARGEST_BLOCK / size))
        return NULL;
    int64_t bytes = count * (int64_t)size;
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
