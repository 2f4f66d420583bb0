/* Compares the products that go through cuDNN and cuBLAS with their naive versions, in every type. */
#include <math.h>
#include <string.h>

#include "backends/cuda/device/device.h"
#include "backends/cuda/fusion/ops.h"
#include "backends/cuda/table.h"
#include "cuda/support/product_nodes.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "support/checked_device.h"
#include "support/region_check.h"

/* The sums are about 1. A library may round its operands and its sums to the type that it works in. */
static const struct arithmetic {
    lt_dtype dtype;
    bool tf32;
    double error;
} arithmetics[] = {{LT_F32, false, 5e-6}, {LT_BF16, false, 3e-2}, {LT_F16, false, 4e-3}, {LT_F32, true, 4e-3}};

static const struct arithmetic *use_arithmetic(int turn) {
    const struct arithmetic *chosen = &arithmetics[turn % LT_COUNT(arithmetics)];
    ((lt_cuda_device *)device_under_test->backend)->tf32 = chosen->tf32;
    return chosen;
}

/* `expected` may be NULL, except for the card's own primitives. */
static void check_against(fixture *f, const lt_node *node, const double *expected,
                          const struct arithmetic *arithmetic) {
    check_options options = {.absolute = arithmetic->error, .expected = expected, .regions = 4, .always_float32 = true};
    check_regions(&f->graph, node, &f->random, options);
    lt_graph_release(&f->graph);
}

static void check(fixture *f, const lt_node *node, const struct arithmetic *arithmetic) {
    check_against(f, node, NULL, arithmetic);
}

static conv_layer any_layer(rng *random) {
    conv_layer l = random_layer(random, 2);
    l.samples = random_int(random, 1, 4);
    l.groups = PICK(random, 1, 1, 1, 2, 5);
    l.inputs = l.groups > 1 ? PICK(random, 1, 2, 8) : PICK(random, 1, 3, 8, 16);
    l.outputs = l.groups > 1 ? PICK(random, 1, 2, 8, 18) : PICK(random, 3, 8, 24, 37);
    return l;
}

static void convolutions(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(32); i++) {
        const struct arithmetic *arithmetic = use_arithmetic(i);
        conv_layer l = any_layer(&f->random);
        check(f, typed_conv(f, &l, arithmetic->dtype), arithmetic);
    }
}

static void convolutions_with_unpacked_filters(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(12); i++) {
        const struct arithmetic *arithmetic = use_arithmetic(i);
        conv_layer l = any_layer(&f->random);
        const lt_node *packed = typed_conv(f, &l, arithmetic->dtype);
        lt_node *inputs[LT_MAX_INPUTS], *weights = packed->inputs[1]->inputs[0];
        memcpy(inputs, packed->inputs, (size_t)packed->input_count * sizeof(lt_node *));
        inputs[1] = lt_cast(&f->graph, lt_move_axis(&f->graph, weights, 1, weights->shape.rank - 1), arithmetic->dtype);
        lt_node *conv = lt_graph_add(&f->graph, &lt_op_unpacked_conv, packed->attrs, inputs, packed->input_count);
        conv->dtype = packed->dtype;
        check_against(f, conv, naive_evaluate(&f->graph, packed, NULL, &f->graph.zone), arithmetic);
    }
}

static void filter_gradients_that_start_from_earlier_sums(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(12); i++) {
        const struct arithmetic *arithmetic = use_arithmetic(i);
        conv_layer l = any_layer(&f->random);
        lt_node *alone = (lt_node *)typed_filter_gradient(f, &l, arithmetic->dtype);
        lt_node *inputs[] = {alone->inputs[0], alone->inputs[1],
                             random_literal(&f->graph, &f->random, LT_F32, &alone->shape, -1, 1)};
        const lt_node *sum = lt_binary(&f->graph, LT_FN_ADD, alone, inputs[2]);
        lt_graph_attribute(&f->graph, alone);
        check_against(f, lt_graph_add(&f->graph, &lt_op_summed_filter_gradient, alone->attrs, inputs, LT_COUNT(inputs)),
                      naive_evaluate(&f->graph, sum, NULL, &f->graph.zone), arithmetic);
    }
}

static void filter_gradients(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(24); i++) {
        const struct arithmetic *arithmetic = use_arithmetic(i);
        conv_layer l = any_layer(&f->random);
        check(f, typed_filter_gradient(f, &l, arithmetic->dtype), arithmetic);
    }
}

static void a_float32_layer_rounds_no_gradient_beside_an_operand_in_16_bits(void **state) {
    fixture *f = *state;
    for (int64_t taps = 1; taps <= 3; taps += 2) {
        conv_layer l = same_layer(2, 4, taps, 8, 8);
        const lt_node *sums = typed_filter_gradient(f, &l, LT_F32);
        lt_node *inputs[] = {lt_cast(&f->graph, sums->inputs[0], LT_BF16), sums->inputs[1]};
        check(f, lt_graph_clone(&f->graph, sums, inputs), use_arithmetic(0));
    }
}

static void products_over_all_rows(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(24); i++) {
        const struct arithmetic *arithmetic = use_arithmetic(i);
        conv_layer l =
            same_layer((int)random_int(&f->random, 1, 3), 4, 1, PICK(&f->random, 1, 5, 16), PICK(&f->random, 1, 8, 21));
        l.samples = random_int(&f->random, 1, 3);
        check(f, typed_filter_gradient(f, &l, arithmetic->dtype), arithmetic);
    }
}

static void matrix_products(void **state) {
    for (int i = 0; i < case_count(64); i++) {
        const struct arithmetic *arithmetic = use_arithmetic(i);
        check(*state, typed_matmul(*state, arithmetic->dtype), arithmetic);
    }
}

int main(void) {
    ((lt_backend *)device_under_test->backend)->find_kernel = lt_cuda_find_kernel;
    const struct CMUnitTest tests[] = {
        graph_test(convolutions),
        graph_test(convolutions_with_unpacked_filters),
        graph_test(filter_gradients),
        graph_test(filter_gradients_that_start_from_earlier_sums),
        graph_test(a_float32_layer_rounds_no_gradient_beside_an_operand_in_16_bits),
        graph_test(products_over_all_rows),
        graph_test(matrix_products),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
