#include "ops/attention/attention.h"

#include "ops/attention/gradient.h"
#include "ops/attention/operands.h"
#include "ops/copy/arrange.h"

static lt_status attention_infer(lt_node *node, lt_error *error) {
    const lt_attention_attrs *attrs = node->attrs;
    LT_TRY(lt_attention_check(node, node->input_count, error));
    node->shape.dims[node->shape.rank - 1] += attrs->statistics ? LT_STATISTICS : 0;
    node->domain = node->shape;
    if (!lt_attention_is_short(attrs))
        node->domain.dims[attrs->sum_axis] = lt_attention_sizes_of(node).keys;
    return LT_OK;
}

lt_scores lt_attention_scores(const lt_node *node, const lt_region *region) {
    const lt_attention_attrs *attrs = node->attrs;
    lt_range all_keys = {0, lt_attention_sizes_of(node).keys};
    return (lt_scores){lt_range_of(region, attrs->token_axis),
                       lt_attention_is_short(attrs) ? all_keys : lt_range_of(region, attrs->sum_axis)};
}

static void attention_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    int last = region->rank - 1;
    lt_scores_need(node, region, input, lt_attention_scores(node, region), need);
    if (input == LT_VALUES) {
        need->lo[last] = lt_min(region->lo[last], need->hi[last]);
        need->hi[last] = lt_min(region->hi[last], need->hi[last]);
    }
}

const lt_op lt_op_attention = {
    .kind = LT_OP_ATTENTION,
    .name = "attention",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_attention_attrs),
    .carry_bytes = LT_ATTENTION_CARRY_BYTES,
    .infer = attention_infer,
    .needs = attention_needs,
    .grad = lt_attention_grad,
    .reorder = lt_attention_reorder,
};

/* The axis to sum along comes after the tokens, so that the planner streams the queries before it tries the keys. */
static lt_node *long_attention(lt_graph *graph, lt_attention_attrs *attrs, lt_node *const *inputs, int input_count) {
    int last = inputs[LT_VALUES]->shape.rank - 1;
    lt_node *operands[LT_MAX_INPUTS];
    for (int i = 0; i < input_count; i++)
        operands[i] = lt_insert_axis(graph, inputs[i], last);
    attrs->sum_axis = last;
    attrs->strides[last + 1] = attrs->strides[last];
    attrs->strides[last] = 0;
    lt_node *result = lt_graph_add(graph, &lt_op_attention, attrs, operands, input_count);
    lt_slice_axis features = {inputs[LT_VALUES]->shape.dims[last], 0, 1};
    return lt_drop_axes(graph, lt_slice_along(graph, result, last + 1, features), 1U << last);
}

lt_node *lt_attention(lt_graph *graph, const lt_attention_attrs *attrs, lt_node *const *inputs, int input_count,
                      bool differentiated) {
    if (graph->error.status != LT_OK)
        return NULL;
    const lt_shape *queries = &inputs[LT_QUERIES]->shape;
    if (queries->rank < 2 || queries->rank == LT_MAX_RANK)
        return lt_graph_fail(graph, LT_ERROR_DATA, "attention cannot take %d axes", queries->rank);
    lt_attention_attrs placed = *attrs;
    placed.token_axis = queries->rank - 2;
    placed.sum_axis = -1;
    if (lt_max(queries->dims[placed.token_axis], inputs[LT_KEYS]->shape.dims[placed.token_axis]) <= LT_SHORT_ATTENTION)
        return lt_graph_add(graph, &lt_op_attention, &placed, inputs, input_count);
    placed.statistics = differentiated;
    return long_attention(graph, &placed, inputs, input_count);
}
