#include <string.h>

#include "ops/copy/copy.h"
#include "support/naive.h"

void naive_transpose(const lt_node *node, double *const *values, double *out) {
    const lt_transpose_attrs *attrs = node->attrs;
    for (int64_t i = 0, count = lt_shape_elements(&node->shape); i < count; i++) {
        int64_t index[LT_MAX_RANK], source[LT_MAX_RANK];
        naive_index(&node->shape, i, index);
        for (int axis = 0; axis < node->shape.rank; axis++)
            source[attrs->order[axis]] = index[axis];
        out[i] = naive_at(values, node->inputs[0], source);
    }
}

/* Returns the input index that `index` reads under this border, or -1 if it reads the fill value. */
static int64_t within(int64_t index, int64_t size, lt_border border) {
    while (index < 0 || index >= size) {
        if (border == LT_BORDER_FILL)
            return -1;
        if (border == LT_BORDER_EDGE || size == 1)
            index = index < 0 ? 0 : size - 1;
        else if (border == LT_BORDER_WRAP)
            index += index < 0 ? size : -size;
        else
            index = index < 0 ? -index : 2 * (size - 1) - index;
    }
    return index;
}

void naive_slice(const lt_node *node, double *const *values, double *out) {
    const lt_slice_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    _Alignas(double) unsigned char fill[sizeof attrs->fill];
    memcpy(fill, attrs->fill, sizeof fill);
    for (int64_t i = 0, count = lt_shape_elements(&node->shape); i < count; i++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, i, index);
        bool filled = false;
        for (int axis = 0; axis < node->shape.rank; axis++) {
            const lt_slice_axis *slice = &attrs->axes[axis];
            index[axis] = within(slice->start + index[axis] * slice->step, x->shape.dims[axis], attrs->border);
            filled |= index[axis] < 0;
        }
        out[i] = filled ? naive_load(node->dtype, fill, 0) : naive_at(values, x, index);
    }
}

void naive_reshape(const lt_node *node, double *const *values, double *out) {
    memcpy(out, values[node->inputs[0]->id], (size_t)lt_shape_elements(&node->shape) * sizeof *out);
}

void naive_concat(const lt_node *node, double *const *values, double *out) {
    int axis = ((const lt_concat_attrs *)node->attrs)->axis;
    for (int64_t i = 0, count = lt_shape_elements(&node->shape); i < count; i++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, i, index);
        lt_node *const *part = node->inputs;
        for (; index[axis] >= (*part)->shape.dims[axis]; part++)
            index[axis] -= (*part)->shape.dims[axis];
        out[i] = naive_at(values, *part, index);
    }
}
