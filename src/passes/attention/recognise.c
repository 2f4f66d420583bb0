#include "passes/attention/recognise.h"

#include <math.h>

#include "ops/elementwise/map.h"
#include "ops/matmul/matmul.h"
#include "passes/attention/edits.h"
#include "passes/attention/formula.h"

/* Fewer queries would leave the kernels' vectors nearly empty, and their scores are small beside the keys. */
#define LEAST_QUERIES 4

/* Attention needs all the features of a token at once. With more than these, it pays only if the scores outweigh the
 * operands. Attention between channels, whose features are all the pixels, thus stays two products, which can stream.
 */
#define FEW_FEATURES 512

/* One operand of a matrix product. */
typedef struct matrix {
    const lt_node *node;
    int own_axis, depth_axis; /* The product keeps the first, and sums over the second. */
    int result_axis;          /* The axis of the product that `own_axis` becomes. */
} matrix;

static matrix operand_of(const lt_node *product, int side) {
    lt_matmul_spec spec = lt_matmul_spec_of(product);
    int last = product->shape.rank - 1;
    bool depth_is_last = side == 0 || spec.right_transposed;
    return (matrix){side == 0 ? spec.left : spec.right, last - depth_is_last, last - !depth_is_last, last - !side};
}

/* Takes in the queries or the keys. A scale that comes directly before them joins the attention's own. */
static void take_tokens(lt_attention_draft *draft, int input, matrix tokens) {
    lt_rewrite *rewrite = draft->rewrite;
    const lt_node *node = tokens.node;
    double factor;
    if (lt_map_function(node) == LT_FN_MUL && rewrite->uses[node->id] == 1 &&
        lt_shape_equal(&node->inputs[0]->shape, &node->shape) && lt_is_uniform(rewrite, node->inputs[1], &factor) &&
        isnormal((float)(factor * draft->attrs.scale))) {
        draft->attrs.scale = (float)(factor * draft->attrs.scale);
        node = node->inputs[0];
    }
    lt_alignment alignment = lt_aligned_with(&draft->frames->of_link[0]);
    alignment.axis[tokens.own_axis] = tokens.result_axis;
    alignment.axis[tokens.depth_axis] = LT_FEATURES;
    draft->inputs[input] =
        lt_to_attention(rewrite->to, draft->frames, &alignment, rewrite->replacement[node->id], true);
}

/* The second product must sum over exactly the keys, with values that are the same for all queries, and must use each
 * weight for one row of values only. */
static bool weighs_values(const lt_frames *frames, matrix weights, matrix values, const lt_alignment *alignment) {
    for (int axis = 0; axis < weights.node->shape.rank - 2; axis++)
        if (values.node->shape.dims[axis] > weights.node->shape.dims[axis])
            return false;
    return lt_factors_on(frames, alignment->frame, weights.depth_axis) == lt_key_factors(frames) &&
           !(lt_varying_factors(frames, alignment, &values.node->shape) & lt_query_factors(frames));
}

static bool is_worthwhile(const lt_frames *frames, int64_t depth, int64_t width) {
    int64_t queries = lt_factors_size(frames, lt_query_factors(frames));
    int64_t keys = lt_factors_size(frames, lt_key_factors(frames));
    return queries >= LEAST_QUERIES && lt_max(depth, width) <= lt_max(FEW_FEATURES, queries * keys / (queries + keys));
}

/* Returns the replacement of a product whose operand on this side is the weights, or NULL if it is not. */
static lt_node *as_attention(lt_rewrite *rewrite, const lt_node *product, int side, bool differentiated) {
    lt_chain chain;
    lt_frames frames;
    if (lt_shape_elements(&product->shape) == 0 || !lt_find_chain(rewrite, product, side, &chain) ||
        !lt_find_frames(&chain, &frames))
        return NULL;
    matrix queries = operand_of(chain.links[0].node, frames.keys_are_rows);
    matrix weights = operand_of(product, side), values = operand_of(product, !side);
    lt_alignment of_values = lt_aligned_with(&frames.of_link[chain.count - 1]), of_result = of_values;
    of_values.axis[values.depth_axis] = weights.depth_axis;
    of_values.axis[values.own_axis] = of_result.axis[values.result_axis] = LT_FEATURES;
    of_result.axis[weights.result_axis] = weights.own_axis;
    int64_t depth = queries.node->shape.dims[queries.depth_axis];
    if (depth == 0 || !weighs_values(&frames, weights, values, &of_values) ||
        !is_worthwhile(&frames, depth, values.node->shape.dims[values.own_axis]))
        return NULL;

    lt_graph *graph = rewrite->to;
    lt_attention_draft draft = {rewrite,
                                &frames,
                                {.scale = 1, .weight_scale = 1, .void_rows = (int)chain.void_rows},
                                .input_count = LT_FIRST_EDIT_INPUT};
    take_tokens(&draft, LT_QUERIES, queries);
    take_tokens(&draft, LT_KEYS, operand_of(chain.links[0].node, !frames.keys_are_rows));
    draft.inputs[LT_VALUES] = lt_to_attention(graph, &frames, &of_values, rewrite->replacement[values.node->id], true);
    for (int i = 0; i < chain.count; i++)
        if (!lt_take_link(&draft, &chain.links[i], &frames.of_link[i]))
            return NULL;
    lt_node *result = lt_attention(graph, &draft.attrs, draft.inputs, draft.input_count, differentiated);
    return lt_from_attention(graph, &frames, &of_result, result, &product->shape);
}

/* The nodes of a chain are cloned like any others before its second product is reached, and are then left dead. */
static void recognise(lt_rewrite *rewrite, bool differentiated) {
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        lt_node **replacement = &rewrite->replacement[node->id];
        for (int side = 0; side < 2 && node->op == &lt_op_matmul && !node->backward && !*replacement; side++)
            *replacement = as_attention(rewrite, node, side, differentiated);
        if (!*replacement)
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}

void lt_recognise_attention(lt_rewrite *rewrite) {
    recognise(rewrite, false);
}

void lt_recognise_trained_attention(lt_rewrite *rewrite) {
    recognise(rewrite, true);
}
