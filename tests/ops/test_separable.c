/* Pooling and resampling. */
#include <math.h>

#include "ops/window/pool.h"
#include "ops/window/resample.h"
#include "support/fixture.h"
#include "support/random_cases.h"
#include "support/region_check.h"

static void check(fixture *f, const lt_node *node, double tolerance) {
    check_regions(&f->graph, node, &f->random, (check_options){tolerance, tolerance, .regions = 2});
    lt_graph_release(&f->graph);
}

static lt_node *floats(fixture *f, const lt_shape *shape) {
    return random_literal(&f->graph, &f->random, LT_F32, shape, -1, 1);
}

static lt_shape small_shape(rng *random) {
    const int64_t longest[] = {0, 300, 40, 14, 7};
    int rank = (int)random_int(random, 1, 4);
    return random_shape(random, rank, 1, longest[rank]);
}

static void assert_reads(const lt_node *node, int64_t lo, int64_t hi, int64_t first, int64_t end) {
    lt_region need;
    node->op->needs(node, &(lt_region){1, {lo}, {hi}}, 0, &need);
    assert_int_equal(need.lo[0], first);
    assert_int_equal(need.hi[0], end);
}

static void pools_along_any_axes(void **state) {
    fixture *f = *state;
    rng *r = &f->random;
    for (int i = 0; i < case_count(240); i++) {
        lt_shape shape = small_shape(r);
        lt_pool_attrs attrs = random_pool(r, &shape, (lt_pooling)(i % 4));
        check(f, lt_pool(&f->graph, floats(f, &shape), &attrs), attrs.pooling == LT_POOL_MAX ? 0 : 2e-6);
    }
}

/* These images are wide enough for several strips, and have enough channels to be taken in groups. */
static void pools_images(void **state) {
    fixture *f = *state;
    const int64_t cases[][4] = {{700, 3, 2, 2}, {300, 16, 2, 2}, {150, 64, 3, 2}, {20, 600, 3, 1}, {400, 40, 330, 9}};
    for (int i = 0; i < 2 * LT_COUNT(cases); i++) {
        const int64_t *c = cases[i / 2];
        lt_pool_attrs attrs = {i % 2 ? LT_POOL_MAX : LT_POOL_MEAN,
                               {window_over(5, 3, 2, 1, 1), window_over(c[0], c[2], c[3], 1, c[2] % 2)}};
        check(f, lt_pool(&f->graph, floats(f, SHAPE(5, c[0], c[1])), &attrs), i % 2 ? 0 : 2e-6);
    }
}

static void pools_as_defined(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *x = literal_of(g, LT_F32, SHAPE(4), VALUES(-4, -8, -6, -2));
    lt_window window = {.taps = 2, .stride = 2, .dilation = 1, .pad_before = 1, .pad_after = 0, .size = 4};
    assert_values(g, lt_pool(g, x, &(lt_pool_attrs){LT_POOL_MAX, {window}}), -4, -6, -2, -INFINITY);
    assert_values(g, lt_pool(g, x, &(lt_pool_attrs){LT_POOL_MEAN, {window}}), -4, -7, -2, 0);
    lt_node *padded = lt_pool(g, x, &(lt_pool_attrs){LT_POOL_MEAN_PADDED, {window}});
    assert_values(g, padded, -2, -7, -2, 0);
    assert_reads(padded, 0, 1, 0, 1);
    assert_reads(padded, 1, 2, 1, 3);
}

static void maximum_keeps_nan(void **state) {
    fixture *f = *state;
    lt_node *x = floats(f, SHAPE(9, 9, 11));
    for (int i = 0; i < 9 * 9 * 11; i += 37)
        ((float *)lt_node_source(x)->storage.memory)[i] = NAN;
    lt_window window = window_over(9, 3, 2, 1, 1);
    check(f, lt_pool(&f->graph, x, &(lt_pool_attrs){LT_POOL_MAX, {window, window}}), 0);
}

static void resamples_along_any_axes(void **state) {
    fixture *f = *state;
    rng *r = &f->random;
    for (int i = 0; i < case_count(300); i++) {
        lt_shape shape = small_shape(r);
        lt_resample_attrs attrs = random_resample(r, &shape);
        bool nearest = attrs.filter < LT_LINEAR;
        lt_node *x = nearest ? random_literal(&f->graph, r, random_dtype(r), &shape, -100, 100) : floats(f, &shape);
        check(f, lt_resample(&f->graph, x, &attrs), nearest ? 0 : 2e-6);
    }
}

