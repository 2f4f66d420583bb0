/* The CPU's kernel for top_indices. Each line along the axis is one task, which selects with a heap. */
#include <math.h>

#include "backends/cpu/index/index.h"
#include "backends/cpu/kernels/ranking.h"
#include "backends/cpu/tasks.h"
#include "ops/index/index.h"

#define LINE_SECONDS 30e-9
#define ELEMENT_SECONDS 1e-9
#define HEAP_LEVEL_SECONDS 5e-9

/* If the values come in random order, about count * ln(size / count) of them enter the heap after it is full. */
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

const lt_kernel lt_cpu_top_indices = {.cost = top_cost, .run = top_run};
