/* Integer products and pools are exact. Scales are short binary fractions here, so that requantising is exact too. */
#include <math.h>

#include "backends/cpu/kernels/integer.h"
#include "ops/conv/integer_product.h"
#include "ops/elementwise/expression.h"
#include "ops/elementwise/quantise.h"
#include "support/fixture.h"
#include "support/random_cases.h"
#include "support/region_check.h"

static lt_dtype random_byte_type(rng *random) {
    return random_chance(random, 0.5) ? LT_I8 : LT_U8;
}

static int64_t lowest_of(lt_dtype dtype) {
    return dtype == LT_I8 ? INT8_MIN : 0;
}

static int64_t random_code(rng *random, lt_dtype dtype) {
    return lowest_of(dtype) +
           (random_chance(random, 0.3) ? 255 * random_int(random, 0, 1) : random_int(random, 0, 255));
}

/* Random values in the range of the type `codes`, stored as the type `kept`. */
static lt_node *random_codes(fixture *f, lt_dtype codes, lt_dtype kept, const lt_shape *shape) {
    double *values = LT_NEW(&f->graph.zone, double, lt_shape_elements(shape));
    for (int64_t i = 0; i < lt_shape_elements(shape); i++)
        values[i] = (double)random_code(&f->random, codes);
    return literal_of(&f->graph, kept, shape, values);
}

static lt_node *random_bytes(fixture *f, const lt_shape *shape) {
    lt_dtype dtype = random_byte_type(&f->random);
    return random_codes(f, dtype, dtype, shape);
}

static lt_node *random_multiples(fixture *f, const lt_shape *shape, int64_t least, int64_t most, double unit) {
    double *values = LT_NEW(&f->graph.zone, double, lt_shape_elements(shape));
    for (int64_t i = 0; i < lt_shape_elements(shape); i++)
        values[i] = (double)random_int(&f->random, least, most) * unit;
    return literal_of(&f->graph, LT_F32, shape, values);
}

static lt_bounds bounds_around(lt_dtype dtype, int64_t zero) {
    return (lt_bounds){(float)(lowest_of(dtype) - zero), (float)(lowest_of(dtype) + 255 - zero)};
}

static void add_requantising(fixture *f, lt_integer_spec *spec, const lt_shape *output) {
    lt_requantising *q = &spec->requantising;
    spec->dtype = random_byte_type(&f->random);
    q->zero = (int32_t)random_code(&f->random, spec->dtype);
    q->bounds = bounds_around(spec->dtype, q->zero);
    if (random_chance(&f->random, 0.5))
        return;
    spec->residual = random_bytes(f, output);
    q->sum_bounds = q->bounds;
    q->bounds = (lt_bounds){-100, 155};
    q->own_scale = (float)random_int(&f->random, 1, 5) / 4;
    q->residual_scale = (float)random_int(&f->random, 1, 5) / 8;
    q->residual_zero = (float)random_code(&f->random, spec->residual->dtype);
}

/* Gives the product random zero points and any kind of result. Returns the algorithms that applied. */
static unsigned check_product(fixture *f, lt_integer_spec spec) {
    spec.dtype = LT_I32;
    const lt_node *plain = lt_integer_product(&f->graph, &spec);
    assert_non_null(plain);
    lt_shape columns = {1, {plain->shape.dims[plain->shape.rank - 1]}};
    if (random_chance(&f->random, 0.8))
        spec.input_zero = random_codes(f, spec.input->dtype, LT_F32, &(lt_shape){0});
    if (random_chance(&f->random, 0.4))
        spec.weight_zeros = random_codes(f, spec.weights->dtype, LT_F32, &columns);
    int64_t terms = lt_shape_elements(&spec.weights->shape) / columns.dims[0];
    /* Float32 holds these sums exactly. */
    if (terms < 200 && random_chance(&f->random, 0.7)) {
        double unit = terms < 10 ? 0x1p-8 : 0x1p-12;
        spec.scales = random_multiples(f, &columns, 1, 1, unit);
        if (terms < 80)
            spec.scales = random_multiples(f, &columns, 1, 3, unit);
        spec.biases = random_chance(&f->random, 0.7) ? random_multiples(f, &columns, -40, 40, 0.5) : NULL;
        spec.dtype = LT_F32;
        if (random_chance(&f->random, 0.8))
            add_requantising(f, &spec, &plain->shape);
    }
    return check_regions(&f->graph, lt_integer_product(&f->graph, &spec), &f->random, (check_options){.regions = 2});
}

