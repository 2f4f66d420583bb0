/* The meaning and the gradients of reductions. */
#include "ops/reduce/reduce.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/elements.h"
#include "ops/common.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/iota.h"
#include "ops/gradient.h"

#define NEARBY_NODES 8 /* How far back to look for the mean that goes with a variance. */

void lt_store_identity(lt_reduction reduction, lt_dtype dtype, void *result) {
    static const double identity[] = {[LT_REDUCE_SUM] = 0,     [LT_REDUCE_MEAN] = NAN,     [LT_REDUCE_VARIANCE] = NAN,
                                      [LT_REDUCE_PRODUCT] = 1, [LT_REDUCE_MIN] = INFINITY, [LT_REDUCE_MAX] = -INFINITY};
    double value = identity[reduction];
    lt_store_real(dtype, dtype == LT_BOOL ? value > 0 : value, result);
}

static bool is_one_axis(unsigned axes) {
    return axes != 0 && (axes & (axes - 1)) == 0;
}

static lt_status reduce_infer(lt_node *node, lt_error *error) {
    const lt_reduce_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    bool finds_index = lt_reduction_finds_index(attrs->reduction);
    if (attrs->axes >> x->shape.rank)
        return lt_fail(error, LT_ERROR_DATA, "a reduction names an axis that %s lacks", lt_shape_text(&x->shape).text);
    if (finds_index && !is_one_axis(attrs->axes))
        return lt_fail(error, LT_ERROR_DATA, "the index of an extreme is taken along exactly one axis");
    node->dtype = finds_index ? LT_I64 : lt_dtype_widens(x->dtype) ? LT_F32 : x->dtype;
    node->shape = node->domain = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (lt_reduces_axis(node, axis))
            node->shape.dims[axis] = 1;
    if (finds_index && lt_shape_elements(&x->shape) == 0 && lt_shape_elements(&node->shape) > 0)
        return lt_fail(error, LT_ERROR_DATA, "an empty axis of %s has no extreme", lt_shape_text(&x->shape).text);
    return LT_OK;
}

static bool reduce_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    lt_reduce_attrs *reordered = attrs;
    reordered->axes = 0;
    for (int axis = 0; axis < rank; axis++)
        reordered->axes |= (unsigned)lt_reduces_axis(node, axis_of[axis]) << axis;
    return !lt_reduction_finds_index(reordered->reduction) || is_one_axis(reordered->axes);
}

/* Returns a mask that is 1 at the first extreme in row-major order, and 0 elsewhere. The extreme is located one axis at
 * a time, starting with the last. */
static lt_node *first_extreme(lt_graph *graph, lt_reduction reduction, lt_node *x, unsigned axes) {
    lt_reduction finder = reduction == LT_REDUCE_MAX ? LT_REDUCE_ARGMAX : LT_REDUCE_ARGMIN;
    lt_dtype dtype = x->dtype;
    lt_node *mask = lt_scalar(graph, dtype, 1);
    for (int axis = x->shape.rank - 1; x && axis >= 0; axis--) {
        if (!(axes >> axis & 1) || x->shape.dims[axis] < 2)
            continue;
        lt_node *places = lt_laid_along(graph, lt_iota(graph, x->shape.dims[axis]), axis, x->shape.rank);
        lt_dtype exact = x->shape.dims[axis] <= 1 << FLT_MANT_DIG ? LT_F32 : LT_F64;
        lt_node *found = lt_cast(graph, lt_reduce(graph, finder, x, 1U << axis), exact);
        mask = lt_binary(graph, LT_FN_MUL, mask,
                         lt_cast(graph, lt_matches(graph, lt_cast(graph, places, exact), found), dtype));
        x = lt_reduce(graph, reduction, x, 1U << axis);
    }
    return mask;
}

/* Equal extremes share the gradient evenly. A recomputed input may round differently, so that none of its elements
 * equals the saved extreme. Its own first extreme therefore always gets a share. */
