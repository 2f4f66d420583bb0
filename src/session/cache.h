/* What a session holds only to save time: plans, and the pages of the arena. It gives way whenever the heap would
 * otherwise pass the promise, so no plan and no smallest budget depends on it. */
#ifndef LT_SESSION_CACHE_H
#define LT_SESSION_CACHE_H

#include "formats/lowering.h"
#include "plan/planner.h"

/* What a dry pass over all phases found. Bytes are those of the whole budget. */
typedef struct lt_memory_estimate {
    int phases;
    int64_t budget;
    int64_t preferred; /* what the phases were planned within */
    int64_t peak;      /* the most that any phase needs */
    int64_t headroom;  /* promised on top of the peak, to keep plans in */
    lt_floor floor;    /* the smallest budget, where it was looked for */
    int64_t carry_limit;
    int64_t spill_bytes;
    double seconds;
    bool unbounded; /* the figures cover only the phases before a size that has no worst case */
} lt_memory_estimate;

/* The inputs' shapes, the kinds of binding, the fixed bytes, and the answers so far: all that a plan depends on. */
typedef struct lt_key {
    char *bytes;
    size_t length;
} lt_key;

/* A phase that is ready to run. */
typedef struct lt_prepared {
    lt_heap heap;
    lt_zone zone;
    struct lt_prepared *next;
    lt_key key;
    lt_phase phase; /* without its graph */
    bool first;
    lt_plan *plan;
    int64_t peak, running;            /* the second once it is planned */
    const lt_layer_size *layer_sizes; /* of a last phase that was made for a profile */
    int64_t layerwise_bytes;
    lt_memory_estimate estimate; /* of a first phase; no phases until it is known */
} lt_prepared;

typedef struct lt_cache {
    lt_heap *heap;
    lt_prepared *phases;       /* the most recently used first */
    const lt_prepared *in_use; /* neither it nor the arena gives way */
    lt_elastic arena;
    const lt_prepared *warm; /* the arena is as a complete run of this one left it */
} lt_cache;

/* Copies `key` and `phase`. NULL without memory. */
lt_prepared *lt_prepared_new(lt_heap *heap, const lt_key *key, const lt_phase *phase);
void lt_prepared_free(lt_prepared *prepared);

/* How much of a budget the plans that are not running may take. */
int64_t lt_cache_allowance(int64_t budget);

void lt_cache_init(lt_cache *cache, lt_heap *heap);
void lt_cache_release(lt_cache *cache);

/* The result lasts until the next allocation, unless it is made `in_use`. */
lt_prepared *lt_cache_find(lt_cache *cache, const lt_key *key);

/* Takes `prepared` over, in place of any with the same key. */
void lt_cache_add(lt_cache *cache, lt_prepared *prepared);

/* Drops plans until those other than the most recently used take at most `bytes`, and returns what they take. */
int64_t lt_cache_limit(lt_cache *cache, int64_t bytes);

/* Sets the most that the heap may hold while there is something to give up. */
void lt_cache_set_ceiling(lt_cache *cache, int64_t bytes);

void lt_cache_drop_arena(lt_cache *cache);

/* Makes the arena large enough for the plan in use. */
lt_status lt_cache_fit_arena(lt_cache *cache, lt_error *error);

#endif