static lt_integer_spec random_conv(fixture *f, int64_t groups, int64_t inputs, int64_t outputs) {
    rng *random = &f->random;
    int axes = (int)random_int(random, 1, 3);
    lt_shape input = {axes + 2, {random_int(random, 1, 2)}}, weights = {axes + 2, {groups * outputs, inputs}};
    lt_integer_spec spec = {.form = LT_FILTERS, .conv.groups = groups};
    for (int i = 0; i < axes; i++) {
        int64_t taps = weights.dims[2 + i] = random_int(random, 1, axes == 3 ? 3 : 5);
        spec.conv.stride[i] = random_chance(random, 0.6) ? 1 : random_int(random, 2, 3);
        spec.conv.dilation[i] = random_chance(random, 0.7) ? 1 : random_int(random, 2, 3);
        spec.conv.pad_before[i] = random_int(random, 0, 2);
        spec.conv.pad_after[i] = random_int(random, 0, 2);
        input.dims[1 + i] = (taps - 1) * spec.conv.dilation[i] + random_int(random, 1, axes == 1 ? 40 : 10 - 2 * axes);
    }
    input.dims[axes + 1] = groups * inputs;
    spec.input = random_bytes(f, &input);
    spec.weights = random_bytes(f, &weights);
    return spec;
}

static void convolutions(void **state) {
    fixture *f = *state;
    unsigned applied = 0;
    for (int i = 0; i < case_count(50); i++) {
        int64_t groups = random_chance(&f->random, 0.7) ? 1 : random_int(&f->random, 2, 3);
        int64_t inputs = random_int(&f->random, 1, i % 5 ? 9 : 40), outputs = random_int(&f->random, 1, 80 / groups);
        applied |= check_product(f, random_conv(f, groups, inputs, outputs));
    }
    assert_int_equal(applied & 3, lt_isa_multiplies_bytes(lt_isa_best()) ? 3 : 1);
}

static void depthwise_convolutions(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(20); i++)
        check_product(f, random_conv(f, i == 0 ? 300 : random_int(&f->random, 2, 70), 1, 1));
}

/* Lines are wider than a window, rows of the window take turns, and whole tiles of columns get each kind of result. */
static void depthwise_filters_slide(void **state) {
    fixture *f = *state;
    /* Each case gives the height, width, channels, taps and stride. */
    static const int64_t cases[][5] = {{5, 130, 9, 3, 1}, {9, 37, 64, 3, 2}, {8, 15, 72, 5, 1}, {9, 16, 17, 5, 2},
                                       {7, 20, 64, 6, 1}, {12, 20, 5, 3, 3}, {4, 7, 130, 3, 1}, {11, 12, 8, 11, 1}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        const int64_t *c = cases[i];
        int64_t pad = c[3] / 2;
        check_product(f, (lt_integer_spec){random_bytes(f, SHAPE(1, c[0], c[1], c[2])),
                                           random_bytes(f, SHAPE(c[2], 1, c[3], c[3])), LT_FILTERS,
                                           .conv = {c[2], {c[4], c[4]}, {1, 1}, {pad, pad}, {pad, pad}, false}});
    }
}

