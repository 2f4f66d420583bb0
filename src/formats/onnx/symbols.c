#include "formats/onnx/symbols.h"

#include <stdbool.h>
#include <string.h>

/* FNV-1a. Its high half is the better mixed. */
static uint32_t hash_of(const unsigned char *bytes, int length) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (int i = 0; i < length; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return (uint32_t)(hash ^ hash >> 32);
}

/* The bucket that holds these bytes, or the free one that would. */
static int *bucket_of(const lt_symbols *symbols, const void *bytes, int length) {
    uint32_t mask = 2 * (uint32_t)symbols->capacity - 1;
    for (uint32_t at = hash_of(bytes, length);; at++) {
        int *bucket = &symbols->buckets[at & mask];
        if (*bucket == 0)
            return bucket;
        const lt_symbol *symbol = &symbols->items[*bucket - 1];
        if (symbol->length == length && memcmp(symbol->text, bytes, (size_t)length) == 0)
            return bucket;
    }
}

/* The items and the buckets share a block of the heap, so that growing gives the old one back. */
static int64_t block_bytes(int capacity) {
    return capacity * (int64_t)(sizeof(lt_symbol) + 2 * sizeof(int));
}

static bool grow(lt_symbols *symbols) {
    if (symbols->capacity > INT32_MAX / 4)
        return false;
    lt_symbols larger = *symbols;
    larger.capacity = symbols->capacity ? 2 * symbols->capacity : 128;
    larger.items = lt_heap_alloc(symbols->zone->heap, block_bytes(larger.capacity));
    if (!larger.items)
        return false;
    larger.buckets = (int *)(larger.items + larger.capacity);
    for (int i = 0; i < symbols->count; i++) {
        larger.items[i] = symbols->items[i];
        *bucket_of(&larger, larger.items[i].text, larger.items[i].length) = i + 1;
    }
    lt_symbols_release(symbols);
    *symbols = larger;
    return true;
}

int lt_symbols_intern(lt_symbols *symbols, const void *bytes, int length) {
    if (symbols->count == symbols->capacity && !grow(symbols))
        return -1;
    int *bucket = bucket_of(symbols, bytes, length);
    if (*bucket == 0) {
        const char *text = lt_zone_string(symbols->zone, bytes, (size_t)length);
        if (!text)
            return -1;
        symbols->items[symbols->count] = (lt_symbol){text, length, -1};
        *bucket = ++symbols->count;
    }
    return *bucket - 1;
}

void lt_symbols_release(lt_symbols *symbols) {
    if (symbols->items)
        lt_heap_free(symbols->zone->heap, symbols->items, block_bytes(symbols->capacity));
    *symbols = (lt_symbols){.zone = symbols->zone};
}
