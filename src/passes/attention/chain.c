/* The search goes backwards from the second product. Where either operand of a map might be the scores, it tries one
 * and then the other. */
#include "passes/attention/chain.h"

#include <math.h>

#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/elementwise/random.h"
#include "ops/matmul/matmul.h"
#include "ops/reduce/reduce.h"
#include "passes/attention/formula.h"

#define MAX_MEMBERS 96
#define MOST_VISITS 256

typedef struct search {
    lt_rewrite *rewrite;
    lt_chain *chain; /* Its links are found from the last to the first. */
    int visits;

    /* The nodes that the attention would replace. */
    const lt_node *members[MAX_MEMBERS];
    int member_count;
} search;

typedef bool follower(search *s, const lt_node *node);

/* Past the capacity this only counts, and the search then fails. */
static const lt_node *claim(search *s, const lt_node *node) {
    for (int i = 0; i < lt_min(s->member_count, MAX_MEMBERS); i++)
        if (s->members[i] == node)
            return node;
    if (s->member_count++ < MAX_MEMBERS)
        s->members[s->member_count - 1] = node;
    return node;
}

/* Adds a link whose x is `from`, and follows the chain further. Undoes both if that leads nowhere. */
static bool link_to(search *s, lt_chain_link link, const lt_node *from, follower *follow) {
    int links = s->chain->count, members = s->member_count;
    bool broadcasts = link.kind != LT_LINK_MOVE && !lt_shape_equal(&from->shape, &link.node->shape);
    if (links == LT_MAX_LINKS || broadcasts || ++s->visits > MOST_VISITS)
        return false;
    s->chain->links[s->chain->count++] = link;
    claim(s, link.node);
    if (follow(s, from))
        return true;
    s->chain->count = links;
    s->member_count = members;
    return false;
}

static const lt_node *before_casts(search *s, const lt_node *node) {
    while (lt_map_function(node) == LT_FN_CAST && lt_dtype_widens(node->dtype) &&
           lt_dtype_widens(node->inputs[0]->dtype))
        node = claim(s, node)->inputs[0];
    return node;
}

static bool is_number(const search *s, const lt_node *node, double number) {
    double value;
    return lt_is_uniform(s->rewrite, node, &value) && value == number;
}

static bool is_move(const lt_node *node) {
    return node->op == &lt_op_reshape || node->op == &lt_op_transpose;
}

/* Returns the axes if the node is this reduction, and otherwise 0. */
static unsigned reduced_axes(const lt_node *node, lt_reduction reduction) {
    const lt_reduce_attrs *attrs = node->attrs;
    return node->op == &lt_op_reduce && attrs->reduction == reduction ? attrs->axes : 0;
}

/* ---- Links that scores and weights have in common ---- */

static bool follow_scale(search *s, const lt_node *node, follower *follow) {
    lt_function function = lt_map_function(node);
    for (int side = 0; side < (function == LT_FN_MUL ? 2 : function == LT_FN_DIV); side++) {
        double number;
        if (!lt_is_uniform(s->rewrite, node->inputs[!side], &number) || !isnormal(number))
            continue;
        lt_chain_link link = {LT_LINK_SCALE, node, .number = function == LT_FN_MUL ? number : 1 / number};
        return link_to(s, link, node->inputs[side], follow);
    }
    return false;
}

/* Returns the x of a selection between x and one number, and describes it in `link`. Otherwise returns NULL. */
static const lt_node *as_mask(const search *s, const lt_node *node, lt_chain_link *link) {
    for (int x = 1; x <= 2 && lt_map_function(node) == LT_FN_SELECT; x++) {
        *link = (lt_chain_link){x == 1 ? LT_LINK_KEEP : LT_LINK_HIDE, node, node->inputs[0], 0};
        if (lt_is_uniform(s->rewrite, node->inputs[3 - x], &link->number))
            return node->inputs[x];
    }
    return NULL;
}

/* ---- The scores ---- */

static bool follow_scores(search *s, const lt_node *node);

static bool has_no_epilogue(const lt_node *product) {
    lt_epilogue e = lt_epilogue_of(product);
    return !e.bias && !e.residual && !e.function && !e.leaky && !e.clamped;
}

static bool follow_product(search *s, const lt_node *node) {
    if (!has_no_epilogue(node) || s->chain->count == LT_MAX_LINKS)
        return false;
    s->chain->links[s->chain->count++] = (lt_chain_link){LT_LINK_PRODUCT, claim(s, node), NULL, 0};
    return true;
}

static bool follow_operation(search *s, const lt_node *node) {
    lt_function function = lt_map_function(node);
    lt_link_kind kind = function == LT_FN_MUL ? LT_LINK_MULTIPLY : function == LT_FN_DIV ? LT_LINK_DIVIDE : LT_LINK_ADD;
    int sides = function == LT_FN_ADD || function == LT_FN_MUL ? 2 : function == LT_FN_SUB || function == LT_FN_DIV;
    for (int side = 0; side < sides; side++)
        if (link_to(s, (lt_chain_link){kind, node, node->inputs[!side], function == LT_FN_SUB ? -1 : 1},
                    node->inputs[side], follow_scores))
            return true;
    return false;
}

