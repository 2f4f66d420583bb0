#include <inttypes.h>
#include <math.h>

#include "backends/cpu/kernels/ranking.h"
#include "backends/cpu/tasks.h"
#include "backends/script/sizes.h"
#include "ops/axis.h"
#include "ops/index/indices.h"

#define LINE_SECONDS 30e-9
#define ELEMENT_SECONDS 1e-9
#define HEAP_LEVEL_SECONDS 5e-9

static lt_status top_infer(lt_node *node, lt_error *error) {
    const lt_index_attrs *attrs = node->attrs;
    LT_TRY(lt_check_axis(node, attrs->axis, error));
    node->dtype = LT_I64;
    node->shape = node->inputs[0]->shape;
    if (attrs->count < 0 || attrs->count > node->shape.dims[attrs->axis])
        return lt_fail(error, LT_ERROR_DATA, "cannot take the top %" PRId64 " of %" PRId64 " values", attrs->count,
                       node->shape.dims[attrs->axis]);
    node->shape.dims[attrs->axis] = attrs->count;
    return LT_OK;
}

static void top_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    int axis = lt_index_attrs_of(node)->axis;
    *need = lt_region_along(region, axis, 0, node->inputs[input]->shape.dims[axis]);
}

/* In random order, about count * ln(size / count) values enter the heap after it has filled. */
static lt_tasks top_tasks(const lt_node *node) {
    const lt_index_attrs *attrs = node->attrs;
    double size = (double)node->inputs[0]->shape.dims[attrs->axis] + 1, count = (double)attrs->count + 1;
    double heap_levels = count * (1 + log(size / count)) * log2(count);
    return (lt_tasks){.axes = ~(1U << attrs->axis),
                      .seconds = LINE_SECONDS + size * ELEMENT_SECONDS + heap_levels * HEAP_LEVEL_SECONDS,
                      .scratch_bytes = attrs->count * (int64_t)sizeof(lt_ranked)};
}

static bool top_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                     lt_cost *cost) {
    (void)algorithm;
    lt_tasks tasks = top_tasks(node);
    lt_tasks_cost(&tasks, machine, extent, cost);
    return true;
}

static void rank_line(void *context, const int64_t *index, void *scratch) {
    const lt_call *call = context;
    const lt_node *x = call->node->inputs[0];
    const lt_index_attrs *attrs = call->node->attrs;
    const lt_view *in = &call->inputs[0], *out = &call->output;
    int axis = attrs->axis;
    const char *values = (char *)lt_view_at(in, index) - lt_view_offset(in, axis, index[axis]);
    char *results = (char *)lt_view_at(out, index) - lt_view_offset(out, axis, index[axis]);

    lt_ranking ranking = {.entries = scratch, .capacity = call->region.hi[axis], .largest = attrs->largest};
    for (int64_t first = 0, count; first < x->shape.dims[axis]; first += count) {
        count = lt_view_unbroken(in, axis, first, x->shape.dims[axis] - first);
        lt_ranking_offer(&ranking, x->dtype, values + lt_view_offset(in, axis, first), in->stride[axis], first, count);
    }
    lt_ranking_sort(&ranking);
    for (int64_t place = call->region.lo[axis]; place < call->region.hi[axis]; place++)
        *(int64_t *)(results + lt_view_offset(out, axis, place)) = ranking.entries[place].index;
}

static lt_status top_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_tasks tasks = top_tasks(call->node);
    lt_tasks_run(&tasks, call, rank_line, (void *)call);
    return LT_OK;
}

/* Values and indices, twice for a sort that is not in place. */
static int64_t sort_temporaries(const lt_node *node, const lt_region *region) {
    return 2 * (lt_operand_bytes(node, region) + LT_WIDE_BYTES * lt_needed_elements(node, region, 0));
}

const lt_replay lt_replay_top_indices = {lt_describe_index, sort_temporaries};

static const lt_op top_op = {
    .kind = LT_OP_TOP_INDICES,
    .name = "top_indices",
    .attrs_bytes = sizeof(lt_index_attrs),
    .infer = top_infer,
    .needs = top_needs,
    .reorder = lt_reorder_axis,
};

const lt_kernel lt_cpu_top_indices = {.cost = top_cost, .run = top_run};

lt_node *lt_top_indices(lt_graph *graph, lt_node *x, int axis, int64_t count, bool largest) {
    return lt_graph_add(graph, &top_op, &(lt_index_attrs){.axis = axis, .count = count, .largest = largest}, &x, 1);
}
