#include "session/cache.h"

#include <string.h>

/* The arena shrinks by whole huge pages. That keeps the rest of it in huge pages, and saves system calls. */
#define ARENA_STEP (2 * LT_MIB)

/* Plans that are not running take at most one part in CACHE_SHARE of the budget, and at most CACHE_BYTES. */
#define CACHE_SHARE 32
#define CACHE_BYTES (4 * LT_MIB)

int64_t lt_cache_allowance(int64_t budget) {
    return lt_min(budget / CACHE_SHARE, CACHE_BYTES);
}

lt_prepared *lt_prepared_new(lt_heap *heap, const lt_key *key, const lt_phase *phase) {
    lt_heap own = {.parent = heap};
    lt_zone zone = {.heap = &own};
    lt_prepared *prepared = LT_NEW(&zone, lt_prepared, 1);
    if (!prepared)
        return NULL;
    *prepared = (lt_prepared){.heap = own, .zone = zone, .key = *key, .phase = *phase};
    prepared->zone.heap = &prepared->heap;
    prepared->key.bytes = lt_zone_copy(&prepared->zone, key->bytes, key->length);
    prepared->phase.graph = NULL;
    prepared->phase.results =
        lt_zone_copy(&prepared->zone, phase->results, (size_t)phase->result_count * sizeof *phase->results);
    prepared->phase.retired =
        lt_zone_copy(&prepared->zone, phase->retired, (size_t)phase->retired_count * sizeof *phase->retired);
    prepared->phase.fields =
        lt_zone_copy(&prepared->zone, phase->fields, (size_t)phase->field_count * sizeof *phase->fields);
    if (prepared->key.bytes && prepared->phase.fields && prepared->phase.results && prepared->phase.retired)
        return prepared;
    lt_prepared_free(prepared);
    return NULL;
}

void lt_prepared_free(lt_prepared *prepared) {
    if (!prepared)
        return;
    if (prepared->plan)
        lt_plan_free(prepared->plan);
    /* The heap and the zone lie in the memory that is about to be freed, so this works on copies. */
    lt_heap heap = prepared->heap;
    lt_zone zone = prepared->zone;
    zone.heap = &heap;
    lt_zone_release(&zone);
}

static void drop_own_arena(lt_cache *cache, lt_prepared *prepared) {
    lt_block_resize(cache->heap, &prepared->own_arena, 0);
    prepared->own_arena_is_warm = false;
}

static int64_t drop(lt_cache *cache, lt_prepared **link) {
    lt_prepared *prepared = *link;
    int64_t bytes = prepared->heap.live;
    *link = prepared->next;
    if (cache->warm == prepared)
        cache->warm = NULL;
    drop_own_arena(cache, prepared);
    lt_prepared_free(prepared);
    return bytes;
}

/* Drops the least recently used phase from `link` on, and returns its bytes, or 0 if there is none. First phases are
 * dropped last, since they cost the most to plan and are the likeliest to be needed again. */
static int64_t drop_one(lt_cache *cache, lt_prepared **link) {
    lt_prepared **victim = NULL;
    for (; *link; link = &(*link)->next)
        if (*link != cache->in_use && (!victim || (*victim)->first || !(*link)->first))
            victim = link;
    return victim ? drop(cache, victim) : 0;
}

static bool resize_arena(lt_cache *cache, int64_t bytes) {
    if (bytes <= 0 && !cache->arena.memory)
        return true;
    const lt_space *space = cache->backend->arena_space;
    return space->resize(space, cache->backend->device ? &cache->device_heap : cache->heap, &cache->arena, bytes);
}

static bool resize_spill(lt_cache *cache, int64_t bytes) {
    if (bytes == cache->spill.bytes)
        return true;
    cache->warm = NULL;
    return cache->backend->spill_space->resize(cache->backend->spill_space, cache->heap, &cache->spill, bytes);
}

/* The arena is evicted before any plan: faulting a page in again costs far less than planning again. */
static void reclaim(void *owner, int64_t bytes) {
    lt_cache *cache = owner;
    int64_t target = cache->heap->live - bytes;
    if (!cache->in_use && cache->backend->device) {
        resize_spill(cache, 0);
    } else if (!cache->in_use || cache->in_use->has_own_arena) {
        resize_arena(cache, lt_floor_div(cache->arena.bytes - bytes, ARENA_STEP) * ARENA_STEP);
        cache->warm = NULL;
    }
    for (lt_prepared *other = cache->phases; other && cache->heap->live > target; other = other->next)
        if (other != cache->in_use)
            drop_own_arena(cache, other);
    while (cache->heap->live > target && drop_one(cache, &cache->phases))
        continue;
}

