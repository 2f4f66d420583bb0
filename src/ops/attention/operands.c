#include "ops/attention/operands.h"

#include <string.h>

#include "ops/common.h"

static bool axes_are_valid(const lt_attention_attrs *attrs, int rank) {
    return attrs->token_axis >= 0 && attrs->token_axis < rank - 1 && attrs->sum_axis >= -1 &&
           attrs->sum_axis < rank - 1 && attrs->sum_axis != attrs->token_axis;
}

static bool takes_type(lt_edit_action action, const lt_node *operand) {
    if (action == LT_EDIT_DROP)
        return operand->dtype == LT_I64 && lt_shape_elements(&operand->shape) == 1;
    return action == LT_EDIT_ADD ? lt_dtype_widens(operand->dtype) : operand->dtype == LT_BOOL;
}

static bool edits_are_valid(const lt_node *node, int count) {
    const lt_attention_attrs *attrs = node->attrs;
    if (attrs->edit_count > LT_MAX_EDITS || attrs->score_edits < 0 || attrs->score_edits > attrs->edit_count)
        return false;
    int next = LT_FIRST_EDIT_INPUT;
    for (int i = 0; i < attrs->edit_count; i++) {
        const lt_edit *edit = &attrs->edits[i];
        bool of_scores = i < attrs->score_edits;
        if (of_scores ? edit->action == LT_EDIT_DROP : lt_edit_adds(edit) || edit->fill != 0)
            return false;
        if (edit->input == 0 && edit->action != LT_EDIT_ADD && edit->action != LT_EDIT_DROP)
            continue;
        if (next == count || edit->input != next++ || !takes_type(edit->action, node->inputs[edit->input]))
            return false;
    }
    return next == count;
}

/* Checks one input's tokens and features, and broadcasts the node's batch axes with the input's. */
static bool fits(lt_node *node, int input) {
    const lt_attention_attrs *attrs = node->attrs;
    const lt_shape *shape = &node->inputs[input]->shape;
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    int last = node->shape.rank - 1;
    if (shape->rank != node->shape.rank || lt_shape_elements(shape) == 0)
        return false;
    for (int axis = 0; axis < last; axis++) {
        if (axis == attrs->token_axis || shape->dims[axis] == 1)
            continue;
        if (axis == attrs->sum_axis || (node->shape.dims[axis] != 1 && node->shape.dims[axis] != shape->dims[axis]))
            return false;
        node->shape.dims[axis] = shape->dims[axis];
    }
    int64_t rows = shape->dims[attrs->token_axis], columns = shape->dims[last];
    if (input >= LT_FIRST_EDIT_INPUT)
        return (rows == 1 || rows == sizes.queries) && (columns == 1 || columns == sizes.keys);
    return lt_dtype_widens(node->inputs[input]->dtype) &&
           (input != LT_KEYS || (rows == sizes.keys && columns == sizes.depth));
}

lt_status lt_attention_check(lt_node *node, int count, lt_error *error) {
    const lt_attention_attrs *attrs = node->attrs;
    if (count < LT_FIRST_EDIT_INPUT || !axes_are_valid(attrs, node->inputs[LT_QUERIES]->shape.rank) ||
        !edits_are_valid(node, count))
        return lt_fail(error, LT_ERROR_DATA, "the attributes of an attention do not fit its operands");
    node->dtype = LT_F32;
    node->shape = node->inputs[LT_QUERIES]->shape;
    for (int i = 0; i < count; i++)
        if (!fits(node, i))
            return lt_fail(error, LT_ERROR_DATA, "attention cannot take %s %s as operand %d",
                           lt_dtype_text(node->inputs[i]->dtype), lt_shape_text(&node->inputs[i]->shape).text, i);
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    if (lt_attention_is_short(attrs) && lt_max(sizes.queries, sizes.keys) > LT_SHORT_ATTENTION)
        return lt_fail(error, LT_ERROR_DATA, "attention over so many tokens needs an axis to sum along");
    node->shape.dims[node->shape.rank - 1] = sizes.width;
    return LT_OK;
}

int64_t lt_attention_batch(const lt_node *node, const lt_shape *extent) {
    const lt_attention_attrs *attrs = node->attrs;
    int64_t batch = 1;
    for (int axis = 0; axis < extent->rank - 1; axis++)
        if (axis != attrs->token_axis && axis != attrs->sum_axis)
            batch *= extent->dims[axis];
    return batch;
}

void lt_attention_need(const lt_node *node, const lt_region *region, int input, lt_range rows, lt_range columns,
                       lt_region *need) {
    const lt_shape *shape = &node->inputs[input]->shape;
    int tokens = ((const lt_attention_attrs *)node->attrs)->token_axis;
    need->rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) {
        lt_range span = axis == tokens ? rows : axis == shape->rank - 1 ? columns : lt_range_of(region, axis);
        need->lo[axis] = shape->dims[axis] == 1 ? 0 : span.lo;
        need->hi[axis] = shape->dims[axis] == 1 ? 1 : span.hi;
    }
}

void lt_scores_need(const lt_node *node, const lt_region *region, int input, lt_scores scores, lt_region *need) {
    lt_range rows = input == LT_KEYS || input == LT_VALUES ? scores.keys : scores.queries;
    lt_range features = {0, node->inputs[input]->shape.dims[region->rank - 1]};
    lt_attention_need(node, region, input, rows, input < LT_FIRST_EDIT_INPUT ? features : scores.keys, need);
}

bool lt_attention_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    const lt_attention_attrs *old = node->attrs;
    lt_attention_attrs *reordered = attrs;
    reordered->token_axis = lt_only_factor(rank, axis_of, old->token_axis);
    reordered->sum_axis = lt_attention_is_short(old) ? -1 : lt_only_factor(rank, axis_of, old->sum_axis);
    memset(reordered->strides, 0, sizeof reordered->strides);
    for (int axis = 0; axis < rank; axis++) {
        reordered->strides[axis] = old->strides[axis_of[axis]];
        if (reordered->strides[axis] != 0 && lt_only_factor(rank, axis_of, axis_of[axis]) < 0)
            return false;
    }
    return lt_only_factor(rank, axis_of, node->shape.rank - 1) == rank - 1 && reordered->token_axis >= 0 &&
           lt_attention_is_short(reordered) == lt_attention_is_short(old);
}
