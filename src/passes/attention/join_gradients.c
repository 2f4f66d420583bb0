#include "passes/attention/join_gradients.h"

#include <string.h>

#include "ops/attention/gradient.h"

#define MODERATE_TOKENS 1024

/* A node with parts of both queries and keys needs all of a head's operands for any region. That is too much if one of
 * them is as large as the scores, or if only the queries or only the keys are many, since those could stream. */
static bool may_hold_whole_heads(const lt_node *node) {
    const lt_attention_attrs *attrs = node->attrs;
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    int64_t most = lt_max(sizes.queries, sizes.keys);
    if (most <= MODERATE_TOKENS)
        return true;
    for (int i = LT_FIRST_EDIT_INPUT; i < lt_first_gradient_input(node); i++) {
        const lt_shape *shape = &node->inputs[i]->shape;
        if (shape->dims[attrs->token_axis] > 1 && shape->dims[shape->rank - 1] > 1)
            return false;
    }
    return most <= 2 * lt_min(sizes.queries, sizes.keys);
}

/* The parts that may share a node with this one. The gradient of many scores stays apart, so that it can stream into
 * its reader along either axis. */
static unsigned companions_of(const lt_node *node) {
    const lt_attention_attrs *attrs = node->attrs;
    unsigned all = LT_QUERY_PARTS | LT_KEY_PARTS, scores = 1U << LT_OF_SCORES;
    if (lt_attention_is_short(attrs))
        return all;
    if (attrs->parts & scores)
        return 0;
    return may_hold_whole_heads(node) ? all & ~scores : attrs->parts & LT_KEY_PARTS ? LT_KEY_PARTS : 0;
}

static bool has_one_part(const lt_node *node) {
    return node->op == &lt_op_attention_gradient &&
           __builtin_popcount(((const lt_attention_attrs *)node->attrs)->parts) == 1;
}

static bool are_siblings(const lt_node *a, const lt_node *b) {
    lt_attention_attrs attrs = *(const lt_attention_attrs *)a->attrs;
    const lt_attention_attrs *other = b->attrs;
    attrs.parts = other->parts;
    attrs.later_edits = other->later_edits;
    return a->input_count == b->input_count &&
           memcmp(a->inputs, b->inputs, (size_t)a->input_count * sizeof(lt_node *)) == 0 &&
           memcmp((const char *)&attrs, b->attrs, sizeof attrs) == 0;
}

static void join(lt_rewrite *rewrite, const lt_node *first) {
    lt_attention_attrs joined = *(const lt_attention_attrs *)first->attrs;
    const lt_node *members[LT_PARTS] = {0};
    members[__builtin_ctz(joined.parts)] = first;
    unsigned companions = companions_of(first);
    for (int id = first->id + 1; id < rewrite->from->node_count; id++) {
        const lt_node *node = rewrite->from->nodes[id];
        const lt_attention_attrs *attrs = node->attrs;
        if (!rewrite->uses[id] || rewrite->replacement[id] || !has_one_part(node) ||
            !(attrs->parts & companions & ~joined.parts) || !are_siblings(first, node))
            continue;
        members[__builtin_ctz(attrs->parts)] = node;
        joined.parts |= attrs->parts;
        joined.later_edits += attrs->later_edits;
    }
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(rewrite, first, inputs);
    lt_node *all = lt_graph_add(rewrite->to, first->op, &joined, inputs, first->input_count);
    for (lt_gradient_part part = 0; part < LT_PARTS; part++)
        if (members[part])
            rewrite->replacement[members[part]->id] = lt_gradient_part_of(rewrite->to, all, part);
}

void lt_join_attention_gradients(lt_rewrite *rewrite) {
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        if (!has_one_part(node))
            lt_rewrite_clone(rewrite, node);
        else if (!rewrite->replacement[node->id])
            join(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}

bool lt_has_attention_gradients(const lt_graph *graph) {
    for (int id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op == &lt_op_attention_gradient)
            return true;
    return false;
}
