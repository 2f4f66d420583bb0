/* The CPU's kernel for true_positions. It scans the mask from its start, on one thread. */
#include "backends/cpu/index/index.h"
#include "backends/cpu/parallel.h"

#define ELEMENT_SECONDS 0.6e-9

static bool positions_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                           lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, 0) + (double)(node->shape.dims[0] + extent->dims[0]) * ELEMENT_SECONDS;
    return true;
}

static lt_status positions_run(const lt_call *call, lt_error *error) {
    (void)error;
    const uint8_t *mask = lt_view_at(&call->inputs[0], (const int64_t[LT_MAX_RANK]){0});
    int64_t *out = lt_view_at(&call->output, call->region.lo);
    int64_t size = call->node->shape.dims[0], wanted = call->region.hi[0] - call->region.lo[0];
    int64_t position = 0, found = 0;
    for (int64_t to_skip = call->region.lo[0]; position < size && to_skip > 0; position++)
        to_skip -= mask[position] != 0;
    /* Every position is written, and only a true one advances `found`. This avoids a branch on the data. */
    for (; position < size && found < wanted; position++) {
        out[found] = position;
        found += mask[position] != 0;
    }
    while (found < wanted)
        out[found++] = -1;
    return LT_OK;
}

const lt_kernel lt_cpu_true_positions = {.cost = positions_cost, .run = positions_run};
