#include "base/hardware.h"

#include <stdlib.h>

#include "base/environment.h"
#include "base/integers.h"
#include "base/system.h"

/* A virtual machine sees the whole last-level cache, but not the other guests that share it. Few servers have more than
 * this for each hardware thread. */
#define MOST_SHARED_CACHE_BYTES (2 * LT_MIB)

lt_hardware lt_typical_hardware(lt_isa isa, int threads) {
    return (lt_hardware){
        .isa = isa,
        .threads = threads,
        .multiplies_pairs = lt_isa_multiplies_pairs(isa),
        .multiplies_bytes = lt_isa_multiplies_bytes(isa),
        .private_cache_bytes = 1000000,
        .shared_cache_bytes = 2000000,
    };
}

void lt_detect_caches(const char *root, lt_hardware *hardware) {
    int64_t second_level = lt_cache_per_thread(root, 2);
    if (second_level == 0)
        return;
    hardware->private_cache_bytes = second_level;
    hardware->shared_cache_bytes = lt_min(lt_cache_per_thread(root, 3), MOST_SHARED_CACHE_BYTES);
}

static lt_status set_caches(const char *text, lt_hardware *hardware, lt_error *error) {
    char *end;
    int64_t bytes = strtoll(text, &end, 10);
    if (*end || bytes < 1 || bytes > 1024 * LT_MIB)
        return lt_fail(error, LT_ERROR_USAGE, "LOWTIDE_CACHE_BYTES is '%.100s', and not a number from 1 to 2^30", text);
    hardware->private_cache_bytes = bytes;
    hardware->shared_cache_bytes = 0;
    return LT_OK;
}

lt_status lt_detect_hardware(int threads, lt_hardware *hardware, lt_error *error) {
    lt_isa isa;
    LT_TRY(lt_isa_choose(&isa, error));
    *hardware = lt_typical_hardware(isa, threads);
    /* An older instruction set stands for the processors that have nothing newer. */
    hardware->multiplies_bytes &= isa == lt_isa_best();
    lt_path room;
    const char *cache_bytes = lt_environment("LOWTIDE_CACHE_BYTES", &room);
    if (cache_bytes && *cache_bytes)
        return set_caches(cache_bytes, hardware, error);
    lt_detect_caches("", hardware);
    return LT_OK;
}
