#include "backends/cpu/kernels/ranking.h"

#include <string.h>

#define MIDDLE (UINT64_C(1) << 63)

static inline bool is_worse(lt_ranked a, lt_ranked b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index));
}

static void sift_up(lt_ranked *heap, int64_t place, lt_ranked entry) {
    for (; place > 0 && is_worse(entry, heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = entry;
}

/* This is the bottom-up variant of sifting. Most entries belong near the leaves, so the hole first goes all the way
 * down, with no branch to mispredict. */
static void replace_worst(lt_ranked *heap, int64_t count, lt_ranked entry) {
    int64_t place = 0;
    for (int64_t child = 1; child < count; child = 2 * place + 1) {
        if (child + 1 < count)
            child += is_worse(heap[child + 1], heap[child]);
        heap[place] = heap[child];
        place = child;
    }
    sift_up(heap, place, entry);
}

static inline uint64_t float_key(uint64_t bits, int width, uint64_t infinity) {
    uint64_t size = bits & ((UINT64_C(1) << (width - 1)) - 1), negative = 0 - (bits >> (width - 1));
    return size > infinity ? UINT64_MAX : MIDDLE + ((size ^ negative) - negative);
}

#define LOAD(type, at) (*(const type *)(at))

/* Maps a value to an unsigned key that sorts in the same order. */
static inline uint64_t key_of(lt_dtype dtype, const char *at) {
    uint32_t bits32;
    uint64_t bits64;
    switch (dtype) {
    case LT_F32:
        memcpy(&bits32, at, sizeof bits32);
        return float_key(bits32, 32, 0x7f800000);
    case LT_F64:
        memcpy(&bits64, at, sizeof bits64);
        return float_key(bits64, 64, UINT64_C(0x7ff0000000000000));
    case LT_F16:
        return float_key(LOAD(uint16_t, at), 16, 0x7c00);
    case LT_BF16:
        return float_key(LOAD(uint16_t, at), 16, 0x7f80);
    case LT_I8:
        return MIDDLE + (uint64_t)LOAD(int8_t, at);
    case LT_I16:
        return MIDDLE + (uint64_t)LOAD(int16_t, at);
    case LT_I32:
        return MIDDLE + (uint64_t)LOAD(int32_t, at);
    case LT_I64:
        return MIDDLE + LOAD(uint64_t, at);
    case LT_U16:
        return LOAD(uint16_t, at);
    case LT_U32:
        return LOAD(uint32_t, at);
    case LT_U64:
        return LOAD(uint64_t, at);
    default:
        return LOAD(uint8_t, at);
    }
}

static inline __attribute__((always_inline)) void offer(lt_ranking *ranking, lt_dtype dtype, const char *values,
                                                        int64_t stride, int64_t first, int64_t count) {
    lt_ranked *heap = ranking->entries;
    uint64_t flip = ranking->largest ? 0 : UINT64_MAX;
    int64_t i = 0;
    for (; i < count && ranking->count < ranking->capacity; i++)
        sift_up(heap, ranking->count++, (lt_ranked){key_of(dtype, values + i * stride) ^ flip, first + i});
    for (; i < count; i++) {
        uint64_t key = key_of(dtype, values + i * stride) ^ flip;
        if (key > heap[0].key)
            replace_worst(heap, ranking->count, (lt_ranked){key, first + i});
    }
}

void lt_ranking_offer(lt_ranking *ranking, lt_dtype dtype, const char *values, int64_t stride, int64_t first,
                      int64_t count) {
    /* Float32 is the common case, so it gets a copy of the loop without the switch on the type. */
    if (dtype == LT_F32)
        offer(ranking, LT_F32, values, stride, first, count);
    else
        offer(ranking, dtype, values, stride, first, count);
}

void lt_ranking_sort(lt_ranking *ranking) {
    lt_ranked *heap = ranking->entries;
    for (int64_t last = ranking->count - 1; last > 0; last--) {
        lt_ranked worst = heap[0];
        replace_worst(heap, last, heap[last]);
        heap[last] = worst;
    }
}
