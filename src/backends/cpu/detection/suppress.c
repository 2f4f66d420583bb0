/* The CPU's kernel for non-maximum suppression. Each class of each sample is one task. It sorts the candidates by
 * score, and compares each with the boxes that it has kept so far. */
#include <string.h>

#include "backends/cpu/detection/detection.h"
#include "backends/cpu/kernels/boxes.h"
#include "backends/cpu/kernels/ranking.h"
#include "backends/cpu/tasks.h"
#include "ops/detection/detection.h"

#define BOX_SECONDS 80e-9
#define PAIR_SECONDS 0.06e-9 /* The average over all pairs of boxes, of which many are never compared. */

enum { BOXES, SCORES };
enum { SAMPLE, CLASS, PLACE };

static int64_t box_count(const lt_node *node) {
    return node->inputs[BOXES]->shape.dims[1];
}

/* The scratch holds the boxes that are kept, and then the candidates. */
static int64_t kept_bytes(const lt_node *node) {
    return lt_ceil_div(node->shape.dims[PLACE], LT_BATCH_BOXES) * (int64_t)sizeof(lt_box_batch);
}

static lt_tasks suppress_tasks(const lt_node *node) {
    return (lt_tasks){.axes = 1U << SAMPLE | 1U << CLASS,
                      .seconds =
                          (double)box_count(node) * (BOX_SECONDS + (double)node->shape.dims[PLACE] * PAIR_SECONDS),
                      .scratch_bytes = kept_bytes(node) + box_count(node) * (int64_t)sizeof(lt_ranked)};
}

static bool suppress_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost) {
    (void)algorithm;
    lt_tasks tasks = suppress_tasks(node);
    lt_tasks_cost(&tasks, machine, extent, cost);
    return true;
}

static lt_box read_box(const float *given, bool centred) {
    lt_box box;
    for (int axis = 0; axis < 2; axis++) {
        float a = centred ? given[axis] - given[axis + 2] / 2 : given[axis];
        float b = centred ? given[axis] + given[axis + 2] / 2 : given[axis + 2];
        bool flipped = !centred && b < a;
        box.lo[axis] = flipped ? b : a;
        box.hi[axis] = flipped ? a : b;
    }
    box.area = (box.hi[0] - box.lo[0]) * (box.hi[1] - box.lo[1]);
    return box;
}

static void keep_box(lt_box_batch *kept, int64_t place, const lt_box *box) {
    lt_box_batch *batch = &kept[place / LT_BATCH_BOXES];
    int64_t lane = place % LT_BATCH_BOXES;
    if (lane == 0)
        memset(batch, 0, sizeof *batch);
    for (int axis = 0; axis < 2; axis++) {
        batch->lo[axis][lane] = box->lo[axis];
        batch->hi[axis][lane] = box->hi[axis];
    }
    batch->area[lane] = box->area;
}

static lt_ranking rank_candidates(const lt_call *call, const int64_t *index, lt_ranked *entries) {
    const lt_suppress_attrs *attrs = call->node->attrs;
    const int64_t row[LT_MAX_RANK] = {index[SAMPLE], index[CLASS]};
    const float *scores = lt_view_at(&call->inputs[SCORES], row);
    lt_ranking ranking = {.entries = entries, .capacity = box_count(call->node), .largest = true};
    for (int64_t i = 0; i < ranking.capacity; i++)
        if (scores[i] > attrs->score)
            lt_ranking_offer(&ranking, LT_F32, (const char *)&scores[i], 0, i, 1);
    lt_ranking_sort(&ranking);
    return ranking;
}

static void suppress_class(void *context, const int64_t *index, void *scratch) {
    const lt_call *call = context;
    const lt_suppress_attrs *attrs = call->node->attrs;
    const lt_box_kernels *kernels = LT_TABLE_FOR(lt_box_table, call->machine->hardware.isa);
    lt_box_batch *kept = scratch;
    lt_ranking candidates = rank_candidates(call, index, (lt_ranked *)((char *)scratch + kept_bytes(call->node)));
    int64_t *out = lt_view_at(&call->output, index);
    int64_t lo = call->region.lo[PLACE], hi = call->region.hi[PLACE], count = 0;
    for (int64_t i = 0; i < candidates.count && count < hi; i++) {
        int64_t number = candidates.entries[i].index;
        lt_box box = read_box(lt_view_at(&call->inputs[BOXES], (const int64_t[LT_MAX_RANK]){index[SAMPLE], number, 0}),
                              attrs->centred);
        if (kernels->overlaps_any(&box, kept, count, attrs->overlap))
            continue;
        if (count >= lo)
            out[count - lo] = number;
        keep_box(kept, count++, &box);
    }
    for (int64_t place = lt_max(count, lo); place < hi; place++)
        out[place - lo] = -1;
}

static lt_status suppress_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_tasks tasks = suppress_tasks(call->node);
    lt_tasks_run(&tasks, call, suppress_class, (void *)call);
    return LT_OK;
}

const lt_kernel lt_cpu_suppress = {.cost = suppress_cost, .run = suppress_run};
