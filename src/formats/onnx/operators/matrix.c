/* Gemm, MatMul and Det. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/index/index.h"
#include "ops/matmul/matmul.h"
#include "ops/reduce/reduce.h"

/* Each row takes some twenty nodes. */
#define MAX_DET_SIZE 64

static bool require_product(lt_operation *op, int64_t left_depth, int64_t right_depth) {
    const lt_node *left = op->inputs[0], *right = op->inputs[1];
    return LT_REQUIRE(op, left_depth == right_depth,
                      "cannot multiply %s by %s: the inner sizes are %" PRId64 " and %" PRId64, LT_SHAPE_OF(left),
                      LT_SHAPE_OF(right), left_depth, right_depth) &&
           LT_REQUIRE(op, left->dtype == right->dtype, "cannot multiply %s by %s", lt_dtype_text(left->dtype),
                      lt_dtype_text(right->dtype));
}

/* A vector is a row on the left and a column on the right, and the result then lacks that axis. */
static void lower_mat_mul(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *left = op->inputs[0], *right = op->inputs[1];
    int left_rank = left->shape.rank, right_rank = right->shape.rank;
    if (!lt_require_rank(op, left, "the left operand", 1, LT_MAX_RANK) ||
        !lt_require_rank(op, right, "the right operand", 1, LT_MAX_RANK) ||
        !require_product(op, left->shape.dims[left_rank - 1], right->shape.dims[lt_max(right_rank - 2, 0)]))
        return;
    /* Weights that are used as they are stored get their gradient in that order too, without a transpose. */
    bool turned = right->constant && right->op == &lt_op_transpose && right_rank == 2;
    right = turned ? right->inputs[0] : lt_with_rank(graph, right, 2);
    lt_node *y = lt_matrix_product(graph, lt_with_rank(graph, left, 2), right, turned || right_rank == 1);
    if (y)
        lt_give(op, lt_drop_axes(graph, y, ((left_rank == 1) + 2U * (right_rank == 1)) << (y->shape.rank - 2)));
}

/* x * factor. Integers are scaled as reals, since the factor may be a fraction. */
static lt_node *scaled(lt_graph *graph, lt_node *x, double factor) {
    if (!x || factor == 1)
        return x;
    return lt_cast_like(graph, lt_affine(graph, lt_dtype_is_float(x->dtype) ? x : lt_cast(graph, x, LT_F64), factor, 0),
                        x);
}

static void lower_gemm(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *left = op->inputs[0], *right = op->inputs[1], *addend = lt_operand(op, 2);
    bool left_transposed = lt_attr_int(op, "transA", 0), right_transposed = lt_attr_int(op, "transB", 0);
    double alpha = lt_attr_float(op, "alpha", 1), beta = lt_attr_float(op, "beta", 1);
    if (op->opset < 7)
        lt_attr_ignore(op, "broadcast");
    if (!lt_require_rank(op, left, "A", 2, 2) || !lt_require_rank(op, right, "B", 2, 2) ||
        !require_product(op, left->shape.dims[!left_transposed], right->shape.dims[right_transposed]))
        return;
    lt_shape shape = {2, {left->shape.dims[left_transposed], right->shape.dims[!right_transposed]}};
    if (addend && !lt_require_broadcast(op, addend, "the bias", &shape))
        return;
    lt_dtype dtype = lt_dtype_widens(left->dtype) ? LT_F32 : left->dtype;
    lt_matmul_spec spec = {.right_transposed = right_transposed};
    spec.left = lt_cast(graph, lt_move_axis(graph, left, left_transposed, 0), dtype);
    spec.right = lt_cast(graph, right, dtype);
    addend = addend && beta != 0 ? scaled(graph, lt_cast(graph, addend, dtype), beta) : NULL;
    if (addend && alpha == 1 && dtype == LT_F32 && addend->shape.rank == 1 && addend->shape.dims[0] == shape.dims[1]) {
        spec.epilogue.bias = addend;
        lt_give(op, lt_matmul(graph, &spec));
        return;
    }
    lt_node *y = scaled(graph, lt_matrix_product(graph, spec.left, spec.right, right_transposed), alpha);
    lt_give(op, addend ? lt_binary(graph, LT_FN_ADD, y, addend) : y);
}

/* One step of Gaussian elimination with partial pivoting, on [matrices, rows, columns]. Returns what remains without
 * the first row and column, and sets `factor` to the pivot, negated if its row was swapped. */
static lt_node *eliminated(lt_graph *graph, lt_node *x, lt_node **factor) {
    lt_slice_axis rest = {x->shape.dims[1] - 1, 1, 1};
    lt_node *best = lt_reduce(graph, LT_REDUCE_ARGMAX, lt_unary(graph, LT_FN_ABS, lt_pick(graph, x, 2, 0)), 1U << 1);
    lt_node *row = lt_gather(graph, x, best, 1), *pivot = lt_pick(graph, row, 2, 0);
    *factor = lt_select(graph, lt_by_number(graph, LT_FN_EQUAL, best, 0), pivot, lt_unary(graph, LT_FN_NEG, pivot));
    lt_node *swapped = lt_binary(graph, LT_FN_EQUAL, lt_indices_along(graph, &x->shape, 1), best);
    x = lt_slice_along(graph, lt_select(graph, swapped, lt_pick(graph, x, 1, 0), x), 1, rest);
    /* With a pivot of 0 the whole column is 0, and so is the determinant. */
    pivot = lt_masked(graph, lt_cast(graph, pivot, LT_BOOL), pivot, 1);
    lt_node *multiples = lt_binary(graph, LT_FN_MUL, lt_binary(graph, LT_FN_DIV, lt_pick(graph, x, 2, 0), pivot), row);
    return lt_slice_along(graph, lt_binary(graph, LT_FN_SUB, x, multiples), 2, rest);
}

static void lower_det(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_shape shape = op->inputs[0]->shape;
    int64_t size = shape.rank < 2 ? -1 : shape.dims[shape.rank - 1];
    if (!LT_REQUIRE(op, size >= 0 && size <= MAX_DET_SIZE && shape.dims[shape.rank - 2] == size,
                    "the input %s must hold square matrices of up to %d rows", lt_shape_text(&shape).text,
                    MAX_DET_SIZE))
        return;
    shape.rank -= 2;
    lt_node *x = lt_merge_axes(graph, lt_cast(graph, lt_real_operand(op, 0), LT_F64), 0, shape.rank), *factor;
    lt_node *product = lt_filled(graph, LT_F64, &(lt_shape){3, {lt_shape_elements(&shape), 1, 1}}, 1);
    for (; x && size > 0; size--) {
        x = eliminated(graph, x, &factor);
        product = lt_binary(graph, LT_FN_MUL, product, factor);
    }
    lt_give(op, lt_reshape(graph, product, &shape));
}

static const lt_operator entries[] = {
    LT_OPERATOR("Det", 11, 1, 1, lower_det, 0, "Up to 64 rows."),
    LT_OPERATOR("Gemm", 1, 2, 3, lower_gemm, 0, NULL),
    LT_OPERATOR("MatMul", 1, 2, 2, lower_mat_mul, 0, NULL),
};

const lt_family lt_family_matrix = {entries, LT_COUNT(entries)};
