#include "backends/cpu/product/cost.h"

#include "backends/cpu/elementwise/map.h"
#include "backends/cpu/parallel.h"

#define WEIGHT_BYTES_PER_SECOND                                                                                        \
    20e9 /* The rate of one core. It lies between the rates of the last-level cache and of memory. */
#define THREADS_THAT_FILL_MEMORY 6
#define UNHIDDEN_SHARE 0.2 /* Fetching overlaps multiplying, except for this share of the shorter time. */

/* The speeds were measured on a Zen 3 core for AVX2, and on a Zen 5 core for AVX-512. The others are estimates, and
 * only their ratios to the fixed costs matter. */
lt_core_speed lt_core_speed_of(lt_isa isa) {
    static const lt_core_speed speeds[LT_ISA_COUNT] = {
        [LT_ISA_SCALAR] = {1 / 10e9, 1 / 6e9, 1},
        [LT_ISA_AVX2] = {1 / 49e9, 1 / 49e9, 8},
        [LT_ISA_AVX512] = {1 / 100e9, 1 / 90e9, 16},
        [LT_ISA_NEON] = {1 / 24e9, 1 / 24e9, 4},
    };
    return speeds[isa];
}

double lt_seconds_with_fetching(const lt_machine *machine, double multiplying, double weight_bytes) {
    int threads = machine->hardware.threads + machine->hardware.other_threads;
    double sharing = threads > THREADS_THAT_FILL_MEMORY ? threads / (double)THREADS_THAT_FILL_MEMORY : 1;
    double fetching = weight_bytes * sharing / WEIGHT_BYTES_PER_SECOND;
    return multiplying > fetching ? multiplying + UNHIDDEN_SHARE * fetching : fetching + UNHIDDEN_SHARE * multiplying;
}

double lt_items_seconds(const lt_machine *machine, double seconds, int64_t items) {
    int64_t threads = lt_call_threads(machine, seconds);
    return lt_call_seconds(machine, seconds * (double)lt_round_up(items, threads) / (double)items);
}

double lt_epilogue_seconds(const lt_epilogue_attrs *attrs, const lt_machine *machine, const lt_shape *extent) {
    lt_function function = attrs->activation.function;
    return function
               ? (double)lt_shape_elements(extent) * lt_function_seconds(function, machine) / machine->hardware.threads
               : 0;
}
