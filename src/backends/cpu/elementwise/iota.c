/* The CPU's kernel for the iota primitive. */
#include "backends/cpu/elementwise/elementwise.h"
#include "backends/cpu/parallel.h"

#define ELEMENT_SECONDS 0.3e-9

static bool iota_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    (void)node, (void)algorithm;
    cost->seconds = lt_call_seconds(machine, 0) + (double)extent->dims[0] * ELEMENT_SECONDS;
    return true;
}

static lt_status iota_run(const lt_call *call, lt_error *error) {
    (void)error;
    int64_t *out = lt_view_at(&call->output, call->region.lo);
    for (int64_t i = call->region.lo[0], end = call->region.hi[0]; i < end; i++)
        *out++ = i;
    return LT_OK;
}

const lt_kernel lt_cpu_iota = {.cost = iota_cost, .run = iota_run};
