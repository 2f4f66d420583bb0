/* Compares convolutions and matrix products with their naive versions. */
#include <math.h>
#include <string.h>

#include "backends/cpu/backend.h"
#include "backends/cpu/conv/algorithms.h"
#include "ops/matmul/matmul.h"
#include "support/product_cases.h"
#include "support/region_check.h"

enum {
    DIRECT = 1 << LT_CONV_DIRECT,
    SMALL = 1 << LT_CONV_WINOGRAD_SMALL,
    ROWS = 1 << LT_CONV_WINOGRAD_ROWS,
    LARGE = 1 << LT_CONV_WINOGRAD_LARGE,
    LONG = 1 << LT_CONV_WINOGRAD_LONG,
    VOLUME = 1 << LT_CONV_WINOGRAD_VOLUME,
    EVERY = VOLUME - 1 /* for two axes */
};

#define DIRECT_ERROR 5e-6
#define WINOGRAD_ERROR 5e-5

static lt_epilogue random_inference_epilogue(fixture *f, const lt_node *plain) {
    lt_epilogue epilogue = random_epilogue(f, plain);
    epilogue.function =
        (lt_function)PICK(&f->random, 0, 0, 0, 0, LT_FN_SWISH, LT_FN_HARD_SWISH, LT_FN_GELU, LT_FN_TANH);
    epilogue.rescaled = epilogue.function == LT_FN_HARD_SWISH || epilogue.function == LT_FN_TANH;
    epilogue.gain = -0.75F;
    epilogue.offset = 0.25F;
    return epilogue;
}

static bool has_winograd(const lt_node *conv) {
    lt_cost cost = {0};
    lt_machine machine = {&lt_cpu_backend, {.threads = 1}, false};
    for (int algorithm = LT_CONV_WINOGRAD; algorithm < LT_CONV_ALGORITHMS; algorithm++)
        if (lt_extent_cost(conv, &machine, &conv->shape, algorithm, &cost))
            return true;
    return false;
}

/* Returns a mask of the algorithms that applied. */
static unsigned check_layer(fixture *f, conv_layer l) {
    lt_conv_spec spec = spec_for(f, &l);
    spec.epilogue = random_inference_epilogue(f, lt_conv(&f->graph, &spec));
    const lt_node *conv = lt_conv(&f->graph, &spec);
    check_options options = {.absolute = has_winograd(conv) ? WINOGRAD_ERROR : DIRECT_ERROR, .regions = 2};
    unsigned applied = check_regions(&f->graph, conv, &f->random, options);
    lt_graph_release(&f->graph);
    return applied;
}

static void strided_and_dilated(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(60); i++) {
        conv_layer l = random_layer(&f->random, 3);
        l.inputs = PICK(&f->random, 1, 3, 5, 16, 19);
        l.outputs = PICK(&f->random, 1, 2, 3, 4, 8, 16, 24, 37, 70);
        check_layer(f, l);
    }
}

static void winograd_in_every_form(void **state) {
    fixture *f = *state;
    int with_every_algorithm = 0;
    for (int i = 0; i < case_count(60); i++) {
        conv_layer l = random_layer(&f->random, 1);
        l.inputs = PICK(&f->random, 1, 3, 8, 13);
        l.outputs = PICK(&f->random, 3, 16, 21, 40);
        with_every_algorithm += check_layer(f, l) == EVERY;
    }
    assert_true(with_every_algorithm >= case_count(60) / 6);
    assert_int_equal(check_layer(f, same_layer(1, 500, 5, 2, 16)), DIRECT | ROWS);
}

static void winograd_with_long_filters(void **state) {
    fixture *f = *state;
    for (int64_t taps = 6; taps <= 31; taps += taps < 17 ? 1 : 7) {
        conv_layer l = same_layer(1, 150, taps, PICK(&f->random, 1, 3, 8, 16, 16, 19, 70), PICK(&f->random, 3, 16, 21));
        l.attrs.dilation[0] = PICK(&f->random, 1, 1, 3, 5);
        l.samples = 1 + taps % 2;
        assert_int_equal(check_layer(f, l), DIRECT | LONG);
    }
    for (int axes = 2; axes <= 3; axes++) {
        conv_layer l = same_layer(axes, axes == 2 ? 17 : 6, 3, 16, 5);
        l.taps[axes - 1] = l.size[axes - 1] = 9;
        l.attrs.pad_after[axes - 1] = 15;
        assert_int_equal(check_layer(f, l), DIRECT | LONG);
    }
    conv_layer strided = same_layer(1, 200, 13, 9, 17);
    strided.attrs.stride[0] = 2;
    assert_int_equal(check_layer(f, strided), DIRECT | LONG);
}

