/* Compares the products that go through cuDNN and cuBLAS with their naive versions, in every type. */
#include <math.h>

#include "backends/cuda/device/device.h"
#include "backends/cuda/table.h"
#include "cuda/support/product_nodes.h"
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

static void check(fixture *f, const lt_node *node, const struct arithmetic *arithmetic) {
    check_options options = {.absolute = arithmetic->error, .regions = 4, .always_float32 = true};
    check_regions(&f->graph, node, &f->random, options);
    lt_graph_release(&f->graph);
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

static void filter_gradients(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(24); i++) {
        const struct arithmetic *arithmetic = use_arithmetic(i);
        conv_layer l = any_layer(&f->random);
        check(f, typed_filter_gradient(f, &l, arithmetic->dtype), arithmetic);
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
        graph_test(filter_gradients),
        graph_test(products_over_all_rows),
        graph_test(matrix_products),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
