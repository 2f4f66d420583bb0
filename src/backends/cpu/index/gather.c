/* The CPU's kernel for gather. */
#include <string.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/index/index.h"
#include "backends/cpu/index/indices.h"
#include "backends/cpu/index/lookup.h"
#include "backends/cpu/strided_copy.h"
#include "ops/index/index.h"

#define ELEMENT_SECONDS 1e-9
#define RUN_SECONDS 5e-9

enum { DATA, INDICES, OUT };

typedef struct gathering {
    const lt_call *call;
    int axis;
    lt_index_bounds bounds;
} gathering;

static double gather_seconds(const lt_node *node, const lt_shape *extent) {
    int run_axis = lt_index_run_axis(node);
    int64_t runs = 1, elements = lt_shape_elements(extent);
    for (int axis = 0; axis < run_axis; axis++)
        runs *= extent->dims[axis];
    double moving = runs == elements ? (double)runs * ELEMENT_SECONDS
                                     : (double)runs * RUN_SECONDS + lt_strided_copy_seconds(node, extent, run_axis);
    return moving + lt_pieces_seconds(node, extent);
}

static bool gather_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_is_lookup(node) ? lt_lookup_seconds(node, machine, extent)
                                       : lt_call_seconds(machine, gather_seconds(node, extent));
    return true;
}

/* Follows the indices along the block's `axis`, and copies `bytes` for each index. */
static inline __attribute__((always_inline)) void follow(gathering *g, const lt_block *block, int axis, size_t bytes) {
    const lt_view data = g->call->inputs[DATA];
    const char *from = block->data[DATA], *indices = block->data[INDICES];
    char *to = block->data[OUT];
    int64_t from_step = block->stride[DATA][axis], index_step = block->stride[INDICES][axis];
    int64_t to_step = block->stride[OUT][axis];
    int along = g->axis;
    for (int64_t i = 0, count = block->size[axis]; i < count; i++) {
        int64_t index = lt_bounds_resolve(&g->bounds, *(const int64_t *)(indices + i * index_step));
        if (index < 0)
            return;
        memcpy(to + i * to_step, from + i * from_step + lt_view_offset(&data, along, index), bytes);
    }
}

static void gather_block(void *context, lt_block *block) {
    gathering *g = context;
    int axis = block->rank - 1;
    int64_t bytes = lt_dtype_bytes(g->call->node->dtype), index[LT_MAX_RANK] = {0};
    if (block->stride[INDICES][axis] == 0 && block->stride[DATA][axis] == bytes && block->stride[OUT][axis] == bytes)
        bytes *= block->size[axis--];
    do {
        if (bytes == 4)
            follow(g, block, axis, 4);
        else if (bytes == 8)
            follow(g, block, axis, 8);
        else
            follow(g, block, axis, (size_t)bytes);
    } while (lt_block_next(block, axis, index));
}

static void gather_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    gathering *g = context;
    const lt_call *call = g->call;
    lt_view data = lt_view_across(&call->inputs[DATA], g->axis);
    lt_block_operand operands[] = {
        [DATA] = {&data, lt_unit_axes(&call->node->inputs[DATA]->shape)},
        [INDICES] = {&call->inputs[INDICES], lt_unit_axes(&call->node->inputs[INDICES]->shape)},
        [OUT] = {&call->output, 0},
    };
    lt_for_blocks(part, operands, LT_COUNT(operands), gather_block, g);
}

static lt_status gather_run(const lt_call *call, lt_error *error) {
    if (lt_is_lookup(call->node)) {
        lt_run_lookup(call);
        return LT_OK;
    }
    int axis = lt_index_attrs_of(call->node)->axis;
    gathering g = {.call = call, .axis = axis, .bounds.size = call->node->inputs[DATA]->shape.dims[axis]};
    if (g.bounds.size == 0)
        return lt_fail(error, LT_ERROR_DATA, "every index is out of range for an axis of size 0");
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, lt_part_count(call, gather_seconds(call->node, &extent)),
                 gather_part, &g);
    return lt_bounds_status(&g.bounds, error);
}

const lt_kernel lt_cpu_gather = {.cost = gather_cost, .run = gather_run};
