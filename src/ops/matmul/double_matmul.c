#include "ops/matmul/double_matmul.h"

#include "ops/compose.h"
#include "ops/copy/arrange.h"
#include "ops/gradient.h"

void lt_double_matmul_product(const lt_node *node, lt_product *product) {
    const lt_shape *left = &node->inputs[0]->shape, *right = &node->inputs[1]->shape;
    int last = left->rank - 1;
    *product = (lt_product){.axes = last, .batch_axes = last - 1, .taps = 1, .groups = 1};
    product->inputs = left->dims[last];
    product->outputs = right->dims[last - 1];
    for (int axis = 0; axis < last; axis++)
        product->axis[axis] = (lt_product_axis){.taps = 1, .stride = left->dims[axis] > 1, .dilation = 1};
}

lt_status lt_infer_double_product(lt_node *node, lt_error *error) {
    const lt_node *left = node->inputs[0], *right = node->inputs[1];
    node->dtype = LT_F64;
    if (left->dtype != LT_F64 || right->dtype != LT_F64)
        return lt_fail(error, LT_ERROR_DATA, "cannot multiply %s by %s", lt_dtype_text(left->dtype),
                       lt_dtype_text(right->dtype));
    return LT_OK;
}

static lt_status matmul_infer(lt_node *node, lt_error *error) {
    LT_TRY(lt_infer_double_product(node, error));
    return lt_matmul_output_shape(&node->inputs[0]->shape, &node->inputs[1]->shape, true, &node->shape, error);
}

static void matmul_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    lt_double_matmul_product(node, &product);
    if (input == 0)
        lt_product_needs(&product, node, region, 0, need);
    else
        lt_unpacked_weights_needs(&product, node, region, need);
}

static lt_node *matmul_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    int last = node->shape.rank - 1;
    lt_node *left = input == 0 ? gradient : lt_move_axis(graph, gradient, last, last - 1);
    return lt_sum_to(graph, lt_matrix_product(graph, left, node->inputs[!input], false), &node->inputs[input]->shape);
}

const lt_op lt_op_double_matmul = {
    .kind = LT_OP_DOUBLE_MATMUL,
    .name = "double_matmul",
    .infer = matmul_infer,
    .needs = matmul_needs,
    .grad = matmul_grad,
};

lt_node *lt_double_matmul(lt_graph *graph, const lt_matmul_spec *spec) {
    if (!spec->right)
        return NULL;
    int last = spec->right->shape.rank - 1;
    lt_node *right = spec->right_transposed ? spec->right : lt_move_axis(graph, spec->right, last - 1, last);
    return lt_graph_add(graph, &lt_op_double_matmul, NULL, (lt_node *[]){spec->left, right}, 2);
}
