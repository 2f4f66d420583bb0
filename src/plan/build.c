#include "plan/build.h"

#include "plan/measure.h"
#include "plan/offsets.h"
#include "plan/teams.h"

#define NO_TASK (-1)

typedef struct builder {
    lt_draft *draft;
    lt_plan *plan;
    lt_stage *stage;
    int *task_of;        /* For each node, the task that has its tensor in memory in this stage. */
    lt_task **producers; /* For each node, the task that computes it. */
    bool *is_root;       /* For each task. */
    int next_load;       /* The draft lists its loads backwards, so this index counts down as the readers go by. */
} builder;

static bool is_computed_here(const lt_draft *draft, const lt_node *node) {
    return node->id >= draft->first && !lt_node_source(node);
}

static int add_task(builder *b, const lt_node *node, lt_action action, const lt_placement *placement) {
    int t = b->stage->task_count++;
    if (!b->stage->tasks) /* The first pass only counts the tasks. */
        return t;
    lt_task *task = &b->stage->tasks[t];
    const lt_facts *facts = &b->draft->analysis->facts[node->id];
    *task = (lt_task){
        .node = b->plan->graph.nodes[node->id],
        .action = action,
        .home = placement->home,
        .slot = facts->port.handed ? LT_NO_SLOT : facts->port.slot,
        .algorithm = placement->pace.algorithm,
        .sweep = b->draft->sweep_count * (placement->by_teams && !b->draft->entangled ? 2 : 1) - 1 - placement->sweep,
        .hoisted = placement->hoisted,
        .gathers = placement->gathers,
        .axis = placement->axis,
        .descends = placement->descends,
        .granule = placement->pace.granule,
        .seconds = placement->pace.seconds,
    };
    for (int k = 0; k < LT_TILE_AXES; k++)
        task->tile_axes[k] = action == LT_COMPUTE ? placement->tile_axes[k] : LT_NO_AXIS;
    const lt_node *overwritten = action == LT_COMPUTE ? lt_overwritten_by(&b->draft->overwriters, node) : NULL;
    task->overwrites = overwritten ? b->plan->graph.nodes[overwritten->id] : NULL;
    b->is_root[t] = placement->root;
    return t;
}

/* The reader's own load of this input, if it has one. */
static const lt_load *find_load(const builder *b, const lt_node *reader, int input) {
    for (int l = b->next_load; l >= 0 && b->draft->loads[l].reader == reader->id; l--)
        if (b->draft->loads[l].input == input && !b->draft->loads[l].dropped)
            return &b->draft->loads[l];
    return NULL;
}

static int task_for_input(builder *b, const lt_node *reader, int input) {
    const lt_node *node = reader->inputs[input];
    const lt_load *load = find_load(b, reader, input);
    if (load)
        return add_task(b, node, LT_LOAD, &load->placement);
    if (b->task_of[node->id] == NO_TASK) {
        lt_placement in_place = {.axis = LT_NO_AXIS};
        in_place.home = lt_home_of(b->draft->analysis, &b->draft->policy, node, b->draft->first);
        b->task_of[node->id] = add_task(b, node, LT_USE, &in_place);
    }
    return b->task_of[node->id];
}

/* Runs twice: without `stage->tasks` to count them, then to fill them in. */
static bool list_tasks(builder *b) {
    const lt_draft *draft = b->draft;
    lt_node *const *nodes = draft->analysis->graph->nodes;
    for (int id = draft->first; id < draft->end; id++)
        for (int i = 0; i < nodes[id]->input_count; i++)
            b->task_of[nodes[id]->inputs[i]->id] = NO_TASK;
    b->stage->task_count = 0;
    b->next_load = draft->load_count - 1;
    for (int id = draft->first; id < draft->end; id++) {
        const lt_node *node = nodes[id];
        if (!is_computed_here(draft, node))
            continue;
        int inputs[LT_MAX_INPUTS];
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = task_for_input(b, node, i);
        while (b->next_load >= 0 && draft->loads[b->next_load].reader == id)
            b->next_load--;
        int t = b->task_of[id] = add_task(b, node, LT_COMPUTE, &draft->demands[id].placement);
        if (b->stage->tasks && node->input_count > 0) {
            b->stage->tasks[t].inputs = lt_zone_copy(&b->plan->zone, inputs, (size_t)node->input_count * sizeof(int));
            if (!b->stage->tasks[t].inputs)
                return false;
        }
    }
    return true;
}

