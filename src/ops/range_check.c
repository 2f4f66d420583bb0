#include "ops/range_check.h"

#include <inttypes.h>
#include <stdio.h>

#include "ops/move.h"
#include "ops/replay.h"

#define ELEMENT_SECONDS 0.5e-9

typedef struct check_attrs {
    int64_t lowest, highest;
    char subject[48];
} check_attrs;

typedef struct checking {
    const lt_call *call;
    atomic_bool broken;
    double culprit; /* written only by the thread that sets `broken` */
} checking;

static lt_status check_infer(lt_node *node, lt_error *error) {
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    if (node->dtype != LT_I64 && node->dtype != LT_F32 && node->dtype != LT_F64)
        return lt_fail(error, LT_ERROR_DATA, "a range check takes int64, float32 or float64, not %s",
                       lt_dtype_text(node->dtype));
    return LT_OK;
}

static void check_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)node, (void)input;
    *need = *region;
}

static double check_seconds(const lt_node *node, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * ELEMENT_SECONDS + lt_pieces_seconds(node, extent);
}

static bool check_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                       lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, check_seconds(node, extent));
    return true;
}

/* The comparisons are written so that NaN fails them. */
#define DEFINE_CHECK(name, type)                                                                                       \
    static void name(void *context, lt_block *block) {                                                                 \
        checking *work = context;                                                                                      \
        const check_attrs *attrs = work->call->node->attrs;                                                            \
        type lowest = (type)attrs->lowest, highest = (type)attrs->highest;                                             \
        int row = block->rank - 1;                                                                                     \
        int64_t walk[LT_MAX_RANK] = {0};                                                                               \
        do {                                                                                                           \
            for (int64_t i = 0; i < block->size[row]; i++) {                                                           \
                type value = *(const type *)(block->data[0] + i * block->stride[0][row]);                              \
                if (value >= lowest && value <= highest)                                                               \
                    continue;                                                                                          \
                if (!atomic_exchange(&work->broken, true))                                                             \
                    work->culprit = (double)value;                                                                     \
                return;                                                                                                \
            }                                                                                                          \
        } while (lt_block_next(block, row, walk));                                                                     \
    }

DEFINE_CHECK(check_i64, int64_t)
DEFINE_CHECK(check_f32, float)
DEFINE_CHECK(check_f64, double)

static void check_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = ((checking *)context)->call;
    lt_dtype dtype = call->node->dtype;
    lt_block_work check = dtype == LT_I64 ? check_i64 : dtype == LT_F32 ? check_f32 : check_f64;
    lt_for_blocks(part, &(lt_operand){&call->inputs[0], 0}, 1, check, context);
    lt_move(call, part, &call->inputs[0]);
}

static lt_status check_run(const lt_call *call, lt_error *error) {
    const check_attrs *attrs = call->node->attrs;
    checking work = {.call = call};
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, lt_part_count(call, check_seconds(call->node, &extent)),
                 check_part, &work);
    if (!atomic_load(&work.broken))
        return LT_OK;
    int digits = call->node->dtype == LT_F32 ? 8 : 16;
    return lt_fail(error, LT_ERROR_DATA, "%s %.*g is out of range: it must be from %" PRId64 " to %" PRId64,
                   attrs->subject, digits, work.culprit, attrs->lowest, attrs->highest);
}

static lt_node *check_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)graph, (void)node, (void)input;
    return gradient;
}

static bool check_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    (void)node, (void)rank, (void)axis_of, (void)attrs;
    return true;
}

static void check_describe(const lt_node *node, lt_describer *to) {
    const check_attrs *attrs = node->attrs;
    lt_describe_integer(to, "lowest", attrs->lowest);
    lt_describe_integer(to, "highest", attrs->highest);
}

static const lt_replay check_replay = {check_describe, lt_operand_bytes};

static const lt_op check_op = {
    .name = "range_check",
    .replay = &check_replay,
    .attrs_bytes = sizeof(check_attrs),
    .infer = check_infer,
    .needs = check_needs,
    .cost = check_cost,
    .run = check_run,
    .grad = check_grad,
    .reorder = check_reorder,
};

lt_node *lt_range_check(lt_graph *graph, lt_node *x, int64_t lowest, int64_t highest, const char *subject) {
    check_attrs attrs = {.lowest = lowest, .highest = highest};
    (void)snprintf(attrs.subject, sizeof attrs.subject, "%s", subject);
    return lt_graph_add(graph, &check_op, &attrs, &x, 1);
}
