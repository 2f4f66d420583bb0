#include "plan/precedent.h"

#include <string.h>

#include "base/hash.h"

#define MOST_PRECEDENTS 32

static uint64_t mix_port(uint64_t hash, const lt_port *port) {
    hash = lt_hash_with(lt_hash_with(hash, (uint64_t)port->slot), (uint64_t)port->after);
    return lt_hash_with(hash, (uint64_t)(port->sequential + 2 * port->handed));
}

lt_likeness lt_likeness_of(const lt_graph *graph) {
    lt_likeness likeness = {.node_count = graph->node_count, .data_bytes = 1};
    uint64_t hash = 0;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        const lt_source *source = lt_node_source(node);
        hash = lt_hash_with(hash, (uint64_t)node->op->kind << 8 | (uint64_t)node->shape.rank << 3 |
                                      (uint64_t)(node->constant + 2 * node->varies + 4 * node->backward));
        for (int i = 0; i < node->input_count; i++)
            hash = lt_hash_with(hash, (uint64_t)node->inputs[i]->id);
        if (source)
            hash = mix_port(hash, &source->port);
        if (!node->constant && !node->op->packs)
            likeness.data_bytes += (double)lt_node_bytes(node);
        else if (source && !source->literal)
            likeness.weight_bytes += (double)lt_node_bytes(node);
    }
    for (const lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++)
        hash = mix_port(lt_hash_with(hash, (uint64_t)output->node->id), &output->port);
    likeness.structure = hash;
    return likeness;
}

/* ---- Copies ---- */

static bool is_plain_copy(const lt_node *copy, const lt_graph *given) {
    if (copy->origin < 1 || copy->origin > given->node_count)
        return false;
    const lt_node *model = given->nodes[copy->origin - 1];
    bool same = copy->op == model->op && copy->input_count == model->input_count &&
                lt_shape_equal(&copy->shape, &model->shape) &&
                (!copy->attrs || lt_node_source(copy) || memcmp(copy->attrs, model->attrs, copy->op->attrs_bytes) == 0);
    for (int i = 0; same && i < copy->input_count; i++)
        same = copy->inputs[i]->origin == model->inputs[i]->origin;
    return same;
}

/* The length of the list that describes `graph`, or 0 if some node is more than a copy of a given one. */
static int64_t measure_copies(const lt_graph *graph, const lt_graph *given) {
    int64_t length = graph->output_count;
    for (int id = 0; id < graph->node_count; id++) {
        if (!is_plain_copy(graph->nodes[id], given))
            return 0;
        length += 1 + graph->nodes[id]->input_count;
    }
    return length;
}

static void list_copies(const lt_graph *graph, int *next) {
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        *next++ = node->origin - 1;
        for (int i = 0; i < node->input_count; i++)
            *next++ = node->inputs[i]->id;
    }
    for (int i = 0; i < graph->output_count; i++)
        *next++ = graph->outputs[i].node->id;
}

lt_status lt_copy_as_precedent(const lt_precedent *precedent, const lt_graph *given, lt_graph *result,
                               lt_error *error) {
    const int *next = precedent->copies;
    for (int id = 0; id < precedent->copy_count; id++) {
        const lt_node *model = given->nodes[*next++];
        lt_node *inputs[LT_MAX_INPUTS];
        for (int i = 0; i < model->input_count; i++)
            inputs[i] = result->nodes[*next++];
        if (!lt_graph_clone(result, model, inputs))
            return lt_graph_status(result, error);
    }
    for (int i = 0; i < given->output_count; i++)
        lt_graph_output(result, result->nodes[*next++], given->outputs[i].port);
    return lt_graph_status(result, error);
}

/* ---- The list ---- */

static bool list_algorithms(lt_precedent *made, const lt_plan *plan) {
    if (!(made->algorithms = LT_NEW(&made->zone, uint8_t, plan->graph.node_count)))
        return false;
    for (const lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++)
            if (task->action == LT_COMPUTE && lt_node_reads_packed(task->node) &&
                stage->tasks[task->inputs[1]].home == LT_HOME_KEPT)
                made->algorithms[task->node->id] = (uint8_t)(1 + task->algorithm);
    return true;
}

static bool copy_lists(lt_precedent *made, const lt_graph *graph, int64_t copies_length) {
    lt_partition *partition = &made->partition;
    partition->groups =
        lt_zone_copy(&made->zone, partition->groups, (size_t)partition->group_count * sizeof *partition->groups);
    if (made->residences) {
        size_t bytes = (size_t)(made->likeness.node_count + 1) * sizeof *made->residences;
        if (!(made->residences = lt_zone_copy(&made->zone, made->residences, bytes)))
            return false;
    }
    if (copies_length > 0) {
        if (!(made->copies = LT_NEW(&made->zone, int, copies_length)))
            return false;
        list_copies(graph, made->copies);
    }
    return partition->groups != NULL;
}

lt_status lt_add_precedent(lt_precedents *precedents, const lt_graph *given, lt_workbench *bench,
                           const lt_candidate *candidate, const lt_yardstick *yardstick, lt_error *error) {
    const lt_graph *graph = bench->analysis.graph;
    const lt_plan *plan = bench->plan;
    int64_t copies_length = graph == given ? 0 : measure_copies(graph, given);
    if (graph != given && copies_length == 0)
        return LT_OK;
    lt_zone_release(&bench->zone);
    lt_precedent made = {
        .zone.heap = precedents->heap,
        .likeness = lt_likeness_of(given),
        .yardstick = *yardstick,
        .copy_count = graph->node_count,
        .residences = (lt_residence *)bench->draft.policy.residences,
        .spill_above = candidate->variant.spill_above,
        .keep_weights = candidate->variant.keep_weights,
        .partition = candidate->partition,
        .working_bytes = plan->arena_bytes - plan->kept_bytes,
        .own_bytes = plan->resident_bytes - plan->arena_bytes,
    };
    bool listed = copy_lists(&made, graph, copies_length) && list_algorithms(&made, plan);
    lt_precedent *place = listed ? LT_NEW(&made.zone, lt_precedent, 1) : NULL;
    if (!place) {
        lt_zone_release(&made.zone);
        return lt_out_of_memory(error);
    }
    made.next = precedents->newest; /* Allocating may have evicted some. */
    *place = made;
    precedents->newest = place;
    return LT_OK;
}

int64_t lt_limit_precedents(lt_precedents *precedents, int64_t bytes) {
    int64_t held = 0;
    lt_precedent **link = &precedents->newest;
    for (int count = 0;
         *link && (precedents->in_use || (count < MOST_PRECEDENTS && held + (*link)->zone.bytes <= bytes)); count++) {
        held += (*link)->zone.bytes;
        link = &(*link)->next;
    }
    while (*link) {
        lt_zone zone = (*link)->zone;
        *link = (*link)->next;
        lt_zone_release(&zone);
    }
    return held;
}
