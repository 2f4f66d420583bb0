#include "passes/attention/share_operands.h"

#include <string.h>

#include "ops/attention/gradient.h"
#include "ops/copy/copy.h"

#define MOST_COPIES 4 /* The layout pass makes no longer chain of reshapes and transposes. */

/* Returns an earlier forward node with the same value as a backward reshape or transpose, or else the node itself. */
static const lt_node *forward_twin(const lt_rewrite *rewrite, const lt_node *node, int copies) {
    if (!node->backward || copies == MOST_COPIES || (node->op != &lt_op_reshape && node->op != &lt_op_transpose))
        return node;
    const lt_node *source = forward_twin(rewrite, node->inputs[0], copies + 1);
    for (int id = source->id + 1; id < node->id && !source->backward; id++) {
        const lt_node *twin = rewrite->from->nodes[id];
        if (rewrite->uses[id] && !twin->backward && twin->op == node->op && twin->inputs[0] == source &&
            twin->dtype == node->dtype && memcmp(twin->attrs, node->attrs, node->op->attrs_bytes) == 0)
            return twin;
    }
    return node;
}

void lt_share_attention_operands(lt_rewrite *rewrite) {
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        lt_node *inputs[LT_MAX_INPUTS];
        lt_rewrite_inputs(rewrite, node, inputs);
        for (int i = LT_QUERIES; i <= LT_VALUES && node->op == &lt_op_attention_gradient; i++)
            inputs[i] = rewrite->replacement[forward_twin(rewrite, node->inputs[i], 0)->id];
        rewrite->replacement[node->id] = lt_graph_clone(rewrite->to, node, inputs);
    }
    lt_rewrite_outputs(rewrite);
}
