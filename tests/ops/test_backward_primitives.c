/* The primitives that only training uses, region by region. */
#include <math.h>

#include "ops/elementwise/random.h"
#include "support/fixture.h"
#include "support/gradient_check.h"
#include "support/layers.h"
#include "support/random_cases.h"
#include "support/region_check.h"

static lt_node *floats(fixture *f, const lt_shape *shape) {
    return random_literal(&f->graph, &f->random, LT_F32, shape, -1, 1);
}

/* Returns floats with so few distinct values that most windows have ties. */
static lt_node *coarse_floats(fixture *f, const lt_shape *shape) {
    lt_node *x = floats(f, shape);
    float *values = lt_node_source(x)->storage.memory;
    for (int64_t i = 0; i < lt_shape_elements(shape); i++)
        values[i] = values[i] > 0.98F ? NAN : values[i] < -0.8F ? -INFINITY : roundf(3 * values[i]);
    return x;
}

static lt_node *backward(fixture *f, lt_node *y, lt_node *x) {
    return gradient_of(&f->graph, y, floats(f, &y->shape), x);
}

static void check(fixture *f, const lt_node *node) {
    check_regions(&f->graph, node, &f->random, (check_options){2e-5, 2e-6, .regions = 2});
    lt_graph_release(&f->graph);
}

static lt_shape small_shape(rng *random) {
    const int64_t longest[] = {0, 150, 30, 11, 6};
    int rank = (int)random_int(random, 1, 4);
    return random_shape(random, rank, 1, longest[rank]);
}

static void check_pool(fixture *f, const lt_shape *shape, const lt_pool_attrs *attrs) {
    lt_node *x = coarse_floats(f, shape);
    check(f, backward(f, lt_pool(&f->graph, x, attrs), x));
}

static void unpools_along_any_axes(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(300); i++) {
        lt_shape shape = small_shape(&f->random);
        lt_pool_attrs attrs = random_pool(&f->random, &shape, i % 2 ? LT_POOL_MAX : (lt_pooling)(i / 2 % 4));
        check_pool(f, &shape, &attrs);
    }
}

/* Each case gives rows, columns, channels, taps and stride. The last case is large enough to be zeroed in parts. */
static void unpools_images(void **state) {
    fixture *f = *state;
    const int64_t cases[][5] = {{6, 300, 16, 2, 2}, {7, 41, 3, 2, 2}, {9, 12, 77, 3, 3}, {64, 66, 64, 3, 2}};
    for (int i = 0; i < 2 * LT_COUNT(cases); i++) {
        const int64_t *c = cases[i / 2];
        lt_pool_attrs attrs = {.pooling = i % 2 ? LT_POOL_MAX : LT_POOL_MEAN};
        for (int axis = 0; axis < 2; axis++)
            attrs.axes[axis] = window_over(c[axis], c[3], c[4], 1, c[3] - c[4]);
        check_pool(f, SHAPE(c[0], c[1], c[2]), &attrs);
    }
}

static void check_resample(fixture *f, const lt_shape *shape, const lt_resample_attrs *attrs) {
    lt_node *x = floats(f, shape);
    check(f, backward(f, lt_resample(&f->graph, x, attrs), x));
}

static void spreads_samples(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(300); i++) {
        lt_shape shape = small_shape(&f->random);
        lt_resample_attrs attrs = random_resample(&f->random, &shape);
        check_resample(f, &shape, &attrs);
    }
    const int64_t cases[][3] = {{200, 801, 3}, {150, 300, 16}, {9, 18, 600}, {600, 7, 5}, {2, 900, 20}};
    for (int i = 0; i < 2 * LT_COUNT(cases); i++) {
        const int64_t *c = cases[i / 2];
        lt_resample_attrs attrs = {i % 2 ? LT_LINEAR : LT_NEAREST_FLOOR,
                                   .axes = {half_pixel(2, 4), half_pixel(c[0], c[1])}};
        attrs.axes[1].widen = (double)c[0] / (double)c[1];
        check_resample(f, SHAPE(2, c[0], c[2]), &attrs);
    }
}

