#include "backends/cpu/blocks.h"
#include "backends/cpu/parallel.h"
#include "backends/script/sizes.h"
#include "ops/axis.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/index/indices.h"
#include "ops/reduce/reduce.h"

#define ELEMENT_SECONDS 1e-9

/* Lines are summed side by side: many if they are neighbours in memory, else just enough to overlap the additions. */
#define NEIGHBOURING_LINES 128
#define DISTANT_LINES 4

enum { IN, OUT };

static lt_status sum_infer(lt_node *node, lt_error *error) {
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    return lt_check_axis(node, lt_index_attrs_of(node)->axis, error);
}

static void sum_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    int axis = lt_index_attrs_of(node)->axis;
    *need = lt_region_along(region, axis, 0, region->hi[axis]);
}

/* On average, half of the rest of each line lies before the region. */
static double sum_seconds(const lt_node *node, const lt_shape *extent) {
    int axis = lt_index_attrs_of(node)->axis;
    lt_shape read = *extent;
    read.dims[axis] = (extent->dims[axis] + node->shape.dims[axis]) / 2;
    return (double)lt_shape_elements(&read) * ELEMENT_SECONDS;
}

static bool sum_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                     lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, sum_seconds(node, extent));
    return true;
}

/* Sums `count` lines from `first` on in the block's row. */
#define DEFINE_SUM(name, type, wide)                                                                                   \
    static void name(const lt_call *call, const lt_block *block, int64_t first, int64_t count) {                       \
        int axis = lt_index_attrs_of(call->node)->axis;                                                                \
        int64_t in_step = block->stride[IN][block->rank - 1], out_step = block->stride[OUT][block->rank - 1];          \
        wide sums[NEIGHBOURING_LINES];                                                                                 \
        for (int64_t line = 0; line < count; line++)                                                                   \
            sums[line] = 0;                                                                                            \
        for (int64_t i = 0; i < call->region.hi[axis]; i++) {                                                          \
            const char *in = block->data[IN] + first * in_step + lt_view_offset(&call->inputs[0], axis, i);            \
            for (int64_t line = 0; line < count; line++)                                                               \
                sums[line] += *(const type *)(in + line * in_step);                                                    \
            if (i < call->region.lo[axis])                                                                             \
                continue;                                                                                              \
            char *out = block->data[OUT] + first * out_step + lt_view_offset(&call->output, axis, i);                  \
            for (int64_t line = 0; line < count; line++)                                                               \
                *(type *)(out + line * out_step) = (type)sums[line];                                                   \
        }                                                                                                              \
    }

DEFINE_SUM(sum_f32, float, double)
DEFINE_SUM(sum_f64, double, double)
DEFINE_SUM(sum_integers, uint64_t, uint64_t)

static void sum_block(void *context, lt_block *block) {
    const lt_call *call = context;
    lt_dtype dtype = call->node->dtype;
    int row = block->rank - 1;
    int64_t together = block->stride[IN][row] == lt_dtype_bytes(dtype) ? NEIGHBOURING_LINES : DISTANT_LINES;
    int64_t walk[LT_MAX_RANK] = {0};
    do {
        for (int64_t first = 0; first < block->size[row]; first += together)
            (dtype == LT_F32   ? sum_f32
             : dtype == LT_F64 ? sum_f64
                               : sum_integers)(call, block, first, lt_min(together, block->size[row] - first));
    } while (lt_block_next(block, row, walk));
}

static void sum_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = context;
    int axis = lt_index_attrs_of(call->node)->axis;
    lt_view in = lt_view_across(&call->inputs[0], axis), out = lt_view_across(&call->output, axis);
    lt_block_operand operands[] = {[IN] = {&in, 0}, [OUT] = {&out, 0}};
    lt_region starts = lt_region_along(part, axis, 0, 1);
    lt_for_blocks(&starts, operands, LT_COUNT(operands), sum_block, context);
}

static lt_status sum_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_parts(call->threads, &call->region, ~(1U << lt_index_attrs_of(call->node)->axis),
                 lt_part_count(call, sum_seconds(call->node, &extent)), sum_part, (void *)call);
    return LT_OK;
}

static lt_node *sum_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)input;
    int axis = lt_index_attrs_of(node)->axis;
    lt_slice_axis flip = {node->shape.dims[axis], node->shape.dims[axis] - 1, -1};
    lt_node *sums = lt_cumulative_sum(graph, lt_slice_along(graph, gradient, axis, flip), axis);
    return lt_slice_along(graph, sums, axis, flip);
}

const lt_replay lt_replay_cumulative_sum = {lt_describe_index, lt_operand_bytes};

static const lt_op sum_op = {
    .kind = LT_OP_CUMULATIVE_SUM,
    .name = "cumulative_sum",
    .attrs_bytes = sizeof(lt_index_attrs),
    .infer = sum_infer,
    .needs = sum_needs,
    .grad = sum_grad,
    .reorder = lt_reorder_axis,
};

const lt_kernel lt_cpu_cumulative_sum = {.cost = sum_cost, .run = sum_run};

lt_node *lt_cumulative_sum(lt_graph *graph, lt_node *x, int axis) {
    lt_node *wide = x ? lt_cast(graph, x, lt_arithmetic_dtype(x->dtype)) : NULL;
    lt_node *sums = lt_graph_add(graph, &sum_op, &(lt_index_attrs){.axis = axis}, &wide, 1);
    return x ? lt_cast(graph, sums, x->dtype) : NULL;
}
