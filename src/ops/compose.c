#include "ops/compose.h"

#include "ops/elementwise/iota.h"
#include "ops/matmul/double_matmul.h"
#include "ops/reduce/reduce.h"

lt_node *lt_affine(lt_graph *graph, lt_node *x, double scale, double shift) {
    if (scale != 1)
        x = lt_by_number(graph, LT_FN_MUL, x, scale);
    return shift != 0 ? lt_by_number(graph, LT_FN_ADD, x, shift) : x;
}

lt_node *lt_limited(lt_graph *graph, lt_node *x, double low, double high) {
    return lt_by_number(graph, LT_FN_MIN, lt_by_number(graph, LT_FN_MAX, x, low), high);
}

lt_node *lt_power(lt_graph *graph, lt_node *x, double exponent) {
    if (exponent == 1)
        return x;
    if (exponent == 0.5)
        return lt_unary(graph, LT_FN_SQRT, x);
    if (exponent != 2 && exponent != 3)
        return lt_by_number(graph, LT_FN_POW, x, exponent);
    lt_node *square = lt_binary(graph, LT_FN_MUL, x, x);
    return exponent == 2 ? square : lt_binary(graph, LT_FN_MUL, square, x);
}

lt_node *lt_widened(lt_graph *graph, lt_node *x) {
    return x && (x->dtype == LT_F16 || x->dtype == LT_BF16) ? lt_cast(graph, x, LT_F32) : x;
}

lt_dtype lt_arithmetic_dtype(lt_dtype dtype) {
    if (dtype == LT_F64 || dtype == LT_U64)
        return dtype;
    return lt_dtype_is_float(dtype) ? LT_F32 : LT_I64;
}

lt_node *lt_cast_like(lt_graph *graph, lt_node *x, const lt_node *model) {
    return model ? lt_cast(graph, x, model->dtype) : NULL;
}

lt_node *lt_indices_along(lt_graph *graph, const lt_shape *shape, int axis) {
    return lt_laid_along(graph, lt_iota(graph, shape->dims[axis]), axis, shape->rank);
}

lt_node *lt_unravel(lt_graph *graph, lt_node *positions, const lt_shape *shape, int axis) {
    lt_node *parts[LT_MAX_RANK];
    lt_node *rest = lt_insert_axis(graph, positions, axis);
    for (int i = shape->rank - 1; i > 0; i--) {
        parts[i] = lt_by_number(graph, LT_FN_MOD, rest, (double)shape->dims[i]);
        rest = lt_by_number(graph, LT_FN_DIV, rest, (double)shape->dims[i]);
    }
    parts[0] = rest;
    if (shape->rank == 0)
        return lt_slice_along(graph, rest, axis, (lt_slice_axis){.size = 0, .step = 1});
    return lt_concat(graph, parts, shape->rank, axis);
}

lt_node *lt_norm_root(lt_graph *graph, lt_node *sum, int64_t p) {
    return p == 1 ? sum : lt_power(graph, lt_by_number(graph, LT_FN_MAX, sum, 0), 1 / (double)p);
}

lt_node *lt_norm(lt_graph *graph, lt_node *x, unsigned axes, int64_t p) {
    lt_node *powers = lt_power(graph, p % 2 ? lt_unary(graph, LT_FN_ABS, x) : x, (double)p);
    return lt_norm_root(graph, lt_reduce(graph, LT_REDUCE_SUM, powers, axes), p);
}

lt_node *lt_softmax(lt_graph *graph, lt_node *x, unsigned axes) {
    lt_node *shifted = lt_binary(graph, LT_FN_SUB, x, lt_exponent_shift(graph, x, axes));
    lt_node *powers = lt_unary(graph, LT_FN_EXP, shifted);
    return lt_binary(graph, LT_FN_DIV, powers, lt_reduce(graph, LT_REDUCE_SUM, powers, axes));
}

/* Integers would lose digits in float32, so they are multiplied and summed in their own type. */
static lt_node *integer_product(lt_graph *graph, const lt_matmul_spec *spec, int rank) {
    int depth = spec->right_transposed ? rank : rank - 1;
    lt_node *left = lt_insert_axis(graph, spec->left, spec->right_transposed ? rank - 1 : rank);
    lt_node *terms = lt_binary(graph, LT_FN_MUL, left, lt_insert_axis(graph, spec->right, rank - 2));
    return lt_drop_axes(graph, lt_reduce(graph, LT_REDUCE_SUM, terms, 1U << depth), 1U << depth);
}

lt_node *lt_matrix_product(lt_graph *graph, lt_node *left, lt_node *right, bool right_transposed) {
    if (!left || !right)
        return NULL;
    int rank = (int)lt_max(left->shape.rank, right->shape.rank);
    lt_matmul_spec spec = {.right_transposed = right_transposed};
    spec.left = lt_with_rank(graph, left, rank);
    spec.right = lt_with_rank(graph, right, rank);
    if (!lt_dtype_is_float(left->dtype))
        return integer_product(graph, &spec, rank);
    if (left->dtype == LT_F64)
        return lt_double_matmul(graph, &spec);
    spec.left = lt_cast(graph, spec.left, LT_F32);
    spec.right = lt_cast(graph, spec.right, LT_F32);
    return lt_matmul(graph, &spec);
}
