/* Convolutions and matrix products in float64, and their gradients. */
#include "ops/compose.h"
#include "ops/conv/double_conv.h"
#include "ops/matmul/double_matmul.h"
#include "support/gradient_check.h"
#include "support/product_cases.h"
#include "support/region_check.h"

#define DOUBLE_ERROR 1e-13

static lt_node *doubles(fixture *f, const lt_shape *shape) {
    return random_literal(&f->graph, &f->random, LT_F64, shape, -1, 1);
}

static lt_node *double_variable(fixture *f, int slot, const lt_shape *shape) {
    return lt_cast(&f->graph, variable(&f->graph, slot, shape), LT_F64);
}

static void convolutions(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(40); i++) {
        conv_layer l = random_layer(&f->random, 3);
        l.groups = PICK(&f->random, 1, 1, 3);
        l.inputs = PICK(&f->random, 1, 2, 5);
        l.outputs = PICK(&f->random, 1, 3);
        lt_conv_spec spec = spec_for(f, &l), varied = spec;
        spec.input = doubles(f, &spec.input->shape);
        spec.weights = doubles(f, &spec.weights->shape);
        const lt_node *conv = lt_conv(&f->graph, &spec);
        assert_ptr_equal(conv->op, &lt_op_double_conv);
        check_regions(&f->graph, conv, &f->random, (check_options){.absolute = DOUBLE_ERROR, .regions = 2});
        varied.input = double_variable(f, 0, &spec.input->shape);
        varied.weights = double_variable(f, 1, &spec.weights->shape);
        check_gradients(&f->graph, lt_conv(&f->graph, &varied), &f->random, (gradient_options){0});
        lt_graph_release(&f->graph);
    }
}

static void matrix_products(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(40); i++) {
        int rank = (int)random_int(&f->random, 2, 4), last = rank - 1;
        bool transposed = i % 2;
        lt_shape left = random_shape(&f->random, rank, 1, 4), right = left;
        for (int axis = 0; axis < last - 1; axis++)
            if (random_chance(&f->random, 0.5))
                (random_chance(&f->random, 0.5) ? &left : &right)->dims[axis] = 1;
        left.dims[last] = right.dims[last - !transposed] = PICK(&f->random, 0, 1, 7, 33);
        right.dims[last - transposed] = PICK(&f->random, 1, 10);
        const lt_node *product = lt_matrix_product(&f->graph, doubles(f, &left), doubles(f, &right), transposed);
        assert_ptr_equal(product->op, &lt_op_double_matmul);
        check_regions(&f->graph, product, &f->random, (check_options){.absolute = DOUBLE_ERROR});
        lt_node *varied =
            lt_matrix_product(&f->graph, double_variable(f, 0, &left), double_variable(f, 1, &right), transposed);
        check_gradients(&f->graph, varied, &f->random, (gradient_options){0});
        lt_graph_release(&f->graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {graph_test(convolutions), graph_test(matrix_products)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