static void winograd_with_a_column_for_a_filter(void **state) {
    for (int64_t taps = 2; taps <= 5; taps++) {
        conv_layer l = same_layer(2, 11, taps, taps % 2 ? 3 : 16, 19);
        l.taps[1] = 1;
        l.size[1] = taps < 5 ? 11 : 1;
        l.attrs.stride[1] = 1 + taps / 4;
        l.attrs.pad_before[1] = l.attrs.pad_after[1] = taps == 2;
        assert_int_equal(check_layer(*state, l) & ~SMALL, DIRECT | 1 << LT_CONV_WINOGRAD);
    }
    /* A dilation along x means nothing to one tap. These lines are transformed in several pieces. */
    for (int axes = 2; axes <= 3; axes++) {
        conv_layer l = same_layer(axes, 5, 3, 64, 3);
        l.taps[axes - 1] = 1;
        l.size[axes - 1] = 37;
        l.attrs.dilation[axes - 2] = l.attrs.dilation[axes - 1] = 2;
        assert_true(check_layer(*state, l) & 1 << LT_CONV_WINOGRAD);
    }
}

static void winograd_in_many_blocks(void **state) {
    assert_int_equal(check_layer(*state, same_layer(2, 37, 3, 4, 16)), EVERY);
    assert_int_equal(check_layer(*state, same_layer(2, 10, 5, 70, 17)), EVERY & ~LARGE & ~LONG);
}

static void winograd_with_large_weights(void **state) {
    skip_if_quick();
    assert_int_equal(check_layer(*state, same_layer(2, 5, 3, 130, 120)), EVERY);
    conv_layer blocks = same_layer(2, 29, 5, 260, 33); /* This has several blocks, each in parts. */
    blocks.size[0] = 5;
    blocks.samples = 4;
    assert_int_equal(check_layer(*state, blocks), EVERY & ~LARGE & ~LONG);
}

static void winograd_shares_planes_and_joins_few_channels(void **state) {
    static const int64_t channels[] = {1, 3, 5, 7, 12, 16, 21};
    for (int i = 0; i < LT_COUNT(channels); i++) {
        conv_layer l = same_layer(3, 9, 3, channels[i], 5);
        l.samples = 2;
        l.attrs.dilation[0] = l.attrs.pad_before[0] = l.attrs.pad_after[0] = 1 + i % 2;
        assert_int_equal(check_layer(*state, l), EVERY | (channels[i] >= 16 ? VOLUME : 0));
    }
}

static void winograd_along_three_axes(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(8); i++) {
        conv_layer l = random_layer(&f->random, 1);
        while (l.axes < 3 || l.taps[0] != 3 || l.taps[1] < 2)
            l = random_layer(&f->random, 1);
        l.inputs = PICK(&f->random, 16, 19, i == 0 ? 130 : 32);
        l.outputs = PICK(&f->random, 3, 16, 37);
        assert_true(check_layer(f, l) & VOLUME);
    }
}

static void winograd_with_strides(void **state) {
    for (int64_t stride = 2; stride <= 3; stride++) {
        for (int64_t taps = stride + 1; taps <= 4 * stride; taps++) {
            conv_layer l = same_layer(2, 29, taps, taps % 2 ? 3 : 9, 17);
            l.attrs.stride[0] = l.attrs.stride[1] = stride;
            assert_int_equal(check_layer(*state, l) | SMALL, EVERY);
        }
    }
}

/* Deep products leave out the points that only serve outputs beyond the edge. */
static void winograd_with_partial_tiles(void **state) {
    skip_if_quick();
    for (int64_t dilation = 1; dilation <= 3; dilation++) {
        conv_layer l = same_layer(2, 11, 3, 128, 19);
        l.attrs.dilation[0] = l.attrs.dilation[1] = dilation;
        assert_int_equal(check_layer(*state, l), EVERY);
    }
}

