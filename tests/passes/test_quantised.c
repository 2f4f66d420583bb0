/* Tests the passes for quantised graphs. Scales are powers of two here, so the passes may not change a single code. */
#include <math.h>

#include "ops/conv/integer_product.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/quantise.h"
#include "ops/index/index.h"
#include "support/pass_check.h"

typedef struct coding {
    lt_dtype dtype;
    double scale, zero;
} coding;

static const coding usual = {LT_U8, 0x1p-6, 120};

static coding random_coding(rng *random) {
    bool is_signed = random_chance(random, 0.5);
    coding any = {is_signed ? LT_I8 : LT_U8, ldexp(1, (int)random_int(random, -7, -5)),
                  (double)(random_int(random, 0, 2) * 64 - (is_signed ? 128 : 0))};
    return random_chance(random, 0.4) ? usual : any;
}

/* Quantises and dequantises. */
static lt_node *coded(bench *b, lt_node *x, coding c) {
    lt_node *scale = lt_scalar(&b->graph, LT_F32, c.scale), *zero = lt_scalar(&b->graph, LT_F32, c.zero);
    return lt_dequantise(&b->graph, (lt_quantised){lt_quantise(&b->graph, x, scale, zero, c.dtype), scale, zero});
}

/* Returns dequantised weights that have a scale for each index of `axis`, and sometimes a zero point. */
static lt_node *coded_weights(bench *b, const lt_shape *shape, int axis) {
    lt_graph *graph = &b->graph;
    lt_shape channels = {1, {shape->dims[axis]}};
    double *scales = LT_NEW(&graph->zone, double, channels.dims[0]);
    for (int64_t i = 0; i < channels.dims[0]; i++)
        scales[i] = ldexp(1, (int)random_int(&b->random, -9, -8));
    lt_quantised weights = {random_literal(graph, &b->random, LT_I8, shape, -128, 127),
                            lt_laid_along(graph, literal_of(graph, LT_F32, &channels, scales), axis, shape->rank),
                            NULL};
    if (random_chance(&b->random, 0.3)) {
        lt_node *zeros = lt_cast(graph, random_literal(graph, &b->random, LT_I8, &channels, -9, 9), LT_F32);
        weights.zero = lt_laid_along(graph, zeros, axis, shape->rank);
    }
    return lt_dequantise(graph, weights);
}

static lt_node *convolved(bench *b, lt_node *x, lt_node *weights) {
    int64_t pad = weights->shape.dims[2] / 2, groups = x->shape.dims[1] / weights->shape.dims[1];
    lt_conv_spec spec = {layer_channels_last(&b->net, x),
                         weights,
                         {groups, {1, 1}, {1, 1}, {pad, pad}, {pad, pad}, false},
                         .epilogue.bias = lt_filled(&b->graph, LT_F32, SHAPE(weights->shape.dims[0]), 0.125)};
    return layer_channels_first(&b->net, lt_conv(&b->graph, &spec));
}

static lt_node *conv(bench *b, lt_node *x, int64_t channels, int64_t taps) {
    return convolved(b, x, coded_weights(b, SHAPE(channels, x->shape.dims[1], taps, taps), 0));
}

static lt_node *image(bench *b) {
    return coded(b, layer_input(&b->net, SHAPE(1, 4, 6, 6)), usual);
}

static lt_node *add(bench *b, lt_node *x, lt_node *y) {
    return lt_binary(&b->graph, LT_FN_ADD, x, y);
}

static void a_residual_block_becomes_its_products(void **state) {
    bench *b = *state;
    lt_node *x = image(b), *body = coded(b, layer_relu(&b->net, conv(b, x, 5, 3)), (coding){LT_I8, 0x1p-5, 0});
    lt_node *y = coded(b, layer_relu(&b->net, add(b, x, coded(b, conv(b, body, 4, 1), usual))), usual);
    y = coded(b, layer_pool(&b->net, y, LT_POOL_MAX, 3, 2, 1), usual);
    optimise_checked(b, coded(b, conv(b, y, 3, 1), usual));
    assert_int_equal(count_ops(&b->result, &lt_op_map), 2);
    assert_int_equal(nth_op(&b->result, &lt_op_pool, 0)->dtype, LT_U8);
    assert_true(lt_integer_spec_of(nth_op(&b->result, &lt_op_integer_product, 0)).requantising.bounds.low == 0);
    assert_non_null(lt_integer_spec_of(nth_op(&b->result, &lt_op_integer_product, 1)).residual);
}

static void a_tensor_with_two_readers_waits_as_codes(void **state) {
    bench *b = *state;
    lt_node *x = coded(b, conv(b, image(b), 4, 3), usual);
    lt_node *far = coded(b, conv(b, coded(b, lt_unary(&b->graph, LT_FN_ABS, x), usual), 4, 3), usual);
    optimise_checked(b, coded(b, conv(b, coded(b, lt_binary(&b->graph, LT_FN_MUL, far, x), usual), 3, 1), usual));
    for (int id = 0; id < b->result.node_count - 1; id++) {
        const lt_node *node = b->result.nodes[id];
        assert_true(node->constant || lt_node_source(node) || lt_dtype_is_byte(node->dtype));
    }
}

static void scales_follow_rearranged_weights(void **state) {
    bench *b = *state;
    lt_graph *graph = &b->graph;
    lt_node *weights = lt_move_axis(graph, coded_weights(b, SHAPE(8, 5, 3, 9), 1), 0, 2);
    weights = lt_slice_along(graph, lt_reshape(graph, weights, SHAPE(15, 8, 3, 3)), 0, (lt_slice_axis){6, 13, -2});
    optimise_checked(b, convolved(b, coded(b, conv(b, image(b), 8, 1), usual), weights));
    assert_int_equal(count_ops(&b->result, &lt_op_integer_product), 2);
}

