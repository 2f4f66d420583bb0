/* The plan cache, the precedents for new plans, and the pages of the arena and the heap between runs. A session holds
 * them only to save time. They are given up whenever the heap would otherwise pass the promise, so no smallest budget
 * depends on them. */
#ifndef LT_SESSION_CACHE_H
#define LT_SESSION_CACHE_H

#include "passes/lowering/cut.h"
#include "plan/planner.h"
#include "plan/precedent.h"

/* What a dry run over all phases found. Every figure in bytes includes the session's fixed bytes. */
typedef struct lt_memory_estimate {
    int phases;
    int64_t budget;
    int64_t preferred;   /* The limit that the phases were planned within. */
    int64_t peak;        /* The most that any phase needs. */
    int64_t headroom;    /* Promised on top of the peak, so that the plans of other phases can stay in the cache. */
    int64_t slack;       /* Promised on top of all that, so that a change of shape need not fault pages in again. */
    lt_floor floor;      /* The smallest budget that works, if it was looked for. */
    int64_t carry_limit; /* Large tensors that pass between phases stay in memory up to this total. */
    int64_t spill_bytes;
    double seconds;
    bool unbounded; /* True if some size has no worst case. The figures then cover only the phases before that one. */

    /* With a device, `budget`, `preferred`, `peak` and `floor` are for its memory. */
    int64_t host_peak;
    lt_traffic traffic;
} lt_memory_estimate;

/* The sizes of the model's layers, for reports. */
typedef struct lt_model_sizes {
    const lt_layer_size *layers;
    int64_t layerwise_bytes; /* The peak of running the layers one by one with all weights held. */
} lt_model_sizes;

/* A string of bytes that encodes everything that a plan depends on. */
typedef struct lt_key {
    char *bytes;
    size_t length;
} lt_key;

/* A phase that has been planned. It owns its memory, which its own heap counts. */
typedef struct lt_prepared {
    lt_heap heap;
    lt_zone zone;
    struct lt_prepared *next;
    lt_key key;
    lt_phase phase; /* Its `graph` is NULL. */
    bool first;     /* True for the first phase of a run. */
    lt_plan *plan;  /* NULL if a dry run found that the phase does not fit. */

    /* These three include the session's fixed bytes. */
    int64_t peak;    /* The most that lowering, planning or running the phase takes. */
    int64_t running; /* What running it takes. */
    lt_floor floor;  /* The smallest budget for it, if that was looked for. */

    /* With a device, those three are for its memory. */
    int64_t host_peak;
    lt_traffic traffic;  /* That of a run that finds the kept tensors in place. */
    bool spills_to_host; /* True if the plan spills to the host's memory, and not to the spill directory. */

    /* Phases take turns in the cache's arena. A small one has its own, so that its weights stay packed between runs. */
    bool has_own_arena, own_arena_is_warm;
    lt_resizable_block own_arena; /* The cache's heap counts it, and it is given up before any plan is. */

    lt_model_sizes sizes;        /* Its `layers` is NULL unless the client asked to keep them. */
    lt_memory_estimate estimate; /* Only in a first phase. Its `phases` is 0 until a promise has been made. */
} lt_prepared;

static inline int64_t lt_disk_spill_bytes(const lt_prepared *prepared) {
    return prepared->spills_to_host ? 0 : prepared->plan->spill_bytes;
}

typedef struct lt_cache {
    lt_heap *heap;
    lt_spares spares;          /* Those of `heap`. */
    lt_prepared *phases;       /* A list, with the most recently used first. */
    lt_prepared *in_use;       /* While this is set, neither that phase nor the arena is given up. */
    const lt_backend *backend; /* It has the spaces for the two blocks below. NULL until the session has chosen it. */
    lt_resizable_block arena;
    lt_resizable_block spill;  /* What a device spills to the host. It is given up together with the arena. */
    lt_heap device_heap;       /* Counts an arena that lies on a device, in place of `heap`. */
    const lt_prepared *warm;   /* If not NULL, the arena is still as a successful run of that phase left it. */
    const lt_prepared *keeper; /* If not NULL, the arena's intact part has the tensors that this phase keeps. */
    lt_precedents precedents;
} lt_cache;

/* Copies `key` and `phase`. Returns NULL if there is no memory. */
lt_prepared *lt_prepared_new(lt_heap *heap, const lt_key *key, const lt_phase *phase);
void lt_prepared_free(lt_prepared *prepared);

/* Returns how much of a budget the plans that are not running may take. */
int64_t lt_cache_allowance(int64_t budget);

/* Also makes `heap` evict from the cache before an allocation would pass its ceiling. */
void lt_cache_init(lt_cache *cache, lt_heap *heap);
void lt_cache_release(lt_cache *cache);

/* Returns NULL if there is no such phase. The next allocation may evict the result, unless it is made `in_use`. */
lt_prepared *lt_cache_find(lt_cache *cache, const lt_key *key);

/* Takes ownership of `prepared`, and drops any phase with the same key. */
void lt_cache_add(lt_cache *cache, lt_prepared *prepared);

/* Drops plans and precedents until all but the most recently used plan take at most `bytes`. Returns what they take. */
int64_t lt_cache_limit(lt_cache *cache, int64_t bytes);

/* Sets the most that the heap may hold as long as the cache has something to evict, and evicts down to that. */
void lt_cache_set_ceiling(lt_cache *cache, int64_t bytes);

/* Lets the heap keep what planning frees, as far as the ceiling allows, even where that raises its peak. */
void lt_cache_expect_planning(lt_cache *cache);

/* The idle pages that are worth promising beyond what a run of this first phase needs. */
int64_t lt_cache_slack(const lt_cache *cache, const lt_prepared *first);

void lt_cache_drop_arena(lt_cache *cache);

/* Makes a phase `in_use`, for a client that goes on to allocate more. An arena that an earlier run has left could no
 * longer shrink for that, so it is dropped unless it is this phase's. */
void lt_cache_hold(lt_cache *cache, lt_prepared *prepared);

/* Makes the arena large enough for the plan in use, and gives it the block that it spills to. The plan takes over
 * the kept tensors that it finds there. */
lt_status lt_cache_fit_arena(lt_cache *cache, lt_error *error);

/* Notes that the phase has just run to its end in the cache's arena, so that the next can take over what it keeps. */
void lt_cache_bequeath(lt_cache *cache, const lt_prepared *prepared);

/* The arena of the phase in use. */
static inline char *lt_cache_arena(const lt_cache *cache) {
    return cache->in_use->has_own_arena ? cache->in_use->own_arena.memory : cache->arena.memory;
}

/* Notes whether that arena is as a successful run of the phase has left it, and returns what was noted before. */
bool lt_cache_set_warm(lt_cache *cache, bool warm);

#endif