static void grouped_and_depthwise(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(60); i++) {
        conv_layer l = random_layer(&f->random, 2);
        bool depthwise = i % 2;
        l.groups = depthwise ? PICK(&f->random, 2, 8, 19, 32, 75) : PICK(&f->random, 2, 3, 9);
        l.inputs = depthwise ? 1 : PICK(&f->random, 0, 1, 2, 4, 7);
        l.outputs = depthwise ? 1 : PICK(&f->random, 1, 2, 3, 8, 18);
        assert_int_equal(check_layer(f, l), DIRECT);
    }
}

static void depthwise_in_several_blocks(void **state) {
    for (int64_t stride = 1; stride <= 3; stride++) {
        conv_layer l = same_layer(2, 67, 3, 1, 1);
        l.groups = 18;
        l.attrs.stride[0] = l.attrs.stride[1] = stride;
        l.attrs.dilation[stride % 2] = 2;
        check_layer(*state, l);
    }
    conv_layer line = same_layer(1, 700, 9, 2, 2);
    line.groups = 2;
    check_layer(*state, line);
}

static void depthwise_with_every_sliding_kernel(void **state) {
    fixture *f = *state;
    for (int i = 0; i < 18; i++) {
        conv_layer l = same_layer(1 + i / 6, i < 6 ? 300 : i < 12 ? 17 : 5, 3 + i % 3 * 2, 1, 1);
        l.groups = i == 6 ? 1100 : i < 12 ? PICK(&f->random, 16, 21, 70) : 9;
        l.attrs.stride[l.axes - 1] = 1 + i / 3 % 2;
        check_layer(f, l);
    }
}

static void depth_in_several_chunks(void **state) {
    check_layer(*state, same_layer(2, 3, 1, 1100, 40));
    check_layer(*state, same_layer(2, 3, 4, 100, 20));
    check_layer(*state, same_layer(1, 40, 300, 2, 5));
    conv_layer wide = same_layer(2, 6, 15, 1, 1);
    wide.groups = 300;
    check_layer(*state, wide);
    conv_layer deep = same_layer(1, 5, 3, 600, 3);
    deep.groups = 3;
    check_layer(*state, deep);
}

static void check_in_16_bits(fixture *f, conv_layer l) {
    lt_conv_spec spec = spec_for(f, &l);
    spec.epilogue = random_epilogue(f, lt_conv(&f->graph, &spec));
    check_options options = {.absolute = WINOGRAD_ERROR, .regions = 1, .halves = true};
    check_regions(&f->graph, lt_conv(&f->graph, &spec), &f->random, options);
    lt_graph_release(&f->graph);
}

/* An even number of channels allows the dot products of bfloat16, on a processor that has them. */
static void even_channels_in_16_bits(void **state) {
    for (int i = 0; i < 12; i++)
        check_in_16_bits(*state, same_layer(1, 3 + i, i % 3 ? 2 : 1, i == 0 ? 600 : 2 + 4 * i, 5 + 6 * i));
}

/* With whole vectors of outputs, the last pass of the commonest forms stores 16 bits as it transforms. */
static void winograd_stores_16_bits(void **state) {
    for (int i = 0; i < 8; i++)
        check_in_16_bits(*state, same_layer(2, 9, i % 2 ? 3 : 5, 4, 16));
}

static void no_terms_leave_the_epilogue(void **state) {
    check_layer(*state, same_layer(2, 4, 3, 0, 5));
}

static void matrix_products(void **state) {
    fixture *f = *state;
    rng *random = &f->random;
    for (int i = 0; i < case_count(80); i++) {
        int rank = (int)random_int(random, 2, 4), last = rank - 1;
        lt_shape left = random_shape(random, rank, 1, 3), right = left;
        for (int axis = 0; axis < last - 1; axis++)
            if (random_chance(random, 0.5))
                (random_chance(random, 0.5) ? &left : &right)->dims[axis] = 1;
        lt_matmul_spec spec = {.right_transposed = random_chance(random, 0.5)};
        int64_t depth = rank == 2 ? PICK(random, 0, 33, 530) : PICK(random, 1, 7, 16);
        left.dims[last - 1] = PICK(random, 1, 2, 7, 13, rank == 2 ? 101 : 6);
        left.dims[last] = right.dims[spec.right_transposed ? last : last - 1] = depth;
        right.dims[spec.right_transposed ? last - 1 : last] = PICK(random, 1, 10, 16, 50, depth > 99 ? 33 : 270);
        spec.left = uniform_literal(f, &left, 1);
        spec.right = uniform_literal(f, &right, 2 / sqrt((double)depth + 1));
        spec.epilogue = random_inference_epilogue(f, lt_matmul(&f->graph, &spec));
        check_regions(&f->graph, lt_matmul(&f->graph, &spec), random, (check_options){.absolute = DIRECT_ERROR});
        lt_graph_release(&f->graph);
    }
}

