#include "backends/cuda/fusion/readers.h"

#include "passes/rematerialise/producers.h"

#define HELD_BYTES (64 * LT_KIB) /* A tensor of this size may as well be held whole. */

lt_readers *lt_list_readers(lt_rewrite *rewrite) {
    const lt_graph *graph = rewrite->from;
    int64_t edges = 0;
    for (int id = 0; id < graph->node_count; id++)
        edges += rewrite->uses[id];
    lt_readers *readers = LT_PER_NODE(rewrite, lt_readers);
    const lt_node **room = lt_rewrite_array(rewrite, edges, sizeof(lt_node *));
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        readers[node->id].nodes = room;
        room += rewrite->uses[node->id];
        for (int i = 0; i < node->input_count; i++) {
            lt_readers *list = &readers[node->inputs[i]->id];
            if (list->count == 0 || list->nodes[list->count - 1] != node)
                list->nodes[list->count++] = node;
        }
    }
    if (lt_rewrite_failed(rewrite))
        return NULL;
    for (int i = 0; i < graph->output_count; i++)
        readers[graph->outputs[i].node->id].output = true;
    return readers;
}

bool lt_stays_apart(const lt_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (lt_reads_out_of_step(node, i, HELD_BYTES))
            return true;
    return false;
}
