/* Reductions, region by region. */
#include <math.h>

#include "ops/reduce/reduce.h"
#include "support/fixture.h"
#include "support/region_check.h"

static void check(fixture *f, lt_reduction reduction, lt_node *x, unsigned axes) {
    bool rounds = reduction <= LT_REDUCE_PRODUCT && lt_dtype_is_float(x->dtype);
    double relative = x->dtype == LT_F32 ? 2e-7 : x->dtype == LT_F64 ? 1e-12 : 1e-2;
    check_options options = {.absolute = rounds ? 1e-12 : 0, .relative = rounds ? relative : 0, .regions = 2};
    check_regions(&f->graph, lt_reduce(&f->graph, reduction, x, axes), &f->random, options);
    lt_graph_release(&f->graph);
}

static unsigned random_axes(rng *random, lt_reduction reduction, int rank) {
    if (lt_reduction_finds_index(reduction))
        return 1U << random_int(random, 0, rank - 1);
    return (unsigned)random_int(random, 0, (1 << rank) - 1);
}

/* Returns a tensor with few distinct values, so that extremes tie. */
static lt_node *with_ties(fixture *f, const lt_shape *shape, double special_chance) {
    int64_t count = lt_shape_elements(shape);
    double *values = LT_NEW(&f->graph.zone, double, count);
    for (int64_t i = 0; i < count; i++) {
        values[i] = (double)random_int(&f->random, -40, 20) / 8;
        if (random_chance(&f->random, special_chance))
            values[i] = VALUES(NAN, INFINITY, -INFINITY)[random_int(&f->random, 0, 2)];
    }
    return literal_of(&f->graph, LT_F32, shape, values);
}

static void floats_over_any_axes(void **state) {
    fixture *f = *state;
    const int64_t longest[] = {0, 600, 70, 22, 11, 6};
    for (int i = 0; i < case_count(300); i++) {
        int rank = (int)random_int(&f->random, 1, 5);
        lt_reduction reduction = (lt_reduction)(i % (LT_REDUCE_ARGMAX_LAST + 1));
        lt_shape shape = random_shape(&f->random, rank, 1, longest[rank]);
        lt_node *x = reduction == LT_REDUCE_PRODUCT ? random_literal(&f->graph, &f->random, LT_F32, &shape, 0.9, 1.1)
                                                    : with_ties(f, &shape, i % 3 ? 0 : 0.03);
        check(f, reduction, x, random_axes(&f->random, reduction, rank));
    }
}

static void every_reduction_of_every_type(void **state) {
    fixture *f = *state;
    for (lt_dtype dtype = LT_F64; dtype <= LT_BOOL; dtype++) {
        for (lt_reduction reduction = LT_REDUCE_SUM; reduction <= LT_REDUCE_ARGMAX_LAST; reduction++) {
            if (reduction == LT_REDUCE_VARIANCE && !lt_dtype_is_float(dtype))
                continue;
            lt_shape shape = {3, {2, random_int(&f->random, 1, 4), random_int(&f->random, 1, 90)}};
            double range = lt_dtype_is_float(dtype) ? 2 : 100;
            lt_node *x = random_literal(&f->graph, &f->random, dtype, &shape, -range, range);
            check(f, reduction, x, random_axes(&f->random, reduction, shape.rank));
        }
    }
}

/* These tensors are large enough for the kernel to cut them into slabs and tiles. */
static void statistics_of_images(void **state) {
    fixture *f = *state;
    const lt_reduction reductions[] = {LT_REDUCE_VARIANCE, LT_REDUCE_MAX, LT_REDUCE_MEAN};
    const int64_t sizes[][2] = {{1, 1}, {3, 1}, {24, 1}, {300, 1}, {8, 2}, {7, 3}, {32, 16}};
    for (int i = 0; i < LT_COUNT(sizes); i++) {
        const lt_shape *shape = SHAPE(2, 5, 10000 / (sizes[i][0] * sizes[i][1]), sizes[i][0], sizes[i][1]);
        check(f, reductions[i % LT_COUNT(reductions)], with_ties(f, shape, 0), 1 << 1 | 1 << 2 | 1 << 4);
    }
}

static void indices_among_many(void **state) {
    fixture *f = *state;
    check(f, LT_REDUCE_ARGMAX, with_ties(f, SHAPE(700, 150), 0), 1 << 1);
    check(f, LT_REDUCE_ARGMIN_LAST, with_ties(f, SHAPE(9000, 3), 0), 1 << 1);
    check(f, LT_REDUCE_ARGMAX_LAST, with_ties(f, SHAPE(20000, 5), 0), 1 << 0);
    check(f, LT_REDUCE_ARGMIN, with_ties(f, SHAPE(100000), 1e-4), 1 << 0);
}

static void variance_survives_a_large_mean(void **state) {
    fixture *f = *state;
    for (int64_t channels = 1; channels <= 3; channels += 2) {
        lt_node *x = random_literal(&f->graph, &f->random, LT_F32, SHAPE(300000 / channels, channels), 2000, 2000.01);
        check(f, LT_REDUCE_VARIANCE, x, 1 << 0);
    }
    /* The kernel sums deviations from the first term, which here lies far from the rest. */
    lt_node *x = random_literal(&f->graph, &f->random, LT_F32, SHAPE(100000), 2000, 2001);
    *(float *)lt_node_source(x)->storage.memory = 0;
    check(f, LT_REDUCE_VARIANCE, x, 1 << 0);
}

static void no_terms_give_the_identity(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    lt_node *reals = literal_of(g, LT_F32, SHAPE(2, 0), NULL), *bytes = literal_of(g, LT_I8, SHAPE(0), NULL);
    assert_values(g, lt_reduce(g, LT_REDUCE_SUM, reals, 2), 0, 0);
    assert_values(g, lt_reduce(g, LT_REDUCE_PRODUCT, reals, 3), 1);
    assert_values(g, lt_reduce(g, LT_REDUCE_MAX, reals, 3), -INFINITY);
    assert_values(g, lt_reduce(g, LT_REDUCE_MIN, bytes, 1), 127);
    assert_values(g, lt_reduce(g, LT_REDUCE_MAX, bytes, 1), -128);
    for (lt_dtype dtype = LT_F32; dtype <= LT_BOOL; dtype++)
        for (lt_reduction reduction = LT_REDUCE_SUM; reduction <= LT_REDUCE_MAX; reduction++)
            check(f, reduction, literal_of(g, dtype, SHAPE(0, 300), NULL), 1 << 0);
}

static void builder_refuses_nonsense(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *x = literal_of(g, LT_F32, SHAPE(2, 0), NULL);
    assert_not_built(g, lt_reduce(g, LT_REDUCE_SUM, x, 4), "an axis that 2x0 lacks");
    assert_not_built(g, lt_reduce(g, LT_REDUCE_ARGMAX, x, 3), "exactly one axis");
    assert_not_built(g, lt_reduce(g, LT_REDUCE_ARGMAX, x, 2), "no extreme");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(floats_over_any_axes),           graph_test(every_reduction_of_every_type),
        graph_test(statistics_of_images),           graph_test(indices_among_many),
        graph_test(variance_survives_a_large_mean), graph_test(no_terms_give_the_identity),
        graph_test(builder_refuses_nonsense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
