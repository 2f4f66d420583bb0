#include "ops/window/separable.h"

bool lt_separable_can_reorder(const lt_separable *filter, const lt_node *node, int rank, const int *axis_of) {
    int factors[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        factors[axis_of[axis]]++;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (filter->axes[axis].taps && factors[axis] != 1)
            return false;
    return rank > 0;
}