/* Tasks that teams run have been given sweeps after all the others. This numbers the sweeps that have any task. */
static void number_sweeps(lt_stage *stage, int drafted, int *numbers) {
    for (int t = 0; t < stage->task_count; t++)
        numbers[stage->tasks[t].sweep] |= stage->tasks[t].action != LT_USE;
    stage->sweep_count = 0;
    for (int s = 0; s < 2 * drafted; s++) {
        stage->prologue_sweeps = s == drafted ? stage->sweep_count : stage->prologue_sweeps;
        stage->sweep_count += numbers[s];
        numbers[s] = (int)lt_max(stage->sweep_count - 1, 0);
    }
    for (int t = 0; t < stage->task_count; t++)
        stage->tasks[t].sweep = numbers[stage->tasks[t].sweep];
}

/* The draft has judged by a typical tile. If any other would get in its neighbours' way, the tiles run in turn. */
static bool form_teams(const builder *b, lt_heap *heap) {
    lt_stage *stage = b->stage;
    stage->teams = b->draft->entangled ? 1 : b->draft->tiling.teams;
    if (stage->teams == 1)
        return true;
    lt_zone work = {.heap = heap};
    int *numbers = LT_NEW(&work, int, 2 * (int64_t)b->draft->sweep_count);
    lt_cursor *cursors = LT_NEW(&work, lt_cursor, stage->task_count);
    bool ready = numbers && cursors;
    if (ready)
        number_sweeps(stage, b->draft->sweep_count, numbers);
    if (!ready || stage->prologue_sweeps == stage->sweep_count || !lt_tiles_keep_to_shares(stage, cursors))
        stage->teams = 1;
    lt_zone_release(&work);
    return ready;
}

static bool list_roots(builder *b) {
    lt_stage *stage = b->stage;
    int total = 0;
    for (int t = 0; t < stage->task_count; t++) {
        stage->sweeps[stage->tasks[t].sweep].root_count += b->is_root[t];
        total += b->is_root[t];
    }
    int *roots = LT_NEW(&b->plan->zone, int, total);
    if (!roots)
        return false;
    for (int s = 0; s < stage->sweep_count; s++) {
        stage->sweeps[s].roots = roots;
        roots += stage->sweeps[s].root_count;
        stage->sweeps[s].root_count = 0;
    }
    /* Readers are listed first, so that a root which is also pulled never runs ahead of the tasks that pull it. */
    for (int t = stage->task_count - 1; t >= 0; t--) {
        lt_sweep *sweep = &stage->sweeps[stage->tasks[t].sweep];
        if (b->is_root[t])
            sweep->roots[sweep->root_count++] = t;
    }
    return true;
}

static bool is_handed_over_here(const builder *b, const lt_output *output) {
    int last = b->draft->analysis->facts[output->node->id].last_reader;
    return output->port.handed && last >= b->draft->first && last < b->draft->end;
}

static bool list_handovers(builder *b) {
    const lt_graph *graph = &b->plan->graph;
    lt_stage *stage = b->stage;
    for (int t = 0; t < stage->task_count; t++)
        if (stage->tasks[t].action == LT_COMPUTE)
            b->producers[stage->tasks[t].node->id] = &stage->tasks[t];
    int count = 0;
    for (int i = 0; i < graph->output_count; i++)
        count += is_handed_over_here(b, &graph->outputs[i]);
    stage->handovers = LT_NEW(&b->plan->zone, lt_handover, count);
    for (int i = 0; stage->handovers && i < graph->output_count; i++) {
        const lt_output *output = &graph->outputs[i];
        if (is_handed_over_here(b, output))
            stage->handovers[stage->handover_count++] =
                (lt_handover){output->port.slot, b->producers[output->node->id]};
    }
    return stage->handovers != NULL;
}

