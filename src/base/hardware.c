#include "base/hardware.h"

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

lt_status lt_detect_hardware(int threads, lt_hardware *hardware, lt_error *error) {
    lt_isa isa;
    LT_TRY(lt_isa_choose(&isa, error));
    *hardware = lt_typical_hardware(isa, threads);
    /* An older instruction set stands for the processors that have nothing newer. */
    hardware->multiplies_bytes &= isa == lt_isa_best();
    return LT_OK;
}
