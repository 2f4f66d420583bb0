/* Divides a training plan's arena by what it holds. */
#include "report/report.h"

typedef struct holding {
    int64_t bytes;   /* of the node's store; 0 if it has none in the arena */
    int first, last; /* stages */
    bool gradient;
} holding;

static void trace_stage(const lt_stage *stage, int index, holding *nodes) {
    for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        holding *node = &nodes[task->node->id];
        if (task->action == LT_COMPUTE && (task->home == LT_HOME_ARENA || task->gathers))
            *node = (holding){.bytes = task->bytes, .first = index, .gradient = task->gathers && task->node->backward};
        node->last = index;
    }
    for (const lt_handover *handed = stage->handovers; handed < stage->handovers + stage->handover_count; handed++) {
        nodes[handed->task->node->id].last = index;
        nodes[handed->task->node->id].gradient = true;
    }
}

static int fullest_stage(const lt_plan *plan) {
    int fullest = 0;
    for (int s = 0; s < plan->stage_count; s++)
        if (plan->stages[s].live_bytes > plan->stages[fullest].live_bytes)
            fullest = s;
    return fullest;
}

lt_status lt_split_arena(const lt_plan *plan, lt_heap *heap, lt_memory_split *split, lt_error *error) {
    lt_zone zone = {.heap = heap};
    holding *nodes = LT_NEW(&zone, holding, plan->graph.node_count);
    if (!nodes)
        return lt_out_of_memory(error);
    for (int s = 0; s < plan->stage_count; s++)
        trace_stage(&plan->stages[s], s, nodes);
    int fullest = fullest_stage(plan);
    *split = (lt_memory_split){.weight_bytes = plan->kept_bytes};
    for (int id = 0; id < plan->graph.node_count; id++) {
        const lt_node *node = plan->graph.nodes[id];
        if (nodes[id].first > fullest || nodes[id].last < fullest)
            continue;
        if (nodes[id].gradient)
            split->gradient_bytes += nodes[id].bytes;
        else if (!node->backward && !node->constant)
            split->activation_bytes += nodes[id].bytes;
    }
    /* Stores that are not live in the same sweep share their bytes. */
    int64_t room = plan->arena_bytes - split->weight_bytes;
    split->gradient_bytes = lt_min(split->gradient_bytes, room);
    split->activation_bytes = lt_min(split->activation_bytes, room - split->gradient_bytes);
    split->scratch_bytes = room - split->gradient_bytes - split->activation_bytes;
    lt_zone_release(&zone);
    return LT_OK;
}
