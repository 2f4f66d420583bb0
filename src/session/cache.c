#include "session/cache.h"

#include <string.h>

#include "plan/kept.h"

/* The arena shrinks by whole huge pages. That keeps the rest of it in huge pages, and saves system calls. */
#define ARENA_STEP (2 * LT_MIB)

/* The arena may stay this much larger than a new shape needs. */
#define IDLE_ARENA_BYTES (4 * LT_MIB)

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
    if (cache->keeper == prepared)
        cache->keeper = NULL;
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

static void shrink_arena(lt_cache *cache, int64_t most) {
    int64_t kept = cache->keeper ? lt_heap_rounded(cache->keeper->plan->kept_bytes) : 0;
    resize_arena(cache, lt_max(lt_floor_div(most, ARENA_STEP) * ARENA_STEP, kept <= most ? kept : 0));
    cache->warm = NULL;
}

static int64_t bytes_in_use(const lt_cache *cache) {
    return cache->heap->live - cache->spares.bytes;
}

/* The arena is evicted before any plan: faulting a page in again costs far less than planning again. */
static void reclaim(void *owner, int64_t bytes) {
    lt_cache *cache = owner;
    int64_t target = bytes_in_use(cache) - bytes;
    if (!cache->in_use && cache->backend->device) {
        resize_spill(cache, 0);
    } else if (!cache->in_use || cache->in_use->has_own_arena) {
        shrink_arena(cache, cache->arena.bytes - bytes);
    }
    for (lt_prepared *other = cache->phases; other && bytes_in_use(cache) > target; other = other->next)
        if (other != cache->in_use)
            drop_own_arena(cache, other);
    while (bytes_in_use(cache) > target && drop_one(cache, &cache->phases))
        continue;
    if (bytes_in_use(cache) > target)
        lt_limit_precedents(&cache->precedents, 0);
}

void lt_cache_init(lt_cache *cache, lt_heap *heap) {
    *cache = (lt_cache){.heap = heap, .precedents.heap = heap};
    heap->reclaim = reclaim;
    heap->owner = cache;
    heap->ceiling = LT_NO_LIMIT;
    heap->spares = &cache->spares;
}

void lt_cache_release(lt_cache *cache) {
    while (cache->phases)
        drop(cache, &cache->phases);
    lt_limit_precedents(&cache->precedents, 0);
    lt_cache_drop_arena(cache);
}

void lt_cache_drop_arena(lt_cache *cache) {
    for (lt_prepared *prepared = cache->phases; prepared; prepared = prepared->next)
        drop_own_arena(cache, prepared);
    resize_arena(cache, 0);
    resize_spill(cache, 0);
    cache->warm = NULL;
    lt_heap_limit_spares(cache->heap, 0);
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
    int64_t held = lt_limit_precedents(&cache->precedents, bytes / 2);
    if (!cache->phases)
        return held;
    for (const lt_prepared *other = cache->phases->next; other; other = other->next)
        held += other->heap.live;
    while (held > bytes)
        held -= drop_one(cache, &cache->phases->next);
    return held;
}

void lt_cache_set_ceiling(lt_cache *cache, int64_t bytes) {
    cache->heap->ceiling = bytes;
    int64_t excess = bytes_in_use(cache) - bytes;
    if (excess > 0)
        reclaim(cache, excess);
    lt_heap_limit_spares(cache->heap, lt_min(cache->spares.ceiling, bytes));
}

void lt_cache_expect_planning(lt_cache *cache) {
    lt_heap_limit_spares(cache->heap, lt_min(bytes_in_use(cache) + LT_MOST_SPARE_BYTES, cache->heap->ceiling));
}

int64_t lt_cache_slack(const lt_cache *cache, const lt_prepared *first) {
    bool alone = first->phase.last && !cache->backend->device;
    int64_t idle = alone ? cache->arena.bytes - lt_heap_rounded(first->plan->arena_bytes) : 0;
    return cache->spares.bytes + lt_clamp(idle, 0, IDLE_ARENA_BYTES);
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
    lt_plan *plan = cache->in_use->plan;
    if (bytes > cache->arena.bytes) {
        cache->warm = NULL;
        if (plan->kept_bytes > 0 && cache->backend->arena_space == &lt_host_space)
            lt_block_reserve(cache->heap, &cache->arena, bytes);
        if (!resize_arena(cache, bytes))
            return lt_out_of_memory(error);
    }
    if (cache->warm != cache->in_use) {
        cache->warm = NULL; /* Its kept tensors may now move, even if this plan never comes to run. */
        lt_inherit_kept(plan, cache->keeper ? cache->keeper->plan : NULL, cache->arena.memory, cache->arena.intact);
    }
    cache->keeper = NULL;
    return LT_OK;
}

void lt_cache_bequeath(lt_cache *cache, const lt_prepared *prepared) {
    if (cache->warm != prepared || cache->backend->arena_space != &lt_host_space)
        return;
    cache->keeper = prepared;
    cache->arena.intact = prepared->plan->kept_bytes;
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