static void activations_keep_nan(void **state) {
    fixture *f = *state;
    double values[12] = {1, NAN, -1, 2, INFINITY, -INFINITY};
    lt_matmul_spec spec = {.left = literal_of(&f->graph, LT_F32, SHAPE(12, 1), values),
                           .right = uniform_literal(f, SHAPE(1, 67), 1),
                           .epilogue = {.leaky = true, .slope = 0.5F, .clamped = true, .low = -1, .high = 6}};
    check_regions(&f->graph, lt_matmul(&f->graph, &spec), &f->random, (check_options){.absolute = DIRECT_ERROR});
}

static void direct_sums_rule_out_winograd(void **state) {
    conv_layer l = same_layer(2, 8, 3, 4, 4);
    lt_conv_spec spec = spec_for(*state, &l);
    const lt_node *conv = lt_conv(&((fixture *)*state)->graph, &spec);
    for (int algorithm = 0; algorithm < LT_CONV_ALGORITHMS; algorithm++) {
        lt_machine machine = lt_reference_machine;
        lt_cost cost = {0};
        assert_int_equal(lt_extent_cost(conv, &machine, &conv->shape, algorithm, &cost), algorithm == LT_CONV_DIRECT);
    }
}

static void bad_operands_are_refused(void **state) {
    fixture *f = *state;
    conv_layer l = same_layer(2, 4, 3, 4, 6);
    const lt_conv_spec good = spec_for(f, &l);
    lt_conv_spec bad[7] = {good, good, good, good, good, good, good};
    bad[0].attrs.groups = 4;
    bad[1].attrs.groups = 2;
    bad[2].attrs.stride[1] = 0;
    bad[3].attrs.dilation[0] = INT64_MAX;
    bad[4].attrs.dilation[0] = 3;
    bad[5].epilogue.bias = uniform_literal(f, SHAPE(5), 1);
    bad[6].epilogue.residual = good.input;
    const char *causes[] = {"into 4 groups", "do not fit", "positive", "below 2^31", "spans 7", "bias", "residual"};
    for (int i = 0; i < LT_COUNT(bad); i++)
        assert_not_built(&f->graph, lt_conv(&f->graph, &bad[i]), causes[i]);

    lt_matmul_spec product = {.left = uniform_literal(f, SHAPE(2, 3, 4), 1),
                              .right = uniform_literal(f, SHAPE(3, 4, 5), 1)};
    assert_not_built(&f->graph, lt_matmul(&f->graph, &product), "cannot multiply");
    product.right = uniform_literal(f, SHAPE(2, 5, 4), 1);
    assert_not_built(&f->graph, lt_matmul(&f->graph, &product), "cannot multiply");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(strided_and_dilated),
        graph_test(winograd_in_every_form),
        graph_test(winograd_with_long_filters),
        graph_test(winograd_with_a_column_for_a_filter),
        graph_test(winograd_in_many_blocks),
        graph_test(winograd_along_three_axes),
        graph_test(winograd_with_large_weights),
        graph_test(winograd_with_strides),
        graph_test(winograd_shares_planes_and_joins_few_channels),
        graph_test(winograd_with_partial_tiles),
        graph_test(grouped_and_depthwise),
        graph_test(depthwise_in_several_blocks),
        graph_test(depthwise_with_every_sliding_kernel),
        graph_test(depth_in_several_chunks),
        graph_test(even_channels_in_16_bits),
        graph_test(winograd_stores_16_bits),
        graph_test(no_terms_leave_the_epilogue),
        graph_test(matrix_products),
        graph_test(activations_keep_nan),
        graph_test(direct_sums_rule_out_winograd),
        graph_test(bad_operands_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
