/* The terms that the cost models of all products share. */
#ifndef LT_BACKENDS_CPU_PRODUCT_COST_H
#define LT_BACKENDS_CPU_PRODUCT_COST_H

#include "graph/backend.h"
#include "ops/product/epilogue.h"

/* The speed of one core. */
typedef struct lt_core_speed {
    double multiply_add; /* Seconds for one multiply-add, in a full register tile. */
    double vector;       /* Seconds for one float to pass through a simple vector instruction. */
    int64_t lanes;       /* Floats in a vector. */
} lt_core_speed;

lt_core_speed lt_core_speed_of(lt_isa isa);

/* One thread's time for `multiplying` seconds of arithmetic, if it must also fetch the weights from outside its cache.
 * The two mostly overlap. */
double lt_seconds_with_fetching(const lt_machine *machine, double multiplying, double weight_bytes);

/* One thread's time to wait for activations that lie in the last-level cache, or in another core's cache. */
static inline double lt_waiting_seconds(double floats) {
    return floats * 0.4e-9;
}

/* The time of a call whose work takes `seconds` on one thread, and comes in `items` equal work items. */
double lt_items_seconds(const lt_machine *machine, double seconds, int64_t items);

/* The time that an epilogue's function adds to a call. The rest of an epilogue is counted with the sums. */
double lt_epilogue_seconds(const lt_epilogue_attrs *attrs, const lt_machine *machine, const lt_shape *extent);

#endif
