#include "passes/simplify/reshaped_sums.h"

#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/reduce/reduce.h"

#define FEWEST_TERMS 16 /* A first reduction that does not finish the job must shrink the tensor this many times. */

/* Returns the axes of `whole` that lie within runs of the reduced axes, and takes their sizes out of `rest`, which
 * starts as the reshaped shape. Both shapes cut one row-major position into digits, so strides compare them. */
static unsigned inner_axes(const lt_node *reduce, const lt_shape *whole, lt_shape *rest) {
    unsigned inner = 0;
    int64_t low = 1, high = 1;
    for (int axis = rest->rank - 1; axis >= 0; axis--, low = high) {
        bool reduced = lt_reduces_axis(reduce, axis);
        int last = axis;
        high *= rest->dims[axis];
        for (; reduced && axis > 0 && (lt_reduces_axis(reduce, axis - 1) || rest->dims[axis - 1] == 1); axis--) {
            high *= rest->dims[axis - 1];
            rest->dims[axis - 1] = 1;
        }
        rest->dims[last] = high / low;
        for (int64_t i = whole->rank - 1, stride = 1; reduced && i >= 0; stride *= whole->dims[i--]) {
            if (whole->dims[i] > 1 && stride % low == 0 && high % (stride * whole->dims[i]) == 0) {
                inner |= 1U << i;
                rest->dims[last] /= whole->dims[i];
            }
        }
    }
    return inner;
}

lt_node *lt_reduce_before_reshape(lt_graph *graph, const lt_node *reduce, const lt_node *operand) {
    const lt_reduce_attrs *attrs = reduce->attrs;
    int64_t elements = lt_shape_elements(&operand->shape);
    if (operand->op != &lt_op_reshape || operand->dtype != LT_F32 || attrs->reduction > LT_REDUCE_VARIANCE ||
        operand->backward != reduce->backward || elements == 0)
        return NULL;
    lt_node *x = operand->inputs[0];
    lt_shape rest = operand->shape;
    unsigned inner = inner_axes(reduce, &x->shape, &rest);
    bool finishes = lt_shape_equal(&rest, &reduce->shape);
    if (!inner || (!finishes && lt_shape_elements(&rest) * FEWEST_TERMS > elements))
        return NULL;
    lt_node *parts = lt_reshape(graph, lt_reduce(graph, attrs->reduction, x, inner), &rest);
    if (finishes)
        return parts;
    if (attrs->reduction != LT_REDUCE_VARIANCE)
        return lt_reduce(graph, attrs->reduction, parts, attrs->axes);
    /* The law of total variance: that within the parts, plus that between them. */
    lt_node *means = lt_reshape(graph, lt_reduce(graph, LT_REDUCE_MEAN, x, inner), &rest);
    lt_node *within = lt_reduce(graph, LT_REDUCE_MEAN, parts, attrs->axes);
    return lt_binary(graph, LT_FN_ADD, within, lt_reduce(graph, LT_REDUCE_VARIANCE, means, attrs->axes));
}