static void scales_along_the_depth_leave_a_product_of_floats(void **state) {
    bench *b = *state;
    optimise_checked(b, convolved(b, image(b), coded_weights(b, SHAPE(4, 4, 3, 3), 1)));
    assert_int_equal(count_ops(&b->result, &lt_op_conv), 1);
}

static void a_function_of_codes_becomes_one_table(void **state) {
    bench *b = *state;
    lt_node *x = coded(b, conv(b, image(b), 4, 3), (coding){LT_I8, 0x1p-5, -64}), *y = x;
    for (int i = 0; i < 30; i++) {
        lt_node *gate = layer_with_scalar(&b->net, LT_FN_MIN, lt_unary(&b->graph, LT_FN_ABS, y), 1.5);
        y = coded(b, lt_binary(&b->graph, LT_FN_MUL, x, coded(b, gate, random_coding(&b->random))), usual);
    }
    optimise_checked(b, conv(b, y, 3, 1));
    assert_int_equal(count_ops(&b->result, &lt_op_gather), 1);
    assert_int_equal(count_ops(&b->result, &lt_op_map), 1);
}

/* The scale depends on the data, as in a dynamically quantised model. */
static void plain_sums_absorb_their_scales_and_biases(void **state) {
    bench *b = *state;
    lt_graph *graph = &b->graph;
    lt_node *codes =
        lt_cast(graph, layer_with_scalar(&b->net, LT_FN_MUL, layer_input(&b->net, SHAPE(5, 7)), 64), LT_I8);
    lt_integer_spec spec = {codes, random_literal(graph, &b->random, LT_I8, SHAPE(7, 6), -128, 127), LT_MATRICES,
                            .dtype = LT_I32};
    lt_node *scale = lt_cast(graph, lt_cast(graph, layer_input(&b->net, SHAPE(1, 1)), LT_BOOL), LT_F32);
    lt_node *by_column = lt_cast(graph, random_literal(graph, &b->random, LT_I8, SHAPE(1, 6), -9, 9), LT_F32);
    lt_node *by_row = lt_cast(graph, random_literal(graph, &b->random, LT_I8, SHAPE(5, 1), -9, 9), LT_F32);
    lt_node *y = lt_binary(graph, LT_FN_MUL, lt_cast(graph, lt_integer_product(graph, &spec), LT_F32), scale);
    y = lt_binary(graph, LT_FN_MUL, by_column, add(b, by_column, y));
    optimise_checked(b, lt_binary(graph, LT_FN_MUL, y, by_row));
    spec = lt_integer_spec_of(nth_op(&b->result, &lt_op_integer_product, 0));
    assert_true(spec.dtype == LT_F32 && spec.scales && spec.biases);
    assert_int_equal(lt_map_function(b->result.outputs[0].node), LT_FN_MUL);
}

static lt_node *random_layer(bench *b, lt_node *x) {
    network *net = &b->net;
    lt_node *other = coded(b, conv(b, x, x->shape.dims[1], 1), random_coding(&b->random));
    switch (random_int(&b->random, 0, 10)) {
    case 0:
        return add(b, other, x);
    case 1:
        return add(b, layer_with_scalar(net, LT_FN_MIN, other, 0.3), other);
    case 2:
        return lt_concat(&b->graph, (lt_node *[]){x, other}, 2, 1);
    case 3:
        return layer_pool(net, x, LT_POOL_MAX, 2, 1, 1);
    case 4:
        return layer_pad(net, x, (lt_border)random_int(&b->random, LT_BORDER_FILL, LT_BORDER_WRAP), 1, 0);
    case 5:
        return layer_channel_shuffle(net, x, 2);
    case 6:
        return layer_with_scalar(net, random_chance(&b->random, 0.5) ? LT_FN_MIN : LT_FN_MAX, conv(b, x, 4, 1),
                                 (double)random_int(&b->random, -40, 40) / 16);
    case 7:
        return convolved(b, x, coded_weights(b, SHAPE(x->shape.dims[1], 1, 3, 3), 0));
    case 8:
        return layer_resize(net, x, LT_NEAREST_FLOOR, SHAPE(1, x->shape.dims[1], 7, 5));
    case 9:
        return lt_binary(&b->graph, LT_FN_MUL, x, coded(b, lt_unary(&b->graph, LT_FN_NEG, x), usual));
    default:
        return conv(b, x, 6, 3);
    }
}

static void random_networks_keep_their_codes(void **state) {
    bench *b = *state;
    for (int i = 0; i < case_count(150); i++, bench_clear(b)) {
        lt_node *x = coded(b, conv(b, image(b), 4, 1), random_coding(&b->random));
        for (int layer = 0; layer < 6; layer++) {
            x = random_layer(b, x);
            if (random_chance(&b->random, 0.1))
                layer_output(&b->net, x);
            if (random_chance(&b->random, 0.2))
                x = layer_pool(&b->net, x, LT_POOL_MAX, 2, 1, 1);
            x = coded(b, x, random_coding(&b->random));
        }
        optimise_checked(b, x);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pass_test(a_residual_block_becomes_its_products), pass_test(a_tensor_with_two_readers_waits_as_codes),
        pass_test(scales_follow_rearranged_weights),      pass_test(scales_along_the_depth_leave_a_product_of_floats),
        pass_test(a_function_of_codes_becomes_one_table), pass_test(plain_sums_absorb_their_scales_and_biases),
        pass_test(random_networks_keep_their_codes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