static void resamples_images(void **state) {
    fixture *f = *state;
    const int64_t cases[][3] = {{200, 801, 3}, {70, 140, 16}, {20, 40, 72}, {9, 18, 600}, {3000, 7, 5}};
    const lt_filter filters[] = {LT_NEAREST_FLOOR, LT_LINEAR};
    for (int i = 0; i < 2 * LT_COUNT(cases); i++) {
        const int64_t *c = cases[i / 2];
        lt_resample_attrs attrs = {filters[i % 2], .axes = {half_pixel(3, 6), half_pixel(c[0], c[1])}};
        attrs.axes[1].widen = (double)c[0] / (double)c[1];
        check(f, lt_resample(&f->graph, floats(f, SHAPE(3, c[0], c[2])), &attrs), i % 2 ? 2e-6 : 0);
    }
}

static void resamples_as_defined(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *x = literal_of(g, LT_F32, SHAPE(4), VALUES(0, 4, 8, 16));
    lt_node *doubled = lt_resample(g, x, &(lt_resample_attrs){LT_LINEAR, .axes = {half_pixel(4, 8)}});
    assert_values(g, doubled, 0, 1, 3, 5, 7, 10, 14, 16);
    assert_reads(doubled, 0, 1, 0, 1);
    assert_reads(doubled, 3, 5, 1, 3);
    assert_values(g, lt_resample(g, x, &(lt_resample_attrs){LT_NEAREST_HALF_DOWN, .axes = {half_pixel(4, 2)}}), 0, 8);
    assert_values(g, lt_resample(g, x, &(lt_resample_attrs){LT_NEAREST_HALF_UP, .axes = {half_pixel(4, 2)}}), 4, 16);
    lt_resample_attrs smoothed = {LT_LINEAR, .axes = {{2, 2, 0.5, 1, .widen = 2}}};
    assert_values(g, lt_resample(g, x, &smoothed), 2.5, 11.5);

    /* A sample that falls on an element needs no neighbour. */
    assert_reads(lt_resample(g, x, &(lt_resample_attrs){LT_LINEAR, .axes = {{7, 1, 0, 2, 0}}}), 2, 3, 1, 2);
    assert_values(
        g, lt_resample(g, x, &(lt_resample_attrs){LT_CUBIC, .cubic_a = -0.75, .axes = {{2, 2e300, -1e300, 1, 0}}}), 0,
        16);
}

static void builders_refuse_nonsense(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    lt_node *x = floats(f, SHAPE(4)), *bytes = literal_of(g, LT_U8, SHAPE(1), VALUES(1));
    assert_not_built(g, lt_pool(g, bytes, &(lt_pool_attrs){.pooling = LT_POOL_MEAN}), "not uint8");
    assert_not_built(g, lt_pool(g, x, &(lt_pool_attrs){.axes = {{2, 0, 1, 0, 0, 1}}}), "out of range");
    assert_not_built(g, lt_pool(g, x, &(lt_pool_attrs){.axes = {{2, 1, INT64_MAX, 0, 0, 1}}}), "out of range");
    assert_not_built(g, lt_resample(g, bytes, &(lt_resample_attrs){.filter = LT_LINEAR}), "not uint8");
    assert_not_built(g, lt_resample(g, x, &(lt_resample_attrs){.axes = {{2, NAN, 0, 1, 0}}}), "not finite");
    assert_not_built(g, lt_resample(g, x, &(lt_resample_attrs){LT_LINEAR, .axes = {{2, 1, 0, 1, 1e30}}}), "far wider");
    assert_not_built(g, lt_resample(g, floats(f, SHAPE(0)), &(lt_resample_attrs){.axes = {{2, 1, 0, 1, 0}}}), "empty");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(pools_along_any_axes),     graph_test(pools_images),
        graph_test(pools_as_defined),         graph_test(maximum_keeps_nan),
        graph_test(resamples_along_any_axes), graph_test(resamples_images),
        graph_test(resamples_as_defined),     graph_test(builders_refuse_nonsense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
