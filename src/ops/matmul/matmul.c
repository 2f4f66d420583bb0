#include "ops/matmul/matmul.h"

#include <string.h>

#include "ops/conv/filter_gradient.h"
#include "ops/copy/arrange.h"
#include "ops/copy/copy.h"
#include "ops/gradient.h"
#include "ops/product/gradient.h"

#define LONG_SIDE 16384
#define LONG_RATIO 16

/* ---- Packing ---- */

static lt_status pack_infer(lt_node *node, lt_error *error) {
    const lt_node *right = node->inputs[0];
    if (!lt_dtype_widens(right->dtype) || right->shape.rank < 2)
        return lt_fail(error, LT_ERROR_DATA, "a matrix product needs float32 matrices, not %s %s",
                       lt_dtype_text(right->dtype), lt_shape_text(&right->shape).text);
    node->dtype = LT_F32;
    node->shape = (lt_shape){.rank = right->shape.rank - 1};
    memcpy(node->shape.dims, right->shape.dims, (size_t)(node->shape.rank - 1) * sizeof(int64_t));
    node->shape.dims[node->shape.rank - 1] = lt_ceil_div(lt_matrix_columns(node), LT_PACKED_COLUMNS);
    return LT_OK;
}

static void pack_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    int last = region->rank - 1, column_axis = last + !lt_packs_transposed(node),
        depth_axis = last + lt_packs_transposed(node);
    *need = *region;
    need->rank++;
    need->lo[column_axis] = region->lo[last] * LT_PACKED_COLUMNS;
    need->hi[column_axis] = lt_min(region->hi[last] * LT_PACKED_COLUMNS, lt_matrix_columns(node));
    need->lo[depth_axis] = 0;
    need->hi[depth_axis] = lt_matrix_depth(node);
}

const lt_op lt_op_pack_matrix = {
    .kind = LT_OP_PACK_MATRIX,
    .name = "pack_matrix",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_pack_matrix_attrs),
    .packs = true,
    .infer = pack_infer,
    .needs = pack_needs,
    .grad = lt_packing_grad,
};

/* ---- The product ---- */

/* A leading axis along which the right operand stays the same is not a batch axis. It only adds rows. */
void lt_matmul_product(const lt_node *node, lt_product *product) {
    const lt_node *pack = node->inputs[1];
    product->axes = node->shape.rank - 1;
    product->batch_axes = 0;
    for (int i = 0; i < product->axes; i++) {
        product->axis[i] = (lt_product_axis){.taps = 1, .stride = node->inputs[0]->shape.dims[i] != 1, .dilation = 1};
        if (i < product->axes - 1 && pack->shape.dims[i] != 1)
            product->batch_axes = i + 1;
    }
    product->taps = product->groups = 1;
    product->inputs = lt_matrix_depth(pack);
    product->outputs = lt_matrix_columns(pack);
    product->depthwise = false;
    lt_product_attach(product, node);
}

lt_status lt_matmul_output_shape(const lt_shape *left, const lt_shape *right, bool right_transposed, lt_shape *output,
                                 lt_error *error) {
    int last = right->rank - 1;
    bool fits = left->rank == right->rank && left->dims[last] == right->dims[last - !right_transposed];
    *output = *left;
    output->dims[last] = right->dims[last - right_transposed];
    for (int i = 0; fits && i < last - 1; i++) {
        if (output->dims[i] == 1)
            output->dims[i] = right->dims[i];
        fits = right->dims[i] == 1 || right->dims[i] == output->dims[i];
    }
    if (!fits)
        return lt_fail(error, LT_ERROR_DATA, "cannot multiply %s by %s%s", lt_shape_text(left).text,
                       lt_shape_text(right).text, right_transposed ? " transposed" : "");
    return LT_OK;
}

static lt_status matmul_infer(lt_node *node, lt_error *error) {
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    node->dtype = LT_F32;
    if (!lt_dtype_widens(spec.left->dtype))
        return lt_fail(error, LT_ERROR_DATA, "cannot multiply %s by float32", lt_dtype_text(spec.left->dtype));
    LT_TRY(lt_matmul_output_shape(&spec.left->shape, &spec.right->shape, spec.right_transposed, &node->shape, error));
    return lt_epilogue_check(node, error);
}