static bool follow_scores(search *s, const lt_node *node) {
    node = before_casts(s, node);
    lt_chain_link mask;
    const lt_node *masked = as_mask(s, node, &mask);
    if (masked)
        return link_to(s, mask, masked, follow_scores);
    if (node->op == &lt_op_matmul)
        return follow_product(s, node);
    if (is_move(node))
        return link_to(s, (lt_chain_link){LT_LINK_MOVE, .node = node}, node->inputs[0], follow_scores);
    if (lt_map_function(node) == LT_FN_TANH)
        return link_to(s, (lt_chain_link){LT_LINK_TANH, .node = node}, node->inputs[0], follow_scores);
    if (lt_map_function(node) == LT_FN_NEG)
        return link_to(s, (lt_chain_link){LT_LINK_SCALE, node, .number = -1}, node->inputs[0], follow_scores);
    return follow_scale(s, node, follow_scores) || follow_operation(s, node);
}

/* ---- The softmax ---- */

static bool tests_for_nan(search *s, const lt_node *condition, const lt_node *x) {
    if (lt_map_function(condition) != LT_FN_NOT)
        return false;
    const lt_node *equal = claim(s, claim(s, condition)->inputs[0]);
    return lt_map_function(equal) == LT_FN_EQUAL && equal->inputs[0] == x && equal->inputs[1] == x;
}

/* Looks through the nodes that change only a value's gradient. One is x * (isnan(x) ? NaN : 1). */
static const lt_node *same_value(search *s, const lt_node *node) {
    node = before_casts(s, node);
    bool same = node->op == &lt_op_detach;
    if (lt_map_function(node) == LT_FN_MUL && lt_map_function(node->inputs[1]) == LT_FN_SELECT) {
        const lt_node *factor = claim(s, node->inputs[1]);
        same = tests_for_nan(s, factor->inputs[0], node->inputs[0]) && is_number(s, factor->inputs[2], 1);
    }
    return same ? same_value(s, claim(s, node)->inputs[0]) : node;
}

/* If the node is x - max(x) over these axes, claims it and returns x. Otherwise returns NULL. */
static const lt_node *before_shift(search *s, const lt_node *node, unsigned axes) {
    if (lt_map_function(node) != LT_FN_SUB)
        return NULL;
    int members = s->member_count;
    const lt_node *x = before_casts(s, node->inputs[0]), *shift = same_value(s, node->inputs[1]);
    if (reduced_axes(shift, LT_REDUCE_MAX) == axes && same_value(s, claim(s, shift)->inputs[0]) == x) {
        claim(s, node);
        return x;
    }
    s->member_count = members;
    return NULL;
}

static bool divides_powers_by_their_sum(const lt_node *node) {
    return lt_map_function(node) == LT_FN_DIV && lt_map_function(node->inputs[0]) == LT_FN_EXP &&
           reduced_axes(node->inputs[1], LT_REDUCE_SUM) && node->inputs[1]->inputs[0] == node->inputs[0];
}

/* If the node is a softmax, returns its operand, without any shift by the maximum that comes before it. */
static const lt_node *before_softmax(search *s, const lt_node *node) {
    if (!divides_powers_by_their_sum(node) || !lt_dtype_widens(node->dtype))
        return NULL;
    unsigned axes = s->chain->softmax_axes = reduced_axes(claim(s, node->inputs[1]), LT_REDUCE_SUM);
    const lt_node *x = before_shift(s, claim(s, node->inputs[0])->inputs[0], axes);
    const lt_node *unshifted = x ? before_shift(s, x, axes) : NULL;
    return unshifted ? unshifted : x;
}

/* Looks through the casts by which a truth value becomes a number, and back. */
static const lt_node *before_truth_casts(search *s, const lt_node *node) {
    while (lt_map_function(node) == LT_FN_CAST)
        node = claim(s, node)->inputs[0];
    return node;
}

/* If the condition says that all of x is -inf along some axes, sets those and returns x. Otherwise returns NULL. */
static const lt_node *wholly_masked(search *s, const lt_node *condition, unsigned *axes) {
    const lt_node *all = before_truth_casts(s, condition);
    if (!(*axes = reduced_axes(all, LT_REDUCE_MIN)))
        return NULL;
    const lt_node *equal = before_truth_casts(s, claim(s, all)->inputs[0]);
    if (lt_map_function(equal) != LT_FN_EQUAL || !is_number(s, equal->inputs[1], -INFINITY))
        return NULL;
    return before_casts(s, claim(s, equal)->inputs[0]);
}

/* PyTorch's safe softmax replaces a row of -inf by zeros, both before and after the softmax. `after` is the second of
 * those masks. Returns the scores, or NULL for any other pattern. */