static void unslices(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(400); i++) {
        lt_shape shape = small_shape(&f->random);
        lt_slice_attrs attrs = random_slice(&f->random, &shape, shape.rank < 3 ? 60 : 8);
        lt_node *x = floats(f, &shape);
        check(f, backward(f, lt_slice(&f->graph, x, &attrs), x));
    }
    for (lt_border border = LT_BORDER_EDGE; border <= LT_BORDER_WRAP; border++) {
        lt_node *x = floats(f, SHAPE(30, 40, 35));
        lt_slice_attrs attrs = {{{36, -3, 1}, {46, -3, 1}, {35, 0, 1}}, .border = border};
        check(f, backward(f, lt_slice(&f->graph, x, &attrs), x));
    }
}

static void spreads_boxes(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(60); i++) {
        lt_shape shape = random_shape(&f->random, 4, 1, 8);
        shape.dims[0] = random_int(&f->random, 1, 2);
        shape.dims[3] = random_int(&f->random, 1, i % 8 ? 20 : 170);
        lt_node *x = floats(f, &shape);
        check(f, backward(f, random_roi_align(&f->graph, &f->random, x, false), x));
    }
}

static void assert_reads(const lt_node *node, int input, lt_taps region, lt_taps expected) {
    lt_region need;
    node->op->needs(node, &(lt_region){1, {region.first}, {region.first + region.count}}, input, &need);
    assert_int_equal(need.lo[0], expected.first);
    assert_int_equal(need.hi[0] - need.lo[0], expected.count);
}

static void filters_and_their_gradients_keep_float64(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    const check_options exact = {1e-13, 1e-13, .regions = 2};
    for (int i = 0; i < case_count(80); i++) {
        lt_shape shape = small_shape(&f->random);
        lt_pool_attrs pool = random_pool(&f->random, &shape, (lt_pooling)(i / 2 % 4));
        lt_resample_attrs resample = random_resample(&f->random, &shape);
        lt_node *x = random_literal(g, &f->random, LT_F64, &shape, -1, 1);
        lt_node *y = i % 2 ? lt_pool(g, x, &pool) : lt_resample(g, x, &resample);
        lt_node *gradient = gradient_of(g, y, random_literal(g, &f->random, LT_F64, &y->shape, -1, 1), x);
        assert_true(y->dtype == LT_F64 && gradient->dtype == LT_F64);
        check_regions(g, y, &f->random, exact);
        check_regions(g, gradient, &f->random, exact);
        lt_graph_release(g);
    }
}

/* The second window skips the third input, whose readers are the first and the third. */
static void a_dilated_window_keeps_infinity_from_the_inputs_that_it_skips(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *x = literal_of(g, LT_F32, SHAPE(5), VALUES(0, 0, 0, 0, 0));
    lt_node *y = lt_pool(g, x, &(lt_pool_attrs){LT_POOL_SUM, {{.taps = 2, .stride = 1, .dilation = 2, .size = 3}}});
    assert_values(g, gradient_of(g, y, literal_of(g, LT_F32, SHAPE(3), VALUES(1, INFINITY, 2)), x), 1, INFINITY, 3,
                  INFINITY, 2);
}