static lt_node *extreme_gradient(lt_graph *graph, lt_node *node, lt_node *gradient, unsigned axes) {
    lt_node *x = node->inputs[0];
    lt_node *first = first_extreme(graph, ((const lt_reduce_attrs *)node->attrs)->reduction, x, axes);
    /* A NaN counts as an extreme, although it compares equal to nothing. */
    lt_node *equal = lt_masked(graph, lt_binary(graph, LT_FN_EQUAL, x, x), lt_matches(graph, x, node), 1);
    lt_node *hits = lt_binary(graph, LT_FN_MAX, equal, first);
    lt_node *share = lt_binary(graph, LT_FN_DIV, gradient, lt_reduce(graph, LT_REDUCE_SUM, hits, axes));
    return lt_binary(graph, LT_FN_MUL, hits, share);
}

static lt_node *product_gradient(lt_graph *graph, lt_node *x, lt_node *gradient, unsigned axes) {
    lt_factors own = lt_factors_of(graph, x), all;
    all.nonzero = lt_reduce(graph, LT_REDUCE_PRODUCT, own.nonzero, axes);
    all.zeros = lt_reduce(graph, LT_REDUCE_SUM, own.zeros, axes);
    return lt_binary(graph, LT_FN_MUL, lt_other_factors(graph, all, own), gradient);
}

/* A normalisation layer computes the mean just before the variance. Reusing that node saves a pass over the input. */
static lt_node *mean_beside(lt_graph *graph, const lt_node *variance) {
    lt_reduce_attrs attrs = {LT_REDUCE_MEAN, ((const lt_reduce_attrs *)variance->attrs)->axes, false};
    for (int id = variance->id - 1; id >= 0 && id >= variance->id - NEARBY_NODES; id--) {
        lt_node *node = graph->nodes[id];
        if (node->op == &lt_op_reduce && node->inputs[0] == variance->inputs[0] &&
            memcmp(node->attrs, &attrs, sizeof attrs) == 0)
            return node;
    }
    return lt_reduce(graph, LT_REDUCE_MEAN, variance->inputs[0], attrs.axes);
}

/* This computes mean - x on purpose. The gradient of a normalisation's scale has x - mean, and a common subexpression
 * would be stored instead of being fused into both of its readers. */
static lt_node *variance_gradient(lt_graph *graph, const lt_node *node, lt_node *gradient, double terms) {
    lt_node *slope = lt_by_number(graph, LT_FN_MUL, gradient, -2 / terms);
    return lt_binary(graph, LT_FN_MUL, lt_binary(graph, LT_FN_SUB, mean_beside(graph, node), node->inputs[0]), slope);
}

static int64_t terms_of_each_output(const lt_node *node) {
    int64_t terms = 1;
    for (int axis = 0; axis < node->domain.rank; axis++)
        terms *= lt_reduces_axis(node, axis) ? node->domain.dims[axis] : 1;
    return terms;
}

static lt_node *reduce_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    const lt_reduce_attrs *attrs = node->attrs;
    lt_node *x = node->inputs[input];
    double terms = (double)lt_max(terms_of_each_output(node), 1);
    switch (attrs->reduction) {
    case LT_REDUCE_SUM:
        return lt_broadcast(graph, gradient, &x->shape);
    case LT_REDUCE_MEAN:
        return lt_broadcast(graph, lt_by_number(graph, LT_FN_DIV, gradient, terms), &x->shape);
    case LT_REDUCE_VARIANCE:
        return variance_gradient(graph, node, gradient, terms);
    case LT_REDUCE_PRODUCT:
        return product_gradient(graph, x, gradient, attrs->axes);
    default:
        return attrs->cancels ? NULL : extreme_gradient(graph, node, gradient, attrs->axes);
    }
}

const lt_op lt_op_reduce = {
    .kind = LT_OP_REDUCE,
    .name = "reduce",
    .typing = LT_TYPES_WIDENED,
    .attrs_bytes = sizeof(lt_reduce_attrs),
    .carry_bytes = LT_REDUCE_CARRY_BYTES,
    .infer = reduce_infer,
    .needs = lt_needs_same_region,
    .grad = reduce_grad,
    .reorder = reduce_reorder,
};

lt_node *lt_reduce(lt_graph *graph, lt_reduction reduction, lt_node *x, unsigned axes) {
    return lt_graph_add(graph, &lt_op_reduce, &(lt_reduce_attrs){reduction, axes, false}, &x, 1);
}

lt_node *lt_exponent_shift(lt_graph *graph, lt_node *x, unsigned axes) {
    return lt_graph_add(graph, &lt_op_reduce, &(lt_reduce_attrs){LT_REDUCE_MAX, axes, true}, &x, 1);
}
