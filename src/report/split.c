#include "report/split.h"

#include "plan/teams.h"
#include "report/contents.h"

/* The part that a node's tensor plays, which decides its kind. */
typedef struct usage {
    bool weight;   /* True if the tensor is computed from the model's stored weights alone. */
    bool gradient; /* True if the tensor is a weight's gradient. */
    bool saved;    /* the backward pass reads it, or it is held whole until that pass */
} usage;

/* A tensor that lies whole in the arena, from one stage to another. */
typedef struct store {
    const lt_task *maker;
    int first, last;
} store;

typedef struct splitter {
    lt_report *report;
    const lt_plan *plan;
    lt_stage_row *rows; /* the report's rows for this plan's stages */
    usage *nodes;
    int *computed; /* how often each tensor has been computed so far, indexed by a node's `origin` */
    store *stores;
    int store_count;
} splitter;

static int64_t aligned(int64_t bytes) {
    return lt_round_up(bytes, LT_ALIGNMENT);
}

/* ---- What each tensor is ---- */

static void trace_work(splitter *s, int index, const lt_task *task) {
    const lt_node *node = task->node;
    s->nodes[node->id].gradient |= task->gathers && node->backward;
    for (int i = 0; node->backward && i < node->input_count; i++)
        s->nodes[node->inputs[i]->id].saved = true;
    if (task->home == LT_HOME_ARENA || task->home == LT_HOME_KEPT)
        s->stores[s->store_count++] = (store){task, task->overwrites ? index + 1 : index, index};
    lt_layer_row ignored = {0}, *layer = node->layer == LT_NO_LAYER ? &ignored : &s->report->layers[node->layer];
    if (task->home == LT_HOME_SPILL)
        layer->spilled_bytes += lt_node_bytes(node);
    if (node->constant || node->op->packs)
        return;
    s->rows[index].forward |= !node->backward;
    s->rows[index].backward |= node->backward;
    int times = node->origin > 0 ? ++s->computed[node->origin] : 1;
    layer->computed = (int)lt_max(layer->computed, times);
    s->report->analysis.recomputing_seconds += times > 1 ? task->seconds : 0;
}

static void trace_stage(splitter *s, int index) {
    const lt_stage *stage = &s->plan->stages[index];
    for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
        if (task->action == LT_COMPUTE)
            trace_work(s, index, task);
        else if (task->action == LT_LOAD && task->home == LT_HOME_KEPT)
            s->stores[s->store_count++] = (store){task, index, index};
    }
    for (const lt_handover *handed = stage->handovers; handed < stage->handovers + stage->handover_count; handed++)
        s->nodes[handed->task->node->id].gradient = true;
}

static void find_weights(splitter *s) {
    for (int id = 0; id < s->plan->graph.node_count; id++) {
        const lt_node *node = s->plan->graph.nodes[id];
        bool stored = lt_node_source(node) && !lt_node_source(node)->literal;
        for (int i = 0; i < node->input_count; i++)
            stored |= s->nodes[node->inputs[i]->id].weight;
        s->nodes[id].weight = stored && node->constant && !node->varies;
    }
}

static void trace(splitter *s) {
    int backward_from = s->plan->stage_count;
    for (int i = 0; i < s->plan->stage_count; i++) {
        trace_stage(s, i);
        backward_from = s->rows[i].backward ? (int)lt_min(backward_from, i) : backward_from;
    }
    bool trains = backward_from < s->plan->stage_count;
    for (store *held = s->stores; held < s->stores + s->store_count; held++) {
        usage *node = &s->nodes[held->maker->node->id];
        held->last = held->maker->last_use;
        node->saved |= !trains || held->last >= backward_from;
        if (held->maker->home == LT_HOME_KEPT)
            *held = (store){held->maker, 0, s->plan->stage_count - 1};
    }
}

/* A trained weight is the trainer's, so what the arena has of it is a working copy. */
static lt_kind kind_of(const splitter *s, const lt_node *node) {
    const usage *use = &s->nodes[node->id];
    if (use->gradient)
        return LT_KIND_GRADIENTS;
    if (use->weight)
        return LT_KIND_WEIGHTS;
    if (node->constant && node->varies)
        return LT_KIND_SCRATCH;
    return use->saved && !node->backward && !node->op->packs && !lt_node_source(node) ? LT_KIND_ACTIVATIONS
                                                                                      : LT_KIND_SCRATCH;
}

