#include "ops/common.h"

void lt_needs_same_region(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)node, (void)input;
    *need = *region;
}

void lt_needs_whole_input(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)region;
    *need = lt_region_whole(&node->inputs[input]->shape);
}

bool lt_reorder_freely(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    (void)node, (void)rank, (void)axis_of, (void)attrs;
    return true;
}

int lt_only_factor(int rank, const int *axis_of, int axis) {
    int place = -1, count = 0;
    for (int i = 0; i < rank; i++)
        if (axis_of[i] == axis) {
            place = i;
            count++;
        }
    return count == 1 ? place : -1;
}

bool lt_reorder_axis(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    (void)node;
    int *axis = attrs;
    *axis = lt_only_factor(rank, axis_of, *axis);
    return *axis >= 0;
}

lt_status lt_check_axis(const lt_node *node, int axis, lt_error *error) {
    const lt_shape *shape = &node->inputs[0]->shape;
    if (axis < 0 || axis >= shape->rank)
        return lt_fail(error, LT_ERROR_DATA, "%s: a tensor of shape %s has no axis %d", node->op->name,
                       lt_shape_text(shape).text, axis);
    return LT_OK;
}

lt_region lt_region_along(const lt_region *region, int axis, int64_t lo, int64_t hi) {
    lt_region result = *region;
    result.lo[axis] = lo;
    result.hi[axis] = hi;
    return result;
}
