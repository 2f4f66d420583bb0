/* Compares the gradients of convolutions and matrix products with finite differences. */

#include "backends/cpu/backend.h"
#include "ops/conv/transposed.h"
#include "ops/matmul/matmul.h"
#include "support/gradient_check.h"
#include "support/product_cases.h"

/* Returns a variable with the literal's shape, or NULL if there is no literal. */
static lt_node *varied(fixture *f, int slot, const lt_node *literal) {
    return literal ? variable(&f->graph, slot, &literal->shape) : NULL;
}

static lt_epilogue any_epilogue(fixture *f, const lt_node *plain) {
    lt_epilogue epilogue = random_epilogue(f, plain);
    epilogue.slope = (float)PICK(&f->random, -1, 0, 1) / 4;
    epilogue.bias = varied(f, 2, epilogue.bias);
    epilogue.residual = varied(f, epilogue.bias ? 3 : 2, epilogue.residual);
    return epilogue;
}

static lt_conv_spec random_spec(fixture *f) {
    conv_layer l = random_layer(&f->random, PICK(&f->random, 1, 2, 3));
    l.groups = PICK(&f->random, 1, 1, 2, 3);
    l.inputs = random_int(&f->random, 1, 2);
    l.outputs = random_int(&f->random, 1, 3);
    lt_conv_spec spec = spec_for(f, &l);
    spec.input = varied(f, 0, spec.input);
    spec.weights = varied(f, 1, spec.weights);
    return spec;
}

static void check(fixture *f, lt_node *y) {
    check_gradients(&f->graph, y, &f->random, (gradient_options){0});
    lt_graph_release(&f->graph);
}

static void convolutions(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(120); i++) {
        lt_conv_spec spec = random_spec(f);
        spec.epilogue = any_epilogue(f, lt_conv(&f->graph, &spec));
        check(f, lt_conv(&f->graph, &spec));
    }
}

/* Each transposed convolution takes the output of a convolution back to the size of its input. */
static void transposed_convolutions(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(30); i++) {
        lt_conv_spec spec = random_spec(f), back = spec;
        back.input = lt_conv(&f->graph, &spec);
        if (i % 2)
            back.epilogue.bias = variable(&f->graph, 2, SHAPE(spec.input->shape.dims[spec.input->shape.rank - 1]));
        check(f, lt_conv_transposed(&f->graph, &back, spec.input->shape.dims + 1));
    }
}

static void matrix_products(void **state) {
    fixture *f = *state;
    rng *random = &f->random;
    for (int i = 0; i < case_count(100); i++) {
        int rank = (int)random_int(random, 2, 7), last = rank - 1;
        lt_shape left = random_shape(random, rank, 1, rank > 4 ? 2 : 4), right = left;
        bool shared = random_chance(random, 0.4);
        for (int axis = 0; axis < last - 1; axis++)
            if (shared || random_chance(random, 0.5))
                (shared || random_chance(random, 0.5) ? &right : &left)->dims[axis] = 1;
        lt_matmul_spec spec = {.right_transposed = random_chance(random, 0.5)};
        right.dims[spec.right_transposed ? last : last - 1] = left.dims[last];
        right.dims[spec.right_transposed ? last - 1 : last] = random_int(random, 1, 5);
        spec.left = variable(&f->graph, 0, &left);
        spec.right = variable(&f->graph, 1, &right);
        spec.epilogue = any_epilogue(f, lt_matmul(&f->graph, &spec));
        check(f, lt_matmul(&f->graph, &spec));
    }
}

static double multiply_adds(const lt_node *conv) {
    lt_cost cost = {0};
    lt_extent_cost(conv, &(lt_machine){&lt_cpu_backend, {.threads = 1}, false}, &conv->shape, 0, &cost);
    return cost.multiply_adds;
}

/* The multiplications of the input's gradient, divided by those of the convolution, which has stride 2. */
static double strided_excess(fixture *f, int64_t taps) {
    conv_layer l = same_layer(2, 64, taps, 4, 4);
    l.attrs.stride[0] = l.attrs.stride[1] = 2;
    lt_conv_spec spec = spec_for(f, &l);
    lt_node *conv = lt_conv(&f->graph, &spec), *back = conv->op->grad(&f->graph, conv, conv, 0);
    while (back->op != &lt_op_conv)
        back = back->inputs[0];
    return multiply_adds(back) / multiply_adds(conv);
}

static void strides_waste_little(void **state) {
    assert_true(strided_excess(*state, 1) == 1);
    assert_true(strided_excess(*state, 3) < 2);
    assert_true(strided_excess(*state, 4) < 1.1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(convolutions),
        graph_test(transposed_convolutions),
        graph_test(matrix_products),
        graph_test(strides_waste_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
