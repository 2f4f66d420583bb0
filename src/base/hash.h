/* A quick hash, for recognising work or structure that has been seen before. */
#ifndef LT_BASE_HASH_H
#define LT_BASE_HASH_H

#include <stdint.h>

static inline uint64_t lt_hash_with(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}

#endif