/* Scaled sums far outside the range of int32 must still end at the bounds. */
static void requantising_saturates(void **state) {
    fixture *f = *state;
    for (int i = 0; i < 6; i++) {
        lt_integer_spec spec = {random_bytes(f, SHAPE(3, 2)), random_bytes(f, SHAPE(2, 70)), .form = LT_MATRICES};
        spec.scales = random_multiples(f, SHAPE(70), -1, 1, i % 2 ? 0x1p30 : 4);
        add_requantising(f, &spec, SHAPE(3, 70));
        check_regions(&f->graph, lt_integer_product(&f->graph, &spec), &f->random, (check_options){.regions = 1});
    }
}

static void pointwise_convolutions(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(24); i++) {
        int64_t inputs = 4 * random_int(&f->random, 1, 9), stride = 1 + i % 2;
        check_product(f, (lt_integer_spec){
                             random_bytes(f, SHAPE(2, 5, 6, inputs)), random_bytes(f, SHAPE(60 + 4 * i, inputs, 1, 1)),
                             LT_FILTERS, .conv = {1, {stride, stride}, {1, 1}, {i % 7 == 0}, {0, i % 5 == 0}, false}});
    }
}

/* Blocks of rows start in the middle of lines, and are as long as their windows allow. */
static void many_rows_and_deep_windows(void **state) {
    fixture *f = *state;
    /* Each case gives the height, width, inputs, outputs and taps. */
    static const int64_t cases[][5] = {{23, 31, 3, 16, 5}, {200, 1, 8, 20, 3}, {9, 7, 700, 5, 3}, {20, 20, 16, 130, 1}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        const int64_t *c = cases[i];
        int64_t pad = c[4] / 2;
        check_product(f, (lt_integer_spec){random_bytes(f, SHAPE(1, c[0], c[1], c[2])),
                                           random_bytes(f, SHAPE(c[3], c[2], c[4], c[4])), LT_FILTERS,
                                           .conv = {1, {1, 1}, {1, 1}, {pad, pad}, {pad, pad}, false}});
    }
}

static unsigned winograd_where_there_is_one(void) {
    return lt_isa_available(LT_ISA_AVX2) ? 12 : 0;
}

static void three_taps_along_a_line(void **state) {
    fixture *f = *state;
    unsigned applied = 0;
    for (int i = 0; i < 24; i++) {
        int64_t groups = i % 4 ? 1 : 2, inputs = random_int(&f->random, 16, 50), rows = i % 6 ? 3 : 2;
        lt_shape input = {
            4, {1, random_int(&f->random, 3, 8), random_int(&f->random, 3, i % 3 ? 14 : 60), groups * inputs}};
        lt_node *weights = random_bytes(f, SHAPE(groups * (1 + i * 3), inputs, rows, 3));
        applied |= check_product(
            f, (lt_integer_spec){random_bytes(f, &input), weights, LT_FILTERS,
                                 .conv = {groups, {i % 5 ? 1 : 2, 1}, {1, 1}, {1, i % 3}, {0, i % 2}, false}});
    }
    assert_int_equal(applied & 12, winograd_where_there_is_one());
}

/* Tries the deepest sums that Winograd's algorithm accepts, with every pattern of extreme inputs. It must refuse one
 * more channel. */
static void winograd_is_exact_to_its_limit(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    double pattern[4 * 24];
    for (int i = 0; i < LT_COUNT(pattern); i++)
        pattern[i] = (0xd293f1 >> i % 24 & 1) ^ (i / 24 == 3 && i % 24 > 11) ? 255 : 0;
    for (int i = 0; i < 6; i++) {
        int64_t height = i < 3 ? 1 : 3, inputs = LT_MOST_WINOGRAD_TERMS / (i < 3 ? 3 : 18) + (i % 3 == 2);
        lt_node *x =
            lt_broadcast(graph, literal_of(graph, LT_U8, SHAPE(1, 4, 24, 1), pattern), SHAPE(1, 4, 24, inputs));
        lt_integer_spec spec = {x, lt_filled(graph, LT_I8, SHAPE(2, inputs, height, 3), i % 3 ? -128 : 127), LT_FILTERS,
                                .conv = {1, {1, 1}, {1, 1}, {0}, {0}, false}, .dtype = LT_I32};
        unsigned applied =
            check_regions(graph, lt_integer_product(graph, &spec), &f->random, (check_options){.regions = 1});
        unsigned wanted = (i < 3 ? 4 : 8) & winograd_where_there_is_one();
        assert_int_equal(applied & wanted, i % 3 < 2 ? wanted : 0);
    }
}

