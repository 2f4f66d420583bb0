/* The CPU's kernel for the cumulative sum. A line is the elements along the summed axis. */
#include "backends/cpu/blocks.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/reduce/reduce.h"
#include "ops/common.h"
#include "ops/reduce/reduce.h"

#define ELEMENT_SECONDS 1e-9

/* Several lines are summed at once: many if they are neighbours in memory, and otherwise just enough to hide the
 * latency of the additions. */
#define NEIGHBOURING_LINES 128
#define DISTANT_LINES 4

enum { IN, OUT, CARRY };

static double sum_seconds(const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * ELEMENT_SECONDS;
}

static bool sum_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                     lt_cost *cost) {
    (void)node, (void)algorithm;
    cost->seconds = lt_call_seconds(machine, sum_seconds(extent));
    return true;
}

/* Defines a function that sums `count` lines, starting with line `first` of the block's row. */
#define DEFINE_SUM(name, type, wide)                                                                                   \
    static void name(const lt_call *call, const lt_block *block, int64_t first, int64_t count) {                       \
        int axis = lt_cumulative_sum_axis(call->node);                                                                 \
        int64_t in_step = block->stride[IN][block->rank - 1], out_step = block->stride[OUT][block->rank - 1];          \
        int64_t carry_step = call->carry ? block->stride[CARRY][block->rank - 1] : 0;                                  \
        wide sums[NEIGHBOURING_LINES];                                                                                 \
        for (int64_t line = 0; line < count; line++)                                                                   \
            sums[line] = call->region.lo[axis] > 0 ? *(wide *)(block->data[CARRY] + (first + line) * carry_step) : 0;  \
        for (int64_t i = call->region.lo[axis]; i < call->region.hi[axis]; i++) {                                      \
            const char *in = block->data[IN] + first * in_step + lt_view_offset(&call->inputs[0], axis, i);            \
            char *out = block->data[OUT] + first * out_step + lt_view_offset(&call->output, axis, i);                  \
            for (int64_t line = 0; line < count; line++) {                                                             \
                sums[line] += *(const type *)(in + line * in_step);                                                    \
                *(type *)(out + line * out_step) = (type)sums[line];                                                   \
            }                                                                                                          \
        }                                                                                                              \
        for (int64_t line = 0; call->carry && line < count; line++)                                                    \
            *(wide *)(block->data[CARRY] + (first + line) * carry_step) = sums[line];                                  \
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
    int axis = lt_cumulative_sum_axis(call->node);
    lt_view in = lt_view_across(&call->inputs[0], axis), out = lt_view_across(&call->output, axis);
    lt_region lines = lt_region_along(&call->region, axis, 0, 1), starts = lt_region_along(part, axis, 0, 1);
    lt_view carry = lt_view_dense(call->carry, &lines, sizeof(int64_t));
    lt_block_operand operands[] = {[IN] = {&in, 0}, [OUT] = {&out, 0}, [CARRY] = {&carry, 0}};
    lt_for_blocks(&starts, operands, call->carry ? CARRY + 1 : CARRY, sum_block, context);
}

static lt_status sum_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_parts(call->threads, &call->region, ~(1U << lt_cumulative_sum_axis(call->node)),
                 lt_part_count(call, sum_seconds(&extent)), sum_part, (void *)call);
    return LT_OK;
}

const lt_kernel lt_cpu_cumulative_sum = {.cost = sum_cost, .run = sum_run};
