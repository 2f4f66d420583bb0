/* The meaning and the gradients of scatter. */
#include "ops/common.h"
#include "ops/compose.h"
#include "ops/gradient.h"
#include "ops/index/indices.h"

enum { DATA, INDICES, UPDATES };

static lt_status scatter_infer(lt_node *node, lt_error *error) {
    LT_TRY(lt_check_indices(node, error));
    const lt_node *data = node->inputs[DATA], *updates = node->inputs[UPDATES];
    const lt_shape *indices = &node->inputs[INDICES]->shape;
    bool fits = updates->dtype == data->dtype && updates->shape.rank == data->shape.rank;
    for (int axis = 0; axis < data->shape.rank && fits; axis++) {
        int64_t size = updates->shape.dims[axis];
        fits = axis == lt_index_attrs_of(node)->axis
                   ? indices->dims[axis] == size
                   : size <= data->shape.dims[axis] && (indices->dims[axis] == size || indices->dims[axis] == 1);
    }
    if (!fits)
        return lt_fail(error, LT_ERROR_DATA, "updates %s %s with indices %s do not fit data %s %s",
                       lt_dtype_text(updates->dtype), lt_shape_text(&updates->shape).text, lt_shape_text(indices).text,
                       lt_dtype_text(data->dtype), lt_shape_text(&data->shape).text);
    node->dtype = data->dtype;
    node->shape = data->shape;
    return LT_OK;
}

static void scatter_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    *need = *region;
    for (int axis = 0; axis < region->rank && input != DATA; axis++) {
        int64_t updated = node->inputs[UPDATES]->shape.dims[axis], size = node->inputs[input]->shape.dims[axis];
        bool whole = axis == lt_index_attrs_of(node)->axis || (size == 1 && region->lo[axis] < updated);
        need->lo[axis] = whole ? 0 : lt_min(region->lo[axis], size);
        need->hi[axis] = whole ? size : lt_min(region->hi[axis], size);
    }
}

static bool scatter_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->inputs[UPDATES]->shape.dims[axis] != node->shape.dims[axis] &&
            lt_only_factor(rank, axis_of, axis) < 0)
            return false;
    return lt_reorder_axis(node, rank, axis_of, attrs);
}

/* `x` has the output's shape. Returns its values at the places where the elements of one input land. */
static lt_node *seen_from(lt_graph *graph, const lt_node *node, int input, lt_node *x) {
    if (input == DATA)
        return x;
    int axis = lt_index_attrs_of(node)->axis;
    lt_shape reached = node->inputs[UPDATES]->shape;
    reached.dims[axis] = node->shape.dims[axis];
    return lt_gather(graph, lt_fit(graph, x, &reached), node->inputs[INDICES], axis);
}

static lt_node *scatter_like(lt_graph *graph, const lt_node *node, lt_node *data, lt_node *updates,
                             lt_combine combine) {
    return lt_scatter(graph, data, node->inputs[INDICES], updates, lt_index_attrs_of(node)->axis, combine);
}

static lt_node *other_factors(lt_graph *graph, const lt_node *node, int input) {
    lt_factors data = lt_factors_of(graph, node->inputs[DATA]), updates = lt_factors_of(graph, node->inputs[UPDATES]);
    lt_factors all;
    all.nonzero =
        seen_from(graph, node, input, scatter_like(graph, node, data.nonzero, updates.nonzero, LT_COMBINE_MUL));
    all.zeros = seen_from(graph, node, input, scatter_like(graph, node, data.zeros, updates.zeros, LT_COMBINE_ADD));
    return lt_other_factors(graph, all, input == DATA ? data : updates);
}

/* Equal extremes share the gradient evenly. The extremes are computed again, because recomputed operands may round
 * differently. NaN equals nothing, so its gradient is 0 / 0, as in PyTorch. */
static lt_node *share_of_extreme(lt_graph *graph, lt_node *node, int input) {
    lt_combine combine = lt_index_attrs_of(node)->combine;
    lt_node *extremes = scatter_like(graph, node, node->inputs[DATA], node->inputs[UPDATES], combine);
    lt_node *data = lt_matches(graph, node->inputs[DATA], extremes);
    lt_node *updates = lt_matches(graph, node->inputs[UPDATES], seen_from(graph, node, UPDATES, extremes));
    lt_node *hits = seen_from(graph, node, input, scatter_like(graph, node, data, updates, LT_COMBINE_ADD));
    return lt_binary(graph, LT_FN_DIV, input == DATA ? data : updates, hits);
}

/* As in PyTorch, an update gets the gradient even if a later update overwrites it. */
static lt_node *scatter_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    lt_combine combine = lt_index_attrs_of(node)->combine;
    if (combine == LT_REPLACE && input == DATA)
        return scatter_like(graph, node, gradient, lt_filled(graph, node->dtype, &node->inputs[UPDATES]->shape, 0),
                            combine);
    gradient = seen_from(graph, node, input, gradient);
    if (combine == LT_REPLACE || combine == LT_COMBINE_ADD)
        return gradient;
    lt_node *factor =
        combine == LT_COMBINE_MUL ? other_factors(graph, node, input) : share_of_extreme(graph, node, input);
    return lt_binary(graph, LT_FN_MUL, gradient, factor);
}

const lt_op lt_op_scatter = {
    .kind = LT_OP_SCATTER,
    .name = "scatter",
    .attrs_bytes = sizeof(lt_index_attrs),
    .infer = scatter_infer,
    .needs = scatter_needs,
    .grad = scatter_grad,
    .reorder = scatter_reorder,
};

lt_node *lt_scatter(lt_graph *graph, lt_node *data, lt_node *indices, lt_node *updates, int axis, lt_combine combine) {
    lt_node *inputs[] = {[DATA] = data, [INDICES] = indices, [UPDATES] = updates};
    bool widens = combine != LT_REPLACE && data && updates && data->dtype == updates->dtype;
    if (widens) {
        inputs[DATA] = lt_cast(graph, data, lt_arithmetic_dtype(data->dtype));
        inputs[UPDATES] = lt_cast(graph, updates, lt_arithmetic_dtype(data->dtype));
    }
    lt_index_attrs attrs = {.axis = axis, .combine = combine};
    lt_node *result = lt_graph_add(graph, &lt_op_scatter, &attrs, inputs, LT_COUNT(inputs));
    return widens ? lt_cast(graph, result, data->dtype) : result;
}
