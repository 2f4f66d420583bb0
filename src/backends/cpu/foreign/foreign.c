/* The CPU's kernel for a foreign call. */
#include "backends/cpu/foreign/foreign.h"

#include "backends/cpu/strided_copy.h"
#include "ops/foreign/call.h"

/* Nothing is known of the callback, so these only say that it is far dearer than a copy. */
#define CALL_SECONDS 100e-6
#define BYTE_SECONDS 1e-9

static bool foreign_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)machine, (void)algorithm;
    cost->seconds = CALL_SECONDS + BYTE_SECONDS * (double)lt_foreign_bytes(node);
    cost->scratch_bytes = lt_foreign_scratch_bytes(node, extent);
    return true;
}

static void foreign_region_cost(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_shape extent = lt_region_extent(region);
    foreign_cost(node, NULL, &extent, 0, cost);
}

static lt_status foreign_run(const lt_call *call, lt_error *error) {
    lt_view result;
    LT_TRY(lt_call_foreign(call, &result, error));
    if (!lt_foreign_writes_in_place(call))
        lt_copy_region(call, &call->region, &result);
    return LT_OK;
}

const lt_kernel lt_cpu_foreign = {
    .cost = foreign_cost, .region_cost = foreign_region_cost, .run = foreign_run, .calls_back = true};