static void gradients_need_no_more_than_they_read(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    lt_node *x = floats(f, SHAPE(100));
    lt_node *maxima = backward(f, lt_pool(g, x, &(lt_pool_attrs){LT_POOL_MAX, {window_over(100, 3, 2, 1, 1)}}), x);
    assert_reads(maxima, 1, (lt_taps){10, 1}, (lt_taps){5, 1});
    assert_reads(maxima, 0, (lt_taps){10, 1}, (lt_taps){9, 3});
    assert_reads(maxima, 1, (lt_taps){11, 1}, (lt_taps){5, 2});
    lt_node *means = backward(f, lt_pool(g, x, &(lt_pool_attrs){LT_POOL_MEAN, {window_over(100, 2, 2, 1, 0)}}), x);
    assert_reads(means, 0, (lt_taps){10, 2}, (lt_taps){5, 1});
    lt_resample_attrs doubling = {LT_LINEAR, .axes = {half_pixel(100, 200)}};
    assert_reads(backward(f, lt_resample(g, x, &doubling), x), 0, (lt_taps){10, 1}, (lt_taps){19, 4});
    lt_node *mirrored = backward(f, lt_slice(g, x, &(lt_slice_attrs){{{104, -2, 1}}, .border = LT_BORDER_REFLECT}), x);
    assert_reads(mirrored, 0, (lt_taps){1, 1}, (lt_taps){1, 3});
    assert_reads(mirrored, 0, (lt_taps){50, 2}, (lt_taps){52, 2});
}

static lt_node *uniform(fixture *f, int64_t seed, uint64_t stream, const lt_shape *shape) {
    return lt_random(&f->graph, lt_scalar(&f->graph, LT_I64, (double)seed), stream, shape);
}

static void draws_alike_in_any_region_and_layout(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(60); i++) {
        lt_shape shape = i == 0 ? (lt_shape){0} : i == 1 ? *SHAPE(70, 900) : small_shape(&f->random);
        lt_node *node = uniform(f, i - 5, (uint64_t)i, &shape);
        lt_random_attrs far = *(const lt_random_attrs *)node->attrs;
        for (int axis = 0; axis < shape.rank && i % 2; axis++)
            far.axes[axis].stride *= 100000007; /* This takes the positions beyond 32 bits. */
        node = lt_graph_add(&f->graph, &lt_op_random, &far, node->inputs, 1);
        check_regions(&f->graph, node, &f->random, (check_options){0});
    }
    assert_not_built(&f->graph, lt_random(&f->graph, floats(f, SHAPE(1)), 0, SHAPE(2)), "one int64");
}

enum { DRAWS = 1 << 16, SIDE = 16 };

/* Asserts that the pairs (a, b) fall evenly on a grid: chi-squared must be within five standard deviations of its
 * mean. */
static void assert_independent(const double *a, const double *b) {
    int counts[SIDE * SIDE] = {0};
    for (int i = 0; i < DRAWS; i++) {
        assert_true(a[i] >= 0 && a[i] < 1 && b[i] >= 0 && b[i] < 1);
        counts[(int)(a[i] * SIDE) * SIDE + (int)(b[i] * SIDE)]++;
    }
    double expected = (double)DRAWS / LT_COUNT(counts), statistic = 0, freedom = LT_COUNT(counts) - 1;
    for (int i = 0; i < LT_COUNT(counts); i++)
        statistic += (counts[i] - expected) * (counts[i] - expected) / expected;
    assert_true(fabs(statistic - freedom) < 5 * sqrt(2 * freedom));
}

static const double *draws(fixture *f, int64_t seed, uint64_t stream) {
    return naive_evaluate(&f->graph, uniform(f, seed, stream, SHAPE(2, DRAWS)), NULL, &f->graph.zone);
}

static void draws_are_uniform_and_independent(void **state) {
    fixture *f = *state;
    const double *first = draws(f, 0, 0), *next_step = draws(f, 1, 0), *next_layer = draws(f, 0, 1);
    assert_independent(first, next_step);
    assert_independent(first, next_layer);
    assert_independent(next_step, next_layer);
    for (int distance = 1; distance <= DRAWS; distance *= 4)
        assert_independent(first, first + distance);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(unpools_along_any_axes),
        graph_test(unpools_images),
        graph_test(filters_and_their_gradients_keep_float64),
        graph_test(a_dilated_window_keeps_infinity_from_the_inputs_that_it_skips),
        graph_test(spreads_samples),
        graph_test(unslices),
        graph_test(spreads_boxes),
        graph_test(gradients_need_no_more_than_they_read),
        graph_test(draws_alike_in_any_region_and_layout),
        graph_test(draws_are_uniform_and_independent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