static void matmul_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    lt_matmul_product(node, &product);
    lt_product_needs(&product, node, region, input, need);
}

bool lt_is_long_side(int64_t size, int64_t second, int64_t third) {
    return size >= lt_max(LONG_SIDE, LONG_RATIO * lt_max(second, third));
}

/* Operands with too many axes have the innermost ones merged, since a stream follows the outer ones. */
lt_node *lt_over_all_rows(lt_graph *graph, lt_node *a, lt_node *b) {
    if (!a)
        return NULL;
    lt_filter_gradient_attrs attrs = {.conv = {.groups = 1, .stride = {1, 1, 1}, .dilation = {1, 1, 1}},
                                      .taps = {1, 1, 1}};
    int last = a->shape.rank - 1, first = (int)lt_min(last - 1, LT_CONV_MAX_AXES);
    return lt_filter_gradient(graph, lt_merge_axes(graph, b, first, last), lt_merge_axes(graph, a, first, last),
                              &attrs);
}

bool lt_is_over_all_rows(const lt_node *node) {
    if (node->op != &lt_op_filter_gradient)
        return false;
    lt_product product;
    lt_filter_gradient_product(node, &product);
    bool pointwise = product.groups == 1 && product.taps == 1;
    for (int i = 0; i < product.axes; i++)
        pointwise &= product.axis[i].stride == 1 && product.axis[i].pad == 0 &&
                     node->inputs[0]->shape.dims[i] == node->inputs[1]->shape.dims[i];
    return pointwise;
}

/* A right operand that runs over pixels is no matrix of weights, even if there is only one. */
static bool serves_all_rows(const lt_node *right, int64_t rows) {
    const int64_t *sizes = right->shape.dims + right->shape.rank - 2;
    bool pixels = !right->constant && lt_is_long_side(lt_max(sizes[0], sizes[1]), lt_min(sizes[0], sizes[1]), rows);
    return !pixels && lt_elements_between(&right->shape, 0, right->shape.rank - 2) == 1;
}

static lt_node *matmul_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    gradient = lt_activation_grad(graph, node, gradient);
    if (input > 1)
        return lt_addend_grad(graph, node, gradient, input);
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    if (input == 0) {
        lt_matmul_spec back = {.left = gradient, .right = spec.right, .right_transposed = !spec.right_transposed};
        return lt_sum_to(graph, lt_matmul(graph, &back), &spec.left->shape);
    }
    int rank = node->shape.rank;
    lt_node *a = spec.right_transposed ? gradient : spec.left, *b = spec.right_transposed ? spec.left : gradient;
    if (serves_all_rows(spec.right, lt_elements_between(&node->shape, 0, rank - 1)))
        return lt_reshape(graph, lt_over_all_rows(graph, a, b), &spec.right->shape);
    lt_matmul_spec batched = {.left = lt_move_axis(graph, a, rank - 1, rank - 2), .right = b};
    return lt_sum_to(graph, lt_matmul(graph, &batched), &spec.right->shape);
}

const lt_op lt_op_matmul = {
    .kind = LT_OP_MATMUL,
    .name = "matmul",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_matmul_attrs),
    .infer = matmul_infer,
    .needs = matmul_needs,
    .grad = matmul_grad,
};

lt_node *lt_matmul(lt_graph *graph, const lt_matmul_spec *spec) {
    lt_pack_matrix_attrs packing = {.transposed = spec->right_transposed};
    lt_node *inputs[4] = {spec->left, lt_graph_add(graph, &lt_op_pack_matrix, &packing, &spec->right, 1)};
    lt_matmul_attrs attrs = {.right_transposed = spec->right_transposed};
    int count = lt_epilogue_attach(&spec->epilogue, &attrs.epilogue, inputs);
    return lt_graph_add(graph, &lt_op_matmul, &attrs, inputs, count);
}

lt_matmul_spec lt_matmul_spec_of(const lt_node *node) {
    return (lt_matmul_spec){.left = node->inputs[0],
                            .right = node->inputs[1]->inputs[0],
                            .right_transposed = ((const lt_matmul_attrs *)node->attrs)->right_transposed,
                            .epilogue = lt_epilogue_of(node)};
}