/* Several blocks of rows, and a third axis of taps. */
static void winograd_in_three_dimensions(void **state) {
    fixture *f = *state;
    lt_integer_spec spec = {random_bytes(f, SHAPE(1, 3, 13, 27, 17)),
                            random_codes(f, LT_U8, LT_U8, SHAPE(20, 17, 2, 3, 3)), LT_FILTERS,
                            .conv = {1, {1, 1, 1}, {2, 1, 1}, {1, 1, 1}, {1, 1, 1}, false}};
    spec.input_zero = lt_scalar(&f->graph, LT_F32, 77);
    spec.dtype = LT_I32;
    unsigned applied = check_regions(&f->graph, lt_integer_product(&f->graph, &spec), &f->random, (check_options){0});
    assert_int_equal(applied & 12, winograd_where_there_is_one());
}

static void matrix_products(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(40); i++) {
        int rank = (int)random_int(&f->random, 2, 4);
        bool transposed = random_chance(&f->random, 0.5);
        lt_shape batch = random_shape(&f->random, rank, 1, 3);
        lt_shape left = partly_broadcast(&f->random, batch, -1, 0.3);
        lt_shape right = partly_broadcast(&f->random, batch, -1, 0.5);
        left.dims[rank - 2] = random_int(&f->random, 1, 20);
        left.dims[rank - 1] = right.dims[rank - 2 + transposed] = random_int(&f->random, 1, i % 8 ? 40 : 300);
        right.dims[rank - 1 - transposed] = random_int(&f->random, 1, 90);
        check_product(f, (lt_integer_spec){random_bytes(f, &left), random_bytes(f, &right),
                                           .form = transposed ? LT_TRANSPOSED_MATRICES : LT_MATRICES});
    }
}

/* The sum of two of these products overflows 16 bits, and their whole sum overflows the 24 bits of a float's
 * mantissa. */
static void extreme_values_do_not_saturate(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    for (int i = 0; i < 16; i++) {
        lt_dtype left = i & 1 ? LT_I8 : LT_U8, right = i & 2 ? LT_I8 : LT_U8;
        int64_t x = lowest_of(left) + (i & 4 ? 255 : 0), w = lowest_of(right) + (i & 8 ? 255 : 0), depth = 2001;
        lt_integer_spec spec = {lt_filled(graph, left, SHAPE(2, depth), (double)x),
                                lt_filled(graph, right, SHAPE(depth, 3), (double)w), LT_MATRICES, .dtype = LT_I32};
        check_regions(graph, lt_integer_product(graph, &spec), &f->random, (check_options){.regions = 1});
        spec.input_zero = lt_scalar(graph, LT_F32, (double)(2 * lowest_of(left) + 255 - x));
        spec.weight_zeros = lt_filled(graph, LT_F32, SHAPE(3), (double)(2 * lowest_of(right) + 255 - w));
        const lt_node *product = lt_integer_product(graph, &spec);
        check_regions(graph, product, &f->random, (check_options){.regions = 1});
        assert_true(fabs(*naive_evaluate(graph, product, NULL, &graph->zone)) == 255.0 * 255 * (double)depth);
    }
}

