#include "passes/fusion/merge_maps.h"

#include "ops/elementwise/map.h"

/* All operands of a map are live at once, so a long sum is better taken in parts. This limits their number. */
#define MAX_LARGE_OPERANDS 4

/* Merging delays a map until its reader runs, and keeps the map's operands live until then. So a map of several large
 * operands is not moved past more than this many nodes. The sum of a shared weight's gradients is such a map. */
#define MAX_WAIT_NODES 64

typedef struct entry {
    lt_node *expression; /* The node's reader or, if that reader was merged, the map that it is now part of. */
    bool shared;         /* True if the node is an output, or has a reader other than one expression. */
} entry;

static int large_operands(const lt_node *map) {
    int count = 0;
    for (int i = 0; i < map->input_count; i++)
        count += !map->inputs[i]->constant && lt_shape_equal(&map->inputs[i]->shape, &map->shape);
    return count;
}

/* Tries to merge `inner` into `expression`. The expression is changed in place, so that its readers need not change.
 * The graph stays in topological order, because all the new operands come before `inner`. */
static bool absorb(lt_graph *graph, lt_node *expression, const lt_node *inner) {
    /* A smaller map, or a constant one, would be computed more often than it is now. */
    if (!lt_shape_equal(&inner->shape, &expression->shape) || inner->constant != expression->constant ||
        inner->backward != expression->backward)
        return false;
    if (large_operands(inner) > 1 && expression->id - inner->id > MAX_WAIT_NODES)
        return false;
    const lt_node *merged = lt_map_merge(graph, expression, inner);
    if (!merged || large_operands(merged) > MAX_LARGE_OPERANDS)
        return false;
    expression->attrs = merged->attrs;
    expression->inputs = merged->inputs;
    expression->input_count = merged->input_count;
    return true;
}

void lt_merge_maps(lt_rewrite *rewrite) {
    entry *entries = LT_PER_NODE(rewrite, entry); /* Indexed by the ids of the new graph. */
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        lt_rewrite_clone(rewrite, node);
    lt_rewrite_outputs(rewrite);

    lt_graph *graph = rewrite->to;
    for (int i = 0; i < graph->output_count; i++)
        entries[graph->outputs[i].node->id].shared = true;
    for (int id = graph->node_count - 1; id >= 0 && !lt_rewrite_failed(rewrite); id--) {
        lt_node *node = graph->nodes[id], *expression = entries[id].expression;
        bool is_map = node->op == &lt_op_map;
        if (!is_map || entries[id].shared || !absorb(graph, expression, node))
            expression = node;
        for (int i = 0; i < node->input_count; i++) {
            entry *operand = &entries[node->inputs[i]->id];
            operand->shared |= !is_map || (operand->expression && operand->expression != expression);
            operand->expression = expression;
        }
    }
}
