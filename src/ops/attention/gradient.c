#include "ops/attention/gradient.h"

#include <string.h>

#include "ops/attention/operands.h"
#include "ops/copy/arrange.h"
#include "ops/gradient.h"
#include "ops/reduce/reduce.h"

/* ---- The primitive ---- */

lt_range lt_part_columns(const lt_node *node, lt_gradient_part part) {
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    const int64_t widths[LT_PARTS] = {sizes.depth, sizes.depth, sizes.width, sizes.keys};
    unsigned parts = ((const lt_attention_attrs *)node->attrs)->parts;
    lt_range columns = {0};
    for (int i = 0; i <= (int)part; i++)
        columns = (lt_range){columns.hi, columns.hi + (parts >> i & 1 ? widths[i] : 0)};
    return columns;
}

/* Checks the inputs that follow those of the attention, while the node still has the shape of the attention's result.
 */
static bool has_saved_inputs(const lt_node *node) {
    lt_shape shape = node->shape;
    const int64_t columns[] = {shape.dims[shape.rank - 1], LT_STATISTICS, 1};
    for (int first = lt_first_gradient_input(node), i = first; i < node->input_count; i++) {
        shape.dims[shape.rank - 1] = columns[i - first];
        if (!lt_dtype_widens(node->inputs[i]->dtype) || !lt_shape_equal(&node->inputs[i]->shape, &shape))
            return false;
    }
    return true;
}

static lt_status gradient_infer(lt_node *node, lt_error *error) {
    const lt_attention_attrs *attrs = node->attrs;
    LT_TRY(lt_attention_check(node, lt_first_gradient_input(node), error));
    if (attrs->parts == 0 || !has_saved_inputs(node))
        return lt_fail(error, LT_ERROR_DATA, "the gradient of an attention does not fit that attention");
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    bool of_queries = attrs->parts & LT_QUERY_PARTS, of_keys = attrs->parts & LT_KEY_PARTS;
    node->shape.dims[attrs->token_axis] = lt_max(of_queries ? sizes.queries : 0, of_keys ? sizes.keys : 0);
    node->shape.dims[node->shape.rank - 1] = lt_part_columns(node, LT_OF_SCORES).hi;
    node->domain = node->shape;
    if (!lt_attention_is_short(attrs) && (!of_queries || attrs->parts == 1U << LT_OF_QUERIES))
        node->domain.dims[attrs->sum_axis] = of_queries ? sizes.keys : sizes.queries;
    return LT_OK;
}

lt_scores lt_gradient_scores(const lt_node *node, const lt_region *region) {
    const lt_attention_attrs *attrs = node->attrs;
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    lt_scores scores = {{0, sizes.queries}, {0, sizes.keys}};
    lt_range rows = lt_range_of(region, attrs->token_axis);
    if (!(attrs->parts & LT_KEY_PARTS))
        scores.queries = rows;
    if (lt_attention_is_short(attrs))
        return scores;
    if (!(attrs->parts & LT_QUERY_PARTS))
        return (lt_scores){lt_range_of(region, attrs->sum_axis), rows};
    if (attrs->parts == 1U << LT_OF_QUERIES)
        scores.keys = lt_range_of(region, attrs->sum_axis);
    if (attrs->parts == 1U << LT_OF_SCORES)
        scores.keys = lt_range_of(region, region->rank - 1);
    return scores;
}

static void gradient_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_scores scores = lt_gradient_scores(node, region);
    lt_range columns = {0, node->inputs[input]->shape.dims[region->rank - 1]};
    if (input < lt_first_gradient_input(node))
        lt_scores_need(node, region, input, scores, need);
    else
        lt_attention_need(node, region, input, scores.queries, columns, need);
}

const lt_op lt_op_attention_gradient = {
    .kind = LT_OP_ATTENTION_GRADIENT,
    .name = "attention_gradient",
    .typing = LT_TYPES_WIDENED,
    .attrs_bytes = sizeof(lt_attention_attrs),
    .adds_in_place = true,
    .infer = gradient_infer,
    .needs = gradient_needs,
    .reorder = lt_attention_reorder,
};

lt_node *lt_gradient_part_of(lt_graph *graph, lt_node *node, lt_gradient_part part) {
    if (!node)
        return NULL;
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    lt_range columns = lt_part_columns(node, part);
    lt_slice_attrs slice = lt_slice_whole(&node->shape);
    slice.axes[((const lt_attention_attrs *)node->attrs)->token_axis].size =
        LT_KEY_PARTS >> part & 1 ? sizes.keys : sizes.queries;
    slice.axes[node->shape.rank - 1] = (lt_slice_axis){lt_range_length(columns), columns.lo, 1};
    return lt_slice(graph, node, &slice);
}

/* ---- Differentiating attention ---- */

/* Returns the node, or else a twin of it that computes the statistics too. */
static lt_node *with_statistics(lt_graph *graph, lt_node *node) {
    lt_attention_attrs attrs = *(const lt_attention_attrs *)node->attrs;
    if (attrs.statistics)
        return node;
    attrs.statistics = true;
    return lt_graph_add(graph, &lt_op_attention, &attrs, node->inputs, node->input_count);
}

/* Fills in the inputs from LT_RESULT_GRADIENT on, and returns their number. */
static int saved_inputs(lt_graph *graph, lt_node *node, lt_node *gradient, lt_node **saved) {
    int last = node->shape.rank - 1;
    lt_slice_axis features = {lt_attention_sizes_of(node).width, 0, 1};
    saved[LT_RESULT_GRADIENT] = lt_slice_along(graph, gradient, last, features);
    if (lt_attention_is_short(node->attrs))
        return 1;

    /* As forward nodes, the two slices are saved in place of the whole result, which the first repeats in part. */
    bool backward = graph->backward;
    graph->backward = node->backward;
    lt_node *whole = with_statistics(graph, node), *result = lt_slice_along(graph, whole, last, features);
    saved[LT_SAVED_STATISTICS] = lt_slice_along(graph, whole, last, (lt_slice_axis){LT_STATISTICS, features.size, 1});
    graph->backward = backward;
    lt_node *products = lt_binary(graph, LT_FN_MUL, result, saved[LT_RESULT_GRADIENT]);
    saved[LT_RESULT_PRODUCTS] = lt_reduce(graph, LT_REDUCE_SUM, products, 1U << last);
    return 3;
}

/* Counts the edits of the scores from the first mask after an addend on. Addends with no mask between them thus have
 * equal nodes as their gradients. */
static int edits_after(const lt_attention_attrs *attrs, int input) {
    int edit = 0;
    while (attrs->edits[edit].input != input)
        edit++;
    while (edit < attrs->score_edits && lt_edit_adds(&attrs->edits[edit]))
        edit++;
    return attrs->score_edits - edit;
}

lt_node *lt_attention_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    lt_attention_attrs attrs = *(const lt_attention_attrs *)node->attrs;
    attrs.statistics = false;
    attrs.parts = 1U << lt_min(input, LT_OF_SCORES);
    attrs.later_edits = input >= LT_FIRST_EDIT_INPUT ? edits_after(&attrs, input) : 0;
    lt_node *inputs[LT_MAX_INPUTS];
    memcpy(inputs, node->inputs, (size_t)node->input_count * sizeof(lt_node *));
    int count = node->input_count + saved_inputs(graph, node, gradient, inputs + node->input_count);
    lt_node *terms = lt_graph_add(graph, &lt_op_attention_gradient, &attrs, inputs, count);
    return lt_sum_to(graph, terms, &node->inputs[input]->shape);
}
