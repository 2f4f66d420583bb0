/* A quick hash, for recognising work or structure that has been seen before. */
#ifndef LT_BASE_HASH_H
#define LT_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t lt_hash_with(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}

static inline uint64_t lt_hash_bytes(uint64_t hash, const void *data, size_t count) {
    const unsigned char *bytes = data;
    uint64_t word, rest = 0;
    for (; count >= sizeof word; bytes += sizeof word, count -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = lt_hash_with(hash, word);
    }
    while (count-- > 0)
        rest = rest << 8 | bytes[count];
    return lt_hash_with(hash, rest);
}

#endif
