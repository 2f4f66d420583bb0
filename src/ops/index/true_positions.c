#include "backends/cpu/parallel.h"
#include "ops/copy/copy.h"
#include "ops/index/index.h"

#define ELEMENT_SECONDS 0.6e-9

static lt_status positions_infer(lt_node *node, lt_error *error) {
    const lt_node *mask = node->inputs[0];
    if (mask->dtype != LT_BOOL)
        return lt_fail(error, LT_ERROR_DATA, "a mask must be bool, not %s", lt_dtype_text(mask->dtype));
    node->dtype = LT_I64;
    node->shape = mask->shape;
    return LT_OK;
}

static void positions_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)region;
    *need = lt_region_whole(&node->inputs[input]->shape);
}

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
    /* Writing every position, and keeping only the true ones, needs no branch on the data. */
    for (; position < size && found < wanted; position++) {
        out[found] = position;
        found += mask[position] != 0;
    }
    while (found < wanted)
        out[found++] = -1;
    return LT_OK;
}

static const lt_op positions_op = {
    .kind = LT_OP_TRUE_POSITIONS,
    .name = "true_positions",
    .infer = positions_infer,
    .needs = positions_needs,
};

const lt_kernel lt_cpu_true_positions = {.cost = positions_cost, .run = positions_run};

lt_node *lt_true_positions(lt_graph *graph, lt_node *mask) {
    lt_node *flat = mask ? lt_reshape(graph, mask, &(lt_shape){1, {lt_shape_elements(&mask->shape)}}) : NULL;
    return lt_graph_add(graph, &positions_op, NULL, &flat, 1);
}
