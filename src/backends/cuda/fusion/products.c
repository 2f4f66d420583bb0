#include "backends/cuda/fusion/products.h"

#include <string.h>

#include "backends/cuda/fusion/draft.h"
#include "backends/cuda/fusion/ops.h"
#include "backends/cuda/fusion/readers.h"
#include "backends/cuda/kernels/product/product.h"
#include "ops/conv/filter_gradient.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/matmul/matmul.h"

/* ---- Filters ---- */

static bool is_better_unpacked(const lt_node *pack, const lt_readers *readers) {
    const lt_node *weights = pack->inputs[0];
    bool rearranged = weights->op->typing == LT_TYPES_COPIED || weights->op == &lt_op_transpose;
    return pack->op == &lt_op_pack_filters && pack->constant && lt_node_bytes(weights) > LT_SMALL_CONSTANT_BYTES &&
           (readers->count > 1 || rearranged);
}

static lt_node *unpacked(lt_rewrite *rewrite, const lt_node *pack) {
    lt_node *weights = rewrite->replacement[pack->inputs[0]->id];
    return lt_cast(rewrite->to, lt_move_axis(rewrite->to, weights, 1, weights->shape.rank - 1), pack->dtype);
}

/* ---- Addends ---- */

/* Whether the library writes its sums to the output in their final type, and a second pass then only adds to them. */
static bool adds_in_second_pass(const lt_node *product) {
    const lt_epilogue_attrs *epilogue = product->attrs;
    bool is_final = product->dtype == LT_F32 || product->dtype == product->inputs[1]->dtype;
    if (lt_has_activation(epilogue) || !is_final)
        return false;
    if (product->op == &lt_op_conv)
        return epilogue->residual && !epilogue->bias;
    return product->dtype != LT_F16 && (epilogue->bias || epilogue->residual);
}

static bool has_only_formulas(const lt_readers *readers) {
    bool only = !readers->output;
    lt_cuda_draft draft;
    for (int i = 0; i < readers->count && only; i++)
        only = readers->nodes[i]->op != &lt_op_slice && lt_draft_of(readers->nodes[i], &draft);
    return only;
}

/* Returns one map for `reader` and those of its operands that come after the node `sums`. */
static lt_node *merged_after(lt_graph *graph, const lt_node *sums, lt_node *reader) {
    const lt_node *given = reader;
    for (int i = 0; reader && i < given->input_count; i++)
        if (given->inputs[i]->id > sums->id && given->inputs[i]->op == &lt_op_map)
            reader = lt_map_merge(graph, reader, given->inputs[i]);
    return reader;
}

static lt_node *with_addends(lt_graph *graph, lt_node *sums, lt_node *const *addends, int count) {
    lt_node *total = lt_cast(graph, sums, LT_F32);
    for (int i = 0; i < count; i++)
        total = merged_after(graph, sums, lt_binary(graph, LT_FN_ADD, total, lt_cast(graph, addends[i], LT_F32)));
    return sums->dtype == LT_F32 ? total : merged_after(graph, sums, lt_cast(graph, total, sums->dtype));
}

static lt_node *adapted_product(lt_rewrite *rewrite, const lt_node *node, const lt_readers *readers) {
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(rewrite, node, inputs);
    union {
        lt_epilogue_attrs epilogue;
        lt_conv_node_attrs conv;
        lt_matmul_attrs matmul;
    } attrs;
    memcpy(&attrs, node->attrs, node->op->attrs_bytes);
    int addends = adds_in_second_pass(node) && has_only_formulas(readers) ? node->input_count - 2 : 0;
    if (addends > 0)
        attrs.epilogue = (lt_epilogue_attrs){0};
    const lt_op *op = inputs[1]->op->packs ? node->op : &lt_op_unpacked_conv;
    lt_node *product = lt_graph_add(rewrite->to, op, &attrs, inputs, node->input_count - addends);
    if (!product)
        return NULL;
    product->dtype = node->dtype;
    return addends > 0 ? with_addends(rewrite->to, product, inputs + 2, addends) : product;
}

/* ---- Gradients of shared filters ---- */

/* Returns the operand of an addition that could take the other one, or -1. cuBLAS adds only in place, so its products
 * would gain nothing. */
static int summing_gradient(const lt_rewrite *rewrite, const lt_node *node) {
    if (lt_map_function(node) != LT_FN_ADD || !lt_shape_equal(&node->inputs[0]->shape, &node->inputs[1]->shape))
        return -1;
    int later = node->inputs[1]->id > node->inputs[0]->id;
    const lt_node *gradient = node->inputs[later];
    bool takes = gradient->op == &lt_op_filter_gradient && rewrite->uses[gradient->id] == 1;
    return takes && !lt_is_over_all_rows(gradient) ? later : -1;
}

static lt_node *summed_gradient(lt_rewrite *rewrite, const lt_node *gradient, const lt_node *earlier) {
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(rewrite, gradient, inputs);
    inputs[LT_EARLIER_SUMS] = rewrite->replacement[earlier->id];
    lt_graph_attribute(rewrite->to, gradient);
    return lt_graph_add(rewrite->to, &lt_op_summed_filter_gradient, gradient->attrs, inputs, LT_EARLIER_SUMS + 1);
}

/* A gradient that an addition has taken in is left dead. */
void lt_adapt_products(lt_rewrite *rewrite) {
    const lt_readers *readers = lt_list_readers(rewrite);
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        lt_node **replacement = &rewrite->replacement[node->id];
        int gradient = summing_gradient(rewrite, node);
        if (node->op->packs && is_better_unpacked(node, &readers[node->id]))
            *replacement = unpacked(rewrite, node);
        else if (node->op == &lt_op_conv || node->op == &lt_op_matmul)
            *replacement = adapted_product(rewrite, node, &readers[node->id]);
        else if (gradient >= 0)
            *replacement = summed_gradient(rewrite, node->inputs[gradient], node->inputs[!gradient]);
        else
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}
