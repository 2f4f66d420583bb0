/* Compares the gradient of a convolution's weights with its naive version. */
#include <math.h>

#include "backends/cpu/backend.h"
#include "backends/cpu/conv/algorithms.h"
#include "ops/conv/filter_gradient.h"
#include "ops/copy/copy.h"
#include "support/product_cases.h"
#include "support/region_check.h"

enum { DIRECT = 1 << LT_CONV_DIRECT, ROWS = 1 << LT_CONV_WINOGRAD_ROWS, EVERY = (1 << LT_CONV_WINOGRAD_LARGE) - 1 };

/* The output's gradient is scaled so that sums are about 1. */
#define DIRECT_ERROR 5e-6
#define WINOGRAD_ERROR 1e-4

/* Returns the filter_gradient node itself, without the reshape after it. */
static const lt_node *sums_for(fixture *f, lt_node *input, const lt_shape *output,
                               const lt_filter_gradient_attrs *attrs) {
    double pixels = (double)lt_shape_elements(output) / (double)output->dims[output->rank - 1];
    const lt_node *gradient =
        lt_filter_gradient(&f->graph, input, uniform_literal(f, output, 2 / sqrt(pixels + 1)), attrs);
    return gradient && gradient->op == &lt_op_reshape ? gradient->inputs[0] : gradient;
}

static const lt_node *layer_sums(fixture *f, const conv_layer *l) {
    lt_conv_spec spec = spec_for(f, l);
    lt_filter_gradient_attrs attrs = {spec.attrs, {l->taps[0], l->taps[1], l->taps[2]}};
    return sums_for(f, spec.input, &lt_conv(&f->graph, &spec)->shape, &attrs);
}

/* Returns a mask of the algorithms that applied. */
static unsigned check_layer(fixture *f, conv_layer l) {
    const lt_node *sums = layer_sums(f, &l);
    lt_cost cost = {0};
    bool transforms = lt_extent_cost(sums, &(lt_machine){&lt_cpu_backend, {.threads = 1}, false}, &sums->domain,
                                     LT_CONV_WINOGRAD_ROWS, &cost);
    check_options options = {.absolute = transforms ? WINOGRAD_ERROR : DIRECT_ERROR, .regions = 2};
    unsigned applied = check_regions(&f->graph, sums, &f->random, options);
    lt_graph_release(&f->graph);
    return applied;
}

static void strided_and_dilated(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(50); i++) {
        conv_layer l = random_layer(&f->random, 3);
        l.inputs = PICK(&f->random, 1, 3, 5, 16, 19);
        l.outputs = PICK(&f->random, 1, 3, 8, 16, 24, 37, 70);
        check_layer(f, l);
    }
}

static void winograd_in_every_form(void **state) {
    fixture *f = *state;
    int with_every_algorithm = 0;
    for (int i = 0; i < case_count(50); i++) {
        conv_layer l = random_layer(&f->random, 1);
        l.inputs = PICK(&f->random, 1, 3, 8, 13);
        l.outputs = PICK(&f->random, 3, 16, 21);
        with_every_algorithm += check_layer(f, l) == EVERY;
    }
    assert_true(with_every_algorithm >= case_count(50) / 6);
    assert_int_equal(check_layer(f, same_layer(1, 500, 5, 2, 16)), DIRECT | ROWS);
}

static void grouped_and_depthwise(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(50); i++) {
        conv_layer l = random_layer(&f->random, 2);
        bool depthwise = i % 2;
        l.groups = depthwise ? PICK(&f->random, 2, 8, 19, 32, 75) : PICK(&f->random, 2, 3, 9);
        l.inputs = depthwise ? 1 : PICK(&f->random, 1, 2, 4, 7);
        l.outputs = depthwise ? 1 : PICK(&f->random, 1, 2, 3, 8, 18);
        assert_int_equal(check_layer(f, l), DIRECT);
    }
    conv_layer wide = same_layer(2, 7, 5, 1, 1);
    wide.groups = 1024;
    check_layer(f, wide);
}

static void channels_in_several_blocks(void **state) {
    skip_if_quick();
    assert_int_equal(check_layer(*state, same_layer(2, 4, 3, 110, 140)), EVERY);
    check_layer(*state, same_layer(2, 3, 1, 400, 270));
    check_layer(*state, same_layer(1, 40, 500, 2, 5));
}

static void pixels_in_several_slabs(void **state) {
    skip_if_quick();
    assert_int_equal(check_layer(*state, same_layer(2, 90, 3, 16, 16)), EVERY);
}

/* There are more terms here than the kernel sums in one round, so it adds several rounds to the output. */
static void pixels_in_several_rounds(void **state) {
    check_layer(*state, same_layer(1, 150000, 3, 1, 1));
}

static void plain_matrices(void **state) {
    fixture *f = *state;
    for (int64_t rows = 0; rows < 700; rows = 5 * rows + 1) {
        lt_filter_gradient_attrs attrs = {.conv.groups = 1};
        const lt_node *sums = sums_for(f, uniform_literal(f, SHAPE(rows, 21), 1), SHAPE(rows, 35), &attrs);
        assert_int_equal(check_regions(&f->graph, sums, &f->random, (check_options){.absolute = DIRECT_ERROR}), DIRECT);
    }
}

static void direct_sums_rule_out_winograd(void **state) {
    conv_layer l = same_layer(2, 8, 3, 4, 4);
    const lt_node *sums = layer_sums(*state, &l);
    for (int algorithm = 0; algorithm < LT_CONV_ALGORITHMS; algorithm++) {
        lt_machine machine = lt_reference_machine;
        lt_cost cost = {0};
        assert_int_equal(lt_extent_cost(sums, &machine, &sums->domain, algorithm, &cost), algorithm == LT_CONV_DIRECT);
    }
}

static void a_gigapixel_is_not_too_large(void **state) {
    fixture *f = *state;
    lt_node *x = lt_graph_input(&f->graph, LT_F32, SHAPE(1, 32768, 32768, 64), (lt_port){.slot = 0});
    lt_filter_gradient_attrs attrs = {same_layer(2, 0, 3, 0, 0).attrs, {3, 3}};
    attrs.conv.groups = 1;
    const lt_node *gradient = lt_filter_gradient(&f->graph, x, x, &attrs);
    assert_true(gradient && lt_shape_equal(&gradient->shape, SHAPE(64, 64, 3, 3)));
}

static void bad_operands_are_refused(void **state) {
    fixture *f = *state;
    lt_node *input = uniform_literal(f, SHAPE(2, 5, 4), 1);
    lt_filter_gradient_attrs attrs = {{.groups = 2, .stride = {1}, .dilation = {1}}, {3}};
    assert_not_built(&f->graph, sums_for(f, input, SHAPE(2, 3, 5), &attrs), "in 2 groups");
    assert_not_built(&f->graph, sums_for(f, input, SHAPE(3, 3, 4), &attrs), "gives 3x3x4");
    attrs.taps[0] = 0;
    assert_not_built(&f->graph, sums_for(f, input, SHAPE(2, 3, 4), &attrs), "positive");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(strided_and_dilated),
        graph_test(winograd_in_every_form),
        graph_test(grouped_and_depthwise),
        graph_test(channels_in_several_blocks),
        graph_test(pixels_in_several_slabs),
        graph_test(pixels_in_several_rounds),
        graph_test(plain_matrices),
        graph_test(direct_sums_rule_out_winograd),
        graph_test(a_gigapixel_is_not_too_large),
        graph_test(bad_operands_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
