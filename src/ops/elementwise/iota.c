#include "ops/elementwise/iota.h"
#include "backends/cpu/parallel.h"
#include "backends/script/sizes.h"

#define ELEMENT_SECONDS 0.3e-9

static lt_status iota_infer(lt_node *node, lt_error *error) {
    (void)error;
    node->dtype = LT_I64;
    node->shape = (lt_shape){1, {*(const int64_t *)node->attrs}};
    return LT_OK;
}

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

const lt_replay lt_replay_iota = {NULL, NULL};

/* With no inputs it has no use for `needs`. */
static const lt_op iota_op = {
    .kind = LT_OP_IOTA,
    .name = "iota",
    .attrs_bytes = sizeof(int64_t),
    .infer = iota_infer,
};

const lt_kernel lt_cpu_iota = {.cost = iota_cost, .run = iota_run};

lt_node *lt_iota(lt_graph *graph, int64_t count) {
    return lt_graph_add(graph, &iota_op, &count, NULL, 0);
}