static const lt_node *before_safe_softmax(search *s, const lt_chain_link *after, const lt_node *weights) {
    unsigned axes;
    lt_chain_link before;
    const lt_node *scores = after->kind == LT_LINK_HIDE ? wholly_masked(s, after->operand, &axes) : NULL;
    const lt_node *replaced = scores ? before_softmax(s, claim(s, before_casts(s, weights))) : NULL;
    const lt_node *x = replaced ? as_mask(s, claim(s, replaced), &before) : NULL;
    bool matches = x && before_casts(s, x) == scores && before.kind == LT_LINK_HIDE &&
                   before.operand == after->operand && isfinite(before.number) && axes == s->chain->softmax_axes;
    return matches ? scores : NULL;
}

/* Exporters write the safe softmax as where(isnan(weights), 0, weights). */
static const lt_node *before_cleaned_softmax(search *s, const lt_chain_link *mask, const lt_node *weights) {
    if (mask->kind != LT_LINK_HIDE || !tests_for_nan(s, mask->operand, weights))
        return NULL;
    return before_softmax(s, claim(s, before_casts(s, weights)));
}

static bool follow_softmax(search *s, const lt_node *node, const lt_node *scores, lt_void_rows void_rows) {
    s->chain->void_rows = void_rows;
    return scores && link_to(s, (lt_chain_link){LT_LINK_SOFTMAX, .node = node}, scores, follow_scores);
}

/* ---- The weights ---- */

static bool follow_weights(search *s, const lt_node *node);

static bool follow_masked_weights(search *s, const lt_chain_link *mask, const lt_node *weights) {
    int members = s->member_count;
    if (follow_softmax(s, mask->node, before_safe_softmax(s, mask, weights), LT_VOID_IF_MASKED))
        return true;
    s->member_count = members;
    if (follow_softmax(s, mask->node, before_cleaned_softmax(s, mask, weights), LT_VOID_IF_NAN))
        return true;
    s->member_count = members;
    return link_to(s, *mask, weights, follow_weights);
}

/* A dropout is lowered to ratio <= random ? x * scale : x * 0. */
static bool follow_dropout(search *s, const lt_node *node) {
    const lt_node *kept = node->inputs[0], *scaled = node->inputs[1], *zeroed = node->inputs[2];
    lt_chain_link link = {LT_LINK_DROP, .node = node};
    if (lt_map_function(kept) != LT_FN_LESS_EQUAL || kept->inputs[1]->op != &lt_op_random ||
        !lt_is_uniform(s->rewrite, kept->inputs[0], &link.number) || lt_map_function(scaled) != LT_FN_MUL ||
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a selection has three inputs */
        lt_map_function(zeroed) != LT_FN_MUL || zeroed->inputs[0] != scaled->inputs[0] ||
        !is_number(s, zeroed->inputs[1], 0))
        return false;
    link.operand = kept->inputs[1];
    claim(s, zeroed);
    return link_to(s, link, scaled, follow_weights);
}

static bool follow_weights(search *s, const lt_node *node) {
    node = before_casts(s, node);
    lt_chain_link mask;
    const lt_node *masked = as_mask(s, node, &mask);
    if (masked)
        return mask.number == 0 && follow_masked_weights(s, &mask, masked);
    if (lt_map_function(node) == LT_FN_SELECT)
        return follow_dropout(s, node);
    if (is_move(node))
        return link_to(s, (lt_chain_link){LT_LINK_MOVE, .node = node}, node->inputs[0], follow_weights);
    if (divides_powers_by_their_sum(node))
        return follow_softmax(s, node, before_softmax(s, node), LT_VOID_NONE);
    return follow_scale(s, node, follow_weights);
}

/* ---- The whole chain ---- */

/* True if only members read the members, apart from the one reading of `last` by the second product. */
static bool is_private(const search *s, const lt_node *last) {
    for (int m = 0; m < s->member_count; m++) {
        int readings = s->members[m] == last;
        for (int reader = 0; reader < s->member_count; reader++)
            for (int i = 0; i < s->members[reader]->input_count; i++)
                readings += s->members[reader]->inputs[i] == s->members[m];
        if (readings != s->rewrite->uses[s->members[m]->id])
            return false;
    }
    return true;
}

bool lt_find_chain(lt_rewrite *rewrite, const lt_node *product, int side, lt_chain *chain) {
    search s = {.rewrite = rewrite, .chain = chain};
    const lt_node *last = side == 0 ? product->inputs[0] : product->inputs[1]->inputs[0];
    chain->count = 0;
    if (!has_no_epilogue(product) || !follow_weights(&s, last) || s.member_count > MAX_MEMBERS || !is_private(&s, last))
        return false;
    for (int first = 0, end = chain->count - 1; first < end; first++, end--) {
        lt_chain_link link = chain->links[first];
        chain->links[first] = chain->links[end];
        chain->links[end] = link;
    }
    return true;
}

bool lt_may_have_attention(const lt_graph *graph) {
    bool has_product = false, has_softmax = false;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        if (has_softmax && node->op == &lt_op_matmul)
            return true;
        has_product |= node->op == &lt_op_matmul;
        has_softmax |= has_product && divides_powers_by_their_sum(node);
    }
    return false;
}
