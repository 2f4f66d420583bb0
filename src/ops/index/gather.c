#include <string.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/strided_copy.h"
#include "backends/script/sizes.h"
#include "ops/axis.h"
#include "ops/gradient.h"
#include "ops/index/indices.h"

#define ELEMENT_SECONDS 1e-9
#define RUN_SECONDS 5e-9

enum { DATA, INDICES, OUT };

typedef struct gathering {
    const lt_call *call;
    int axis;
    lt_index_bounds bounds;
} gathering;

static lt_status gather_infer(lt_node *node, lt_error *error) {
    LT_TRY(lt_check_indices(node, error));
    const lt_shape *data = &node->inputs[DATA]->shape, *indices = &node->inputs[INDICES]->shape;
    node->dtype = node->inputs[DATA]->dtype;
    node->shape = *indices;
    for (int axis = 0; axis < data->rank; axis++) {
        if (axis == lt_index_attrs_of(node)->axis || data->dims[axis] == 1)
            continue;
        if (indices->dims[axis] != 1 && indices->dims[axis] != data->dims[axis])
            return lt_fail(error, LT_ERROR_DATA, "indices of shape %s do not fit data of shape %s",
                           lt_shape_text(indices).text, lt_shape_text(data).text);
        node->shape.dims[axis] = data->dims[axis];
    }
    return LT_OK;
}

static void gather_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_shape *shape = &node->inputs[input]->shape;
    *need = *region;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == 1 || (input == DATA && axis == lt_index_attrs_of(node)->axis)) {
            need->lo[axis] = 0;
            need->hi[axis] = shape->dims[axis];
        }
}

static double gather_seconds(const lt_node *node, const lt_shape *extent) {
    int run_axis = lt_index_run_axis(node);
    int64_t runs = 1, elements = lt_shape_elements(extent);
    for (int axis = 0; axis < run_axis; axis++)
        runs *= extent->dims[axis];
    double moving = runs == elements ? (double)runs * ELEMENT_SECONDS
                                     : (double)runs * RUN_SECONDS + lt_copy_seconds(node, extent, run_axis);
    return moving + lt_pieces_seconds(node, extent);
}

static bool gather_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, gather_seconds(node, extent));
    return true;
}

/* Follows the indices along the block's `axis`, and moves `bytes` for each. */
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
    int axis = lt_index_attrs_of(call->node)->axis;
    gathering g = {.call = call, .axis = axis, .bounds.size = call->node->inputs[DATA]->shape.dims[axis]};
    if (g.bounds.size == 0)
        return lt_fail(error, LT_ERROR_DATA, "every index is out of range for an axis of size 0");
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, lt_part_count(call, gather_seconds(call->node, &extent)),
                 gather_part, &g);
    return lt_bounds_status(&g.bounds, error);
}

static lt_node *gather_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    const lt_shape *data = &node->inputs[input]->shape;
    int axis = lt_index_attrs_of(node)->axis;
    lt_shape shape = node->shape;
    shape.dims[axis] = data->dims[axis];
    lt_node *zeros = lt_filled(graph, node->dtype, &shape, 0);
    return lt_sum_to(graph, lt_scatter(graph, zeros, node->inputs[INDICES], gradient, axis, LT_COMBINE_ADD), data);
}

const lt_replay lt_replay_gather = {lt_describe_index, lt_index_temporaries};

const lt_op lt_op_gather = {
    .kind = LT_OP_GATHER,
    .name = "gather",
    .typing = LT_TYPES_COPIED,
    .attrs_bytes = sizeof(lt_index_attrs),
    .infer = gather_infer,
    .needs = gather_needs,
    .grad = gather_grad,
    .reorder = lt_reorder_axis,
};

const lt_kernel lt_cpu_gather = {.cost = gather_cost, .run = gather_run};

lt_node *lt_gather(lt_graph *graph, lt_node *data, lt_node *indices, int axis) {
    return lt_graph_add(graph, &lt_op_gather, &(lt_index_attrs){.axis = axis}, (lt_node *[]){data, indices}, 2);
}