/* ---- What each stage holds ---- */

static void count(const splitter *s, int index, const lt_task *task, lt_kind kind, int64_t bytes, bool by_layer) {
    if (!by_layer)
        s->rows[index].memory[kind] += aligned(bytes);
    else if (task->node->layer != LT_NO_LAYER)
        s->report->layers[task->node->layer].peak_bytes += aligned(bytes);
}

/* Counts all that is live in the stage's fullest sweep. The sweep's workspace goes to the task that needs the most.
 * In a sweep of teams, that is all their memory but the sweep's buffers. */
static void count_stage(splitter *s, int index, bool by_layer) {
    for (const store *held = s->stores; held < s->stores + s->store_count; held++)
        if (held->first <= index && index <= held->last)
            count(s, index, held->maker, kind_of(s, held->maker->node), held->maker->bytes, by_layer);
    const lt_stage *stage = &s->plan->stages[index];
    const lt_task *neediest = NULL;
    int sweep = stage->fullest_sweep;
    bool in_teams = stage->teams > 1 && sweep >= stage->prologue_sweeps;
    int64_t workspace = in_teams ? stage->teams * stage->team_bytes : stage->sweeps[sweep].scratch_bytes;
    for (int t = 0; t < stage->task_count; t++) {
        const lt_task *task = &stage->tasks[t];
        if (!lt_task_is_stored(task) && lt_task_first_sweep(task) <= sweep && sweep <= task->last_use) {
            bool owned = lt_teams_own_buffer(stage, task);
            int64_t bytes = aligned(task->bytes) * (owned ? stage->teams : 1);
            count(s, index, task, kind_of(s, task->node), bytes, by_layer);
            workspace -= owned ? bytes : 0;
        }
        if (!lt_teams_own_carry(stage, task))
            count(s, index, task, LT_KIND_SCRATCH, lt_all_carries_bytes(stage, task), by_layer);
        if (task->sweep == sweep && (!neediest || task->scratch_bytes > neediest->scratch_bytes))
            neediest = task;
    }
    if (neediest)
        count(s, index, neediest, LT_KIND_SCRATCH, workspace, by_layer);
}

static void count_stages(splitter *s, int64_t beside_arena, int64_t carried_bytes) {
    lt_report *report = s->report;
    int first = (int)(s->rows - report->stages), *peak = &report->analysis.peak_stage;
    for (int i = 0; i < s->plan->stage_count; i++) {
        count_stage(s, i, false);
        s->rows[i].memory[LT_KIND_OTHER] = beside_arena - carried_bytes;
        s->rows[i].memory[LT_KIND_ACTIVATIONS] += carried_bytes;
        if (lt_stage_total(&s->rows[i]) > lt_stage_total(&report->stages[*peak]))
            *peak = first + i;
    }
    if (*peak < first || s->plan->stage_count == 0)
        return;
    for (int i = 0; i < report->layer_count; i++)
        report->layers[i].peak_bytes = 0;
    count_stage(s, *peak - first, true);
}

lt_status lt_report_split(lt_report *report, const lt_plan *plan, int64_t running_bytes, int64_t carried_bytes,
                          lt_error *error) {
    lt_zone zone = {.heap = &report->heap};
    int origins = 0;
    for (int id = 0; id < plan->graph.node_count; id++)
        origins = (int)lt_max(origins, plan->graph.nodes[id]->origin);
    splitter s = {
        .report = report,
        .plan = plan,
        .rows = plan->stage_count ? &report->stages[report->stage_count - plan->stage_count] : report->stages,
        .nodes = LT_NEW(&zone, usage, plan->graph.node_count),
        .computed = LT_NEW(&zone, int, origins + 1),
        .stores = LT_NEW(&zone, store, plan->task_count),
    };
    bool ready = s.nodes && s.computed && s.stores;
    if (ready) {
        find_weights(&s);
        trace(&s);
        count_stages(&s, running_bytes - plan->arena_bytes, carried_bytes);
        report->analysis.running_bytes = lt_max(report->analysis.running_bytes, running_bytes);
    }
    lt_zone_release(&zone);
    return ready ? LT_OK : lt_out_of_memory(error);
}
