#include <math.h>
#include <string.h>

#include "ops/index/index.h"
#include "ops/reduce/reduce.h"
#include "support/naive.h"

static int64_t resolved(double index, int64_t size) {
    assert_true(index >= (double)-size && index < (double)size);
    return (int64_t)index + (index < 0 ? size : 0);
}

void naive_iota(const lt_node *node, double *const *values, double *out) {
    (void)values;
    for (int64_t i = 0; i < node->shape.dims[0]; i++)
        out[i] = (double)i;
}

void naive_gather(const lt_node *node, double *const *values, double *out) {
    int axis = ((const lt_index_attrs *)node->attrs)->axis;
    for (int64_t i = 0, count = lt_shape_elements(&node->shape); i < count; i++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, i, index);
        index[axis] = resolved(naive_at(values, node->inputs[1], index), node->inputs[0]->shape.dims[axis]);
        out[i] = naive_at(values, node->inputs[0], index);
    }
}

void naive_range_check(const lt_node *node, double *const *values, double *out) {
    naive_reshape(node, values, out);
}

static double combined(lt_combine combine, double a, double b) {
    switch (combine) {
    case LT_COMBINE_ADD:
        return a + b;
    case LT_COMBINE_MUL:
        return a * b;
    case LT_COMBINE_MIN:
        return isnan(a) || isnan(b) ? NAN : fmin(a, b);
    case LT_COMBINE_MAX:
        return isnan(a) || isnan(b) ? NAN : fmax(a, b);
    default:
        return b;
    }
}

void naive_scatter(const lt_node *node, double *const *values, double *out) {
    const lt_index_attrs *attrs = node->attrs;
    const lt_node *updates = node->inputs[2];
    memcpy(out, values[node->inputs[0]->id], (size_t)lt_shape_elements(&node->shape) * sizeof *out);
    for (int64_t i = 0, count = lt_shape_elements(&updates->shape); i < count; i++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&updates->shape, i, index);
        index[attrs->axis] = resolved(naive_at(values, node->inputs[1], index), node->shape.dims[attrs->axis]);
        double *target = &out[naive_position(&node->shape, index)];
        *target = combined(attrs->combine, *target, values[updates->id][i]);
    }
}

static bool is_larger(double a, double b) {
    return isnan(a) ? !isnan(b) : a > b;
}

/* An element's rank is the number of elements in its line that beat it. */
void naive_top_indices(const lt_node *node, double *const *values, double *out) {
    const lt_index_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    for (int64_t i = 0, count = lt_shape_elements(&x->shape); i < count; i++) {
        int64_t index[LT_MAX_RANK], place = 0;
        naive_index(&x->shape, i, index);
        int64_t own = index[attrs->axis];
        for (int64_t other = 0; other < x->shape.dims[attrs->axis] && place < attrs->count; other++) {
            index[attrs->axis] = other;
            double a = naive_at(values, x, index), b = values[x->id][i];
            bool tied = !is_larger(a, b) && !is_larger(b, a);
            place += tied ? other < own : is_larger(a, b) == attrs->largest;
        }
        index[attrs->axis] = place;
        if (place < attrs->count)
            out[naive_position(&node->shape, index)] = (double)own;
    }
}

void naive_cumulative_sum(const lt_node *node, double *const *values, double *out) {
    int axis = lt_cumulative_sum_axis(node);
    for (int64_t i = 0, count = lt_shape_elements(&node->shape); i < count; i++) {
        int64_t index[LT_MAX_RANK];
        for (naive_index(&node->shape, i, index); index[axis] >= 0; index[axis]--)
            out[i] += naive_at(values, node->inputs[0], index);
    }
}

void naive_true_positions(const lt_node *node, double *const *values, double *out) {
    int64_t found = 0;
    for (int64_t i = 0; i < node->shape.dims[0]; i++)
        if (values[node->inputs[0]->id][i] != 0)
            out[found++] = (double)i;
    while (found < node->shape.dims[0])
        out[found++] = -1;
}