static void operands_must_fit(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    lt_integer_spec spec = {random_bytes(f, SHAPE(2, 5)), random_bytes(f, SHAPE(4, 3)), LT_MATRICES, .dtype = LT_I32};
    assert_not_built(graph, lt_integer_product(graph, &spec), "do not fit an input");
    spec.weights = lt_filled(graph, LT_F32, SHAPE(5, 3), 1);
    assert_not_built(graph, lt_integer_product(graph, &spec), "cannot take weights of float32");
    spec.weights = random_bytes(f, SHAPE(5, 3));
    spec.scales = lt_filled(graph, LT_F32, SHAPE(2), 1);
    assert_not_built(graph, lt_integer_product(graph, &spec), "scales");
}

static void max_pools(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(80); i++) {
        lt_shape shape = random_shape(&f->random, (int)random_int(&f->random, 1, 4), 1, 9);
        shape.dims[shape.rank - 1] = random_int(&f->random, 1, 40);
        lt_pool_attrs attrs = random_pool(&f->random, &shape, LT_POOL_MAX);
        check_regions(&f->graph, lt_pool(&f->graph, random_bytes(f, &shape), &attrs), &f->random, (check_options){0});
    }
}

static void casts_saturate(void **state) {
    fixture *f = *state;
    static const double edges[] = {NAN, INFINITY, -INFINITY, 127.9, 128, -128.9, -129, -0.9, 1e10, -1e10, -127.5, 5.5};
    double values[70];
    for (int i = 0; i < LT_COUNT(values); i++)
        values[i] = edges[i % LT_COUNT(edges)];
    lt_node *x = literal_of(&f->graph, LT_F32, SHAPE(LT_COUNT(values)), values);
    check_regions(&f->graph, lt_cast(&f->graph, x, LT_I8), &f->random, (check_options){0});
}

/* Quantising and dequantising are one kernel each, unless something else reads a value from their middle. */
static void merged_maps_keep_every_rounding(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    static const double edges[] = {NAN, INFINITY, -INFINITY, 1e10, -1e10, 0, 0.5, -1.5, 0.25, 1};
    for (int i = 0; i < 24; i++) {
        lt_shape shape = {2, {3, random_int(&f->random, 1, 300)}};
        double factors[300];
        for (int k = 0; k < LT_COUNT(factors); k++)
            factors[k] = edges[random_int(&f->random, k % 4 ? 5 : 0, LT_COUNT(edges) - 1)];
        lt_node *scale = random_multiples(f, SHAPE(3, 1), 1, 2, 0.5),
                *zero = i % 2 ? random_multiples(f, &shape, -9, 9, 0.5) : NULL;
        lt_node *x = lt_dequantise(graph, (lt_quantised){random_bytes(f, &shape), scale, zero});
        lt_node *factor = i % 3 ? literal_of(graph, LT_F32, SHAPE(shape.dims[1]), factors) : x->inputs[0];
        lt_node *y =
            lt_quantise(graph, lt_binary(graph, LT_FN_MUL, x, factor), scale, zero, random_byte_type(&f->random));
        for (int id = y->id - 1; id >= 0; id--)
            for (int k = 0; k < y->input_count; k++)
                if (y->inputs[k]->id == id && y->inputs[k]->op == &lt_op_map)
                    y = lt_map_merge(graph, y, y->inputs[k]);
        assert_true(((const lt_expression *)y->attrs)->term_count >= 6);
        check_regions(graph, y, &f->random, (check_options){.regions = 2});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(convolutions),
        graph_test(depthwise_convolutions),
        graph_test(depthwise_filters_slide),
        graph_test(requantising_saturates),
        graph_test(pointwise_convolutions),
        graph_test(many_rows_and_deep_windows),
        graph_test(three_taps_along_a_line),
        graph_test(winograd_is_exact_to_its_limit),
        graph_test(winograd_in_three_dimensions),
        graph_test(matrix_products),
        graph_test(extreme_values_do_not_saturate),
        graph_test(operands_must_fit),
        graph_test(max_pools),
        graph_test(casts_saturate),
        graph_test(merged_maps_keep_every_rounding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