static lt_status build_stage(builder *b, lt_heap *heap, lt_error *error) {
    lt_stage *stage = b->stage;
    for (int k = 0; k < LT_TILE_AXES; k++)
        stage->tiles[k] = b->draft->tiling.tiles[k];
    stage->seconds = b->draft->seconds;
    stage->sweep_count = b->draft->sweep_count;
    list_tasks(b);
    stage->tasks = LT_NEW(&b->plan->zone, lt_task, stage->task_count);
    if (!stage->tasks || !list_tasks(b) || !form_teams(b, heap))
        return lt_out_of_memory(error);
    stage->sweeps = LT_NEW(&b->plan->zone, lt_sweep, stage->sweep_count);
    if (!stage->sweeps || !list_roots(b) || !list_handovers(b))
        return lt_out_of_memory(error);
    b->plan->task_count += stage->task_count;
    b->plan->seconds += stage->seconds;
    return lt_stage_measure(stage, &b->plan->machine, heap, error);
}

static lt_status build_stages(builder *b, const lt_partition *partition, lt_zone *work, lt_error *error) {
    const lt_analysis *analysis = b->draft->analysis;
    const lt_graph *graph = analysis->graph;
    lt_plan *plan = b->plan;
    LT_TRY(lt_graph_copy(graph, &plan->graph, error));
    plan->stages = LT_NEW(&plan->zone, lt_stage, partition->group_count);
    b->task_of = LT_NEW(work, int, graph->node_count);
    b->is_root = LT_NEW(work, bool, (int64_t)graph->node_count *(LT_MAX_INPUTS + 1));
    b->producers = LT_NEW(work, lt_task *, graph->node_count);
    if (!plan->stages || !b->task_of || !b->producers || !b->is_root)
        return lt_out_of_memory(error);
    for (int s = 0; s < partition->group_count; s++) {
        lt_draft_start(b->draft, partition->groups[s].end, &partition->groups[s].schedule);
        lt_draft_grow(b->draft, s > 0 ? partition->groups[s - 1].end : 0);
        b->stage = &plan->stages[plan->stage_count++];
        LT_TRY(build_stage(b, work->heap, error));
        plan->forward_stages += partition->groups[s].end <= analysis->cuts[analysis->forward_cuts];
    }
    LT_TRY(lt_assign_offsets(plan, b->producers, work->heap, error));
    const lt_backend *backend = plan->machine.backend;
    plan->resident_bytes = backend->device ? lt_round_up(lt_max(plan->arena_bytes, 1), backend->device->block_bytes)
                                           : lt_plan_own_bytes(plan) + lt_heap_rounded(plan->arena_bytes);
    plan->resident_bytes += backend->constant_bytes ? backend->constant_bytes(&plan->graph) : 0;
    return LT_OK;
}

lt_status lt_plan_build(lt_draft *draft, const lt_partition *partition, lt_heap *heap, lt_plan **plan,
                        lt_error *error) {
    lt_zone zone = {.heap = heap}, work = {.heap = heap};
    builder b = {.draft = draft, .plan = LT_NEW(&zone, lt_plan, 1)};
    if (!b.plan)
        return lt_out_of_memory(error);
    b.plan->zone = zone;
    b.plan->machine = *draft->analysis->machine;
    lt_graph_init(&b.plan->graph, heap);
    lt_status status = build_stages(&b, partition, &work, error);
    lt_zone_release(&work);
    if (status != LT_OK)
        lt_plan_free(b.plan);
    *plan = status == LT_OK ? b.plan : NULL;
    return status;
}
