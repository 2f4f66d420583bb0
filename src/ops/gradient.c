#include "ops/gradient.h"

#include "ops/compose.h"
#include "ops/reduce/reduce.h"

#define MOST_PULLED_FACTORS 4

static bool is_constant_along(const lt_node *x, unsigned axes) {
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1 && x->shape.dims[axis] != 1)
            return false;
    return true;
}

/* If the sum of `terms` can be computed from the sum of one of its operands, returns that operand's number. Otherwise
 * returns -1. */
static int summed_operand(const lt_node *terms, unsigned axes) {
    lt_function function = lt_map_function(terms);
    if (function == LT_FN_NEG)
        return 0;
    if ((function == LT_FN_MUL || function == LT_FN_DIV) && is_constant_along(terms->inputs[1], axes))
        return 0;
    return function == LT_FN_MUL && is_constant_along(terms->inputs[0], axes) ? 1 : -1;
}

static lt_node *sum_pulling(lt_graph *graph, lt_node *terms, unsigned axes, int pulls) {
    int operand = pulls > 0 ? summed_operand(terms, axes) : -1;
    if (operand < 0)
        return lt_reduce(graph, LT_REDUCE_SUM, terms, axes);
    lt_node *sum = sum_pulling(graph, terms->inputs[operand], axes, pulls - 1);
    if (terms->input_count == 1)
        return lt_unary(graph, LT_FN_NEG, sum);
    /* A sum of 16-bit terms is float32. */
    return lt_binary(graph, lt_map_function(terms), sum, lt_cast_like(graph, terms->inputs[1 - operand], sum));
}

lt_node *lt_sum_over(lt_graph *graph, lt_node *terms, unsigned axes) {
    return terms && axes ? sum_pulling(graph, terms, axes, MOST_PULLED_FACTORS) : terms;
}

lt_node *lt_sum_to(lt_graph *graph, lt_node *terms, const lt_shape *shape) {
    unsigned axes = 0;
    for (int axis = 0; terms && axis < shape->rank; axis++)
        axes |= (unsigned)(terms->shape.dims[axis] != shape->dims[axis]) << axis;
    return lt_sum_over(graph, terms, axes);
}

lt_node *lt_matches(lt_graph *graph, lt_node *a, lt_node *b) {
    return a ? lt_cast(graph, lt_binary(graph, LT_FN_EQUAL, a, b), a->dtype) : NULL;
}

lt_factors lt_factors_of(lt_graph *graph, lt_node *x) {
    lt_node *zeros = lt_matches(graph, x, lt_scalar(graph, x->dtype, 0));
    return (lt_factors){lt_binary(graph, LT_FN_ADD, x, zeros), zeros};
}

lt_node *lt_other_factors(lt_graph *graph, lt_factors all, lt_factors own) {
    lt_node *no_other_zero = lt_binary(graph, LT_FN_EQUAL, all.zeros, own.zeros);
    return lt_masked(graph, no_other_zero, lt_binary(graph, LT_FN_DIV, all.nonzero, own.nonzero), 0);
}