void lt_cache_init(lt_cache *cache, lt_heap *heap) {
    *cache = (lt_cache){.heap = heap};
    heap->reclaim = reclaim;
    heap->owner = cache;
    heap->ceiling = LT_NO_LIMIT;
}

void lt_cache_release(lt_cache *cache) {
    while (cache->phases)
        drop(cache, &cache->phases);
    lt_cache_drop_arena(cache);
}

void lt_cache_drop_arena(lt_cache *cache) {
    for (lt_prepared *prepared = cache->phases; prepared; prepared = prepared->next)
        drop_own_arena(cache, prepared);
    resize_arena(cache, 0);
    resize_spill(cache, 0);
    cache->warm = NULL;
}

void lt_cache_hold(lt_cache *cache, lt_prepared *prepared) {
    if (cache->warm != prepared)
        lt_cache_drop_arena(cache);
    cache->in_use = prepared;
}

static lt_prepared **find(lt_cache *cache, const lt_key *key) {
    lt_prepared **link = &cache->phases;
    while (*link && ((*link)->key.length != key->length || memcmp((*link)->key.bytes, key->bytes, key->length) != 0))
        link = &(*link)->next;
    return link;
}

static void push(lt_cache *cache, lt_prepared *prepared) {
    prepared->next = cache->phases;
    cache->phases = prepared;
}

lt_prepared *lt_cache_find(lt_cache *cache, const lt_key *key) {
    lt_prepared **link = find(cache, key), *found = *link;
    if (found) {
        *link = found->next;
        push(cache, found);
    }
    return found;
}

void lt_cache_add(lt_cache *cache, lt_prepared *prepared) {
    lt_prepared **link = find(cache, &prepared->key);
    if (*link)
        drop(cache, link);
    push(cache, prepared);
}

int64_t lt_cache_limit(lt_cache *cache, int64_t bytes) {
    if (!cache->phases)
        return 0;
    int64_t held = 0;
    for (const lt_prepared *other = cache->phases->next; other; other = other->next)
        held += other->heap.live;
    while (held > bytes)
        held -= drop_one(cache, &cache->phases->next);
    return held;
}

void lt_cache_set_ceiling(lt_cache *cache, int64_t bytes) {
    cache->heap->ceiling = bytes;
    int64_t excess = cache->heap->live - bytes;
    if (excess > 0)
        reclaim(cache, excess);
}

/* Nothing else on a device could make the arena shrink, so it always has the size of the plan in use. */
static lt_status fit_device(lt_cache *cache, const lt_device *device, lt_error *error) {
    const lt_plan *plan = cache->in_use->plan;
    if (plan->resident_bytes != cache->arena.bytes) {
        cache->warm = NULL;
        if (!resize_arena(cache, plan->resident_bytes))
            return device->explain_shortage(device, plan->resident_bytes, error);
    }
    int64_t spill_bytes = cache->in_use->spills_to_host ? lt_heap_rounded(plan->spill_bytes) : 0;
    return resize_spill(cache, spill_bytes) ? LT_OK : device->explain_shortage(device, 0, error);
}

lt_status lt_cache_fit_arena(lt_cache *cache, lt_error *error) {
    if (cache->backend->device)
        return fit_device(cache, cache->backend->device, error);
    int64_t bytes = lt_heap_rounded(cache->in_use->plan->arena_bytes);
    if (cache->in_use->has_own_arena)
        return lt_block_resize(cache->heap, &cache->in_use->own_arena, bytes) ? LT_OK : lt_out_of_memory(error);
    if (bytes <= cache->arena.bytes)
        return LT_OK;
    cache->warm = NULL;
    return resize_arena(cache, bytes) ? LT_OK : lt_out_of_memory(error);
}

bool lt_cache_set_warm(lt_cache *cache, bool warm) {
    lt_prepared *prepared = cache->in_use;
    bool before = prepared->has_own_arena ? prepared->own_arena_is_warm : cache->warm == prepared;
    if (prepared->has_own_arena)
        prepared->own_arena_is_warm = warm;
    else
        cache->warm = warm ? prepared : NULL;
    return before;
}
