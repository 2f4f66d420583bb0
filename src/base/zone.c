#include <limits.h>
#include <string.h>

#include "base/integers.h"
#include "base/memory.h"
#include "base/sanitizer.h"

#define LARGEST_CHUNK (128 * LT_KIB)
#define LARGEST_OBJECT (INT64_C(1) << 46)

/* The head of a block from the heap. The first chunk of a zone is the one being filled. */
struct lt_chunk {
    struct lt_chunk *next;
    int64_t size, used;
};

static int64_t room_in(const struct lt_chunk *chunk) {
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
    LT_POISON(chunk + 1, room_in(chunk));
    zone->bytes += size;

    struct lt_chunk **link = &zone->chunks;
    if (*link && room_in(*link) > size - needed)
        link = &(*link)->next;
    chunk->next = *link;
    *link = chunk;
    return chunk;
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
    if (count < 0 || (size && (uint64_t)count > LARGEST_OBJECT / size))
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
        lt_heap_free(old.heap, chunk, chunk->size);
    }
}
