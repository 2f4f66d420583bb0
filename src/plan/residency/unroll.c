#include "plan/residency/unroll.h"

#include "passes/rewrite.h"

static void note_residence(const lt_lifetimes *lifetimes, const lt_node *node, lt_residence *residences) {
    if (lifetimes->rounds->tensors[node->id].inert)
        return;
    if (lt_is_spilled(lifetimes, node->id)) {
        residences[node->origin] = LT_SPILLED;
        return;
    }
    for (lt_lifetime life = lt_no_lifetime; lt_next_lifetime(lifetimes, node->id, &life);)
        if (life.reads > 0)
            residences[node->origin] = LT_STORED;
}

/* A node's replacement is always its latest copy, which is the one that the current round must read. An output is the
 * copy in its own round. */
static void emit_rounds(lt_rewrite *rewrite, const lt_lifetimes *lifetimes, uint8_t *landmarks) {
    const lt_graph *graph = rewrite->from;
    lt_node **outputs = LT_PER_NODE(rewrite, lt_node *);
    for (int round = 0; round < lifetimes->rounds->count && !lt_rewrite_failed(rewrite); round++) {
        uint8_t *landmark = &landmarks[rewrite->to->node_count];
        *landmark = (uint8_t)lt_max(*landmark, 1 + lifetimes->rounds->items[round].wait);
        for (int id = 0; id < graph->node_count; id++) {
            if (lt_next_copy(lifetimes, id, round) != round)
                continue;
            lt_node *copy = lt_rewrite_clone(rewrite, graph->nodes[id]);
            if (lifetimes->rounds->tensors[id].round == round)
                outputs[id] = copy;
        }
    }
    if (lt_rewrite_failed(rewrite))
        return;
    rewrite->replacement = outputs;
    lt_rewrite_outputs(rewrite);
}

static void unroll(lt_rewrite *rewrite, const lt_lifetimes *lifetimes, lt_unrolled *result) {
    const lt_graph *graph = rewrite->from;
    int origins = 0;
    for (int id = 0; id < graph->node_count; id++)
        origins = (int)lt_max(origins, graph->nodes[id]->origin);
    result->residences = LT_NEW(&result->graph.zone, lt_residence, origins + 1);
    result->landmarks = LT_NEW(&result->graph.zone, uint8_t, lt_settle_inert(lifetimes) + 1);
    if (!result->residences || !result->landmarks) {
        lt_out_of_memory(&result->graph.error);
        return;
    }
    for (int id = 0; id < graph->node_count; id++)
        note_residence(lifetimes, graph->nodes[id], result->residences);
    emit_rounds(rewrite, lifetimes, result->landmarks);
}

lt_status lt_unroll(const lt_graph *graph, const lt_residency *choice, lt_unrolled *result, lt_error *error) {
    lt_rewrite rewrite;
    lt_lifetimes lifetimes;
    if (lt_rewrite_begin(&rewrite, graph, &result->graph) &&
        lt_lifetimes_make(graph, choice->rounds, LT_SHORT_STAGES, &rewrite.zone, &lifetimes, &result->graph.error) ==
            LT_OK) {
        for (int m = 0; m < choice->move_count; m++)
            lt_make_move(&lifetimes, choice->moves[m]);
        unroll(&rewrite, &lifetimes, result);
    }
    return lt_rewrite_end(&rewrite, error);
}
