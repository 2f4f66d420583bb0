/* Divides a training plan's arena by what it holds. */
#include "report/report.h"

typedef struct holding {
    int64_t bytes; /* of the node's buffer */
    int last;      /* the last stage that holds it */
    bool gradient, saved;
} holding;

/* A node may be computed in several stages. What counts is the last time up to the fullest. */
static void trace_task(const lt_stage *stage, const lt_task *task, int index, int fullest, holding *nodes) {
    const lt_node *node = task->node;
    if (task->action == LT_USE)
        nodes[node->id].last = index;
    else if (index <= fullest)
        nodes[node->id] = (holding){task->bytes, index, .gradient = task->gathers && node->backward};
    for (int i = 0; task->action == LT_COMPUTE && node->backward && i < node->input_count; i++) {
        const lt_node *input = stage->tasks[task->inputs[i]].node;
        nodes[input->id].saved = !input->backward && !input->constant && !lt_node_source(input);
    }
}

static void trace_stage(const lt_stage *stage, int index, int fullest, holding *nodes) {
    for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++)
        trace_task(stage, task, index, fullest, nodes);
    for (const lt_handover *handed = stage->handovers; handed < stage->handovers + stage->handover_count; handed++) {
        holding *node = &nodes[handed->task->node->id];
        node->last = handed->task->home == LT_HOME_SPILL ? node->last : index;
        node->gradient = true;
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
    int fullest = fullest_stage(plan);
    for (int s = 0; s < plan->stage_count; s++)
        trace_stage(&plan->stages[s], s, fullest, nodes);
    *split = (lt_memory_split){.weight_bytes = plan->kept_bytes};
    for (const holding *node = nodes; node < nodes + plan->graph.node_count; node++) {
        split->gradient_bytes += node->last >= fullest && node->gradient ? node->bytes : 0;
        split->activation_bytes += node->last >= fullest && node->saved ? node->bytes : 0;
    }
    /* Buffers that are not live in the same sweep share their bytes. */
    int64_t room = plan->arena_bytes - split->weight_bytes;
    split->gradient_bytes = lt_min(split->gradient_bytes, room);
    split->activation_bytes = lt_min(split->activation_bytes, room - split->gradient_bytes);
    split->scratch_bytes = room - split->gradient_bytes - split->activation_bytes;
    lt_zone_release(&zone);
    return LT_OK;
}
