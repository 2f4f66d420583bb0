#include "backends/cuda/fusion/sums.h"

#include "backends/cuda/fusion/draft.h"
#include "backends/cuda/fusion/ops.h"
#include "backends/cuda/fusion/readers.h"
#include "ops/reduce/reduce.h"

#define NEAR_NODES 128 /* A sum is moved ahead by at most this many nodes. */
#define MOST_MEMBERS 8
#define MOST_HOISTED_DEPTH 4

/* A tensor this many times smaller than the terms, such as the sums themselves, costs nothing to keep. */
#define SLIGHT_RATIO 16

/* Sums that are computed together, where the first of them stood. */
typedef struct group {
    const lt_node *members[MOST_MEMBERS];
    int results[MOST_MEMBERS], count;
    lt_cuda_draft draft;
} group;

static bool is_slight(const lt_node *node, const lt_node *sums) {
    return lt_shape_elements(&node->shape) * SLIGHT_RATIO <= lt_shape_elements(&sums->domain);
}

/* The results need an axis of their own, before the last. */
static bool can_join(const lt_node *node, lt_cuda_draft *draft) {
    return !node->constant && node->domain.rank >= 2 && node->domain.rank < LT_MAX_RANK && is_slight(node, node) &&
           lt_draft_of(node, draft) && draft->formula.reduces && draft->formula.result_count == 1;
}

/* Whether a node is there before `first`, or is slight and can be computed there without any sum. */
static bool is_at_hand(const lt_rewrite *rewrite, const lt_node *node, const lt_node *first, int depth) {
    if (rewrite->replacement[node->id] || lt_node_source(node))
        return true;
    bool at_hand = depth < MOST_HOISTED_DEPTH && is_slight(node, first) && lt_shape_equal(&node->shape, &node->domain);
    for (int i = 0; i < node->input_count && at_hand; i++)
        at_hand = is_at_hand(rewrite, node->inputs[i], first, depth + 1);
    return at_hand;
}

static void hoist(lt_rewrite *rewrite, const lt_node *node) {
    if (rewrite->replacement[node->id] || lt_rewrite_failed(rewrite))
        return;
    for (int i = 0; i < node->input_count; i++)
        hoist(rewrite, node->inputs[i]);
    lt_rewrite_clone(rewrite, node);
}

static bool is_sibling(const lt_rewrite *rewrite, const lt_node *first, const lt_cuda_draft *own, const lt_node *node,
                       lt_cuda_draft *draft) {
    if (!rewrite->uses[node->id] || rewrite->replacement[node->id] || !lt_are_alike(node, first) ||
        !lt_shape_equal(&node->domain, &first->domain) || !can_join(node, draft))
        return false;
    bool shares = false;
    for (int i = 0; i < draft->input_count; i++) {
        if (!is_at_hand(rewrite, draft->inputs[i], first, 0))
            return false;
        shares |= lt_draft_shares(draft, i, own) && lt_operand_elements(draft, i) == lt_shape_elements(&first->domain);
    }
    return shares;
}

static bool can_start_with(const lt_cuda_formula *formula, unsigned axes) {
    return formula->axes == axes || (formula->reductions[0] == LT_REDUCE_SUM && (formula->axes & axes) == axes);
}

/* Does nothing if the group has no room. */
static void admit(group *g, const lt_node *node, const lt_cuda_draft *draft) {
    lt_cuda_draft larger = g->draft;
    lt_cuda_formula *formula = &larger.formula;
    uint8_t value, reduction = draft->formula.reductions[0];
    if (g->count == MOST_MEMBERS || !lt_draft_add(&larger, draft, NULL, 0, &value))
        return;
    int result = 0;
    while (result < formula->result_count &&
           (formula->results[result] != value || formula->reductions[result] != reduction))
        result++;
    if (result == LT_FORMULA_RESULTS)
        return;
    formula->results[result] = value;
    formula->reductions[result] = reduction;
    formula->result_count += result == formula->result_count;
    g->draft = larger;
    g->members[g->count] = node;
    g->results[g->count++] = result;
}

/* The group sums over the fewest axes that its first member can start with. */
static void gather_group(const lt_rewrite *rewrite, const lt_node *first, const lt_cuda_draft *own, group *g) {
    lt_node *const *nodes = rewrite->from->nodes;
    int end = (int)lt_min(first->id + NEAR_NODES, rewrite->from->node_count);
    lt_cuda_draft draft;
    *g = (group){.draft.formula = {.reduces = true, .axes = own->formula.axes}};
    uint8_t *axes = &g->draft.formula.axes;
    for (int id = first->id + 1; id < end; id++)
        if (is_sibling(rewrite, first, own, nodes[id], &draft) && (*axes & draft.formula.axes) == draft.formula.axes &&
            can_start_with(&own->formula, draft.formula.axes))
            *axes = draft.formula.axes;
    admit(g, first, own);
    for (int id = first->id + 1; id < end; id++)
        if (is_sibling(rewrite, first, own, nodes[id], &draft) && can_start_with(&draft.formula, *axes))
            admit(g, nodes[id], &draft);
}

static lt_node *result_of(lt_graph *graph, lt_node *sums, int result) {
    if (!sums || ((const lt_cuda_formula *)sums->attrs)->result_count == 1)
        return sums;
    lt_cuda_formula pick = {.crops = {{result, 1, sums->shape.rank - 2, true}}, .result_count = 1};
    return lt_graph_add(graph, &lt_op_fused_map, &pick, &sums, 1);
}

static void emit_group(lt_rewrite *rewrite, const group *g) {
    for (int i = 0; i < g->draft.input_count; i++)
        hoist(rewrite, g->draft.inputs[i]);
    lt_node *sums = lt_draft_emit(rewrite, &g->draft);
    for (int i = 0; i < g->count; i++) {
        const lt_node *member = g->members[i];
        lt_cuda_formula room;
        unsigned rest = lt_cuda_formula_of(member, &room)->axes & ~(unsigned)g->draft.formula.axes;
        lt_graph_attribute(rewrite->to, member);
        lt_node *result = result_of(rewrite->to, sums, g->results[i]);
        rewrite->replacement[member->id] = rest ? lt_reduce(rewrite->to, LT_REDUCE_SUM, result, rest) : result;
    }
}

void lt_join_sums(lt_rewrite *rewrite) {
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        lt_cuda_draft own;
        group g;
        g.count = 0;
        if (!rewrite->replacement[node->id] && can_join(node, &own))
            gather_group(rewrite, node, &own, &g);
        if (g.count > 1)
            emit_group(rewrite, &g);
        else if (!rewrite->replacement[node->id])
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}
