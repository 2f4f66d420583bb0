/* The indexing primitives, region by region. */
#include <math.h>

#include "ops/elementwise/check.h"
#include "ops/elementwise/iota.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"
#include "support/fixture.h"
#include "support/random_cases.h"
#include "support/region_check.h"

static void check(fixture *f, const lt_node *node, double tolerance) {
    check_regions(&f->graph, node, &f->random, (check_options){.absolute = tolerance, .relative = tolerance});
    lt_graph_release(&f->graph);
}

static lt_node *any_literal(fixture *f, lt_dtype dtype, const lt_shape *shape, double bound) {
    return random_literal(&f->graph, &f->random, dtype, shape, -bound, bound);
}

static lt_node *random_indices(fixture *f, const lt_shape *shape, int64_t size) {
    return random_literal(&f->graph, &f->random, LT_I64, shape, (double)-size, (double)size - 1);
}

static lt_dtype wide_dtype(fixture *f) {
    const lt_dtype dtypes[] = {LT_F32, LT_F32, LT_F64, LT_I64, LT_U64};
    return dtypes[random_int(&f->random, 0, LT_COUNT(dtypes) - 1)];
}

static lt_shape small_shape(fixture *f, int *axis) {
    lt_shape shape = random_shape(&f->random, (int)random_int(&f->random, 1, 4), 1, 8);
    *axis = (int)random_int(&f->random, 0, shape.rank - 1);
    return shape;
}

static void counts(void **state) {
    fixture *f = *state;
    assert_values(&f->graph, lt_iota(&f->graph, 3), 0, 1, 2);
    check(f, lt_iota(&f->graph, 100), 0);
}

static void gathers(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(300); i++) {
        int axis;
        lt_shape shape = small_shape(f, &axis), data = partly_broadcast(&f->random, shape, axis, 0.2);
        lt_shape indices = partly_broadcast(&f->random, shape, axis, 0.6);
        indices.dims[axis] = random_int(&f->random, 0, 12);
        lt_node *x = any_literal(f, random_dtype(&f->random), &data, 100);
        check(f, lt_gather(&f->graph, x, random_indices(f, &indices, data.dims[axis]), axis), 0);
    }
    lt_node *rows = any_literal(f, LT_F32, SHAPE(50, 7, 64), 1);
    check(f, lt_gather(&f->graph, rows, random_indices(f, SHAPE(200, 1, 1), 50), 0), 0);
}

static void lookups(void **state) {
    fixture *f = *state;
    for (int i = 0; i < 8; i++) {
        bool is_signed = i % 2;
        lt_node *table = random_literal(&f->graph, &f->random, LT_U8, SHAPE(1, LT_TABLE_SIZE), 0, 255);
        lt_node *codes = random_literal(&f->graph, &f->random, is_signed ? LT_I8 : LT_U8, SHAPE(5, 1 + i * i * 11),
                                        is_signed ? -128 : 0, is_signed ? 127 : 255);
        check(f, lt_gather(&f->graph, table, codes, 1), 0);
    }
    lt_node *codes = any_literal(f, LT_U8, SHAPE(3), 100);
    assert_not_built(&f->graph, lt_gather(&f->graph, codes, codes, 0), "takes int64 indices");
}

static void scatters(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(400); i++) {
        int axis;
        lt_shape shape = small_shape(f, &axis), updated = shape;
        for (int other = 0; other < shape.rank; other++)
            if (other == axis || random_chance(&f->random, 0.25))
                updated.dims[other] = random_int(&f->random, 0, other == axis ? 10 : shape.dims[other]);
        lt_shape indices = partly_broadcast(&f->random, updated, axis, 0.6);
        lt_combine combine = i % 2 ? LT_REPLACE : (lt_combine)random_int(&f->random, LT_COMBINE_ADD, LT_COMBINE_MAX);
        lt_dtype dtype = combine == LT_REPLACE ? random_dtype(&f->random) : wide_dtype(f);
        lt_node *data = any_literal(f, dtype, &shape, 9), *updates = any_literal(f, dtype, &updated, 9);
        lt_node *node =
            lt_scatter(&f->graph, data, random_indices(f, &indices, shape.dims[axis]), updates, axis, combine);
        check(f, node, combine == LT_COMBINE_ADD || combine == LT_COMBINE_MUL ? 1e-5 : 0);
    }
    lt_node *data = any_literal(f, LT_F32, SHAPE(120, 7, 64), 1),
            *updates = any_literal(f, LT_F32, SHAPE(90, 7, 64), 1);
    check(f, lt_scatter(&f->graph, data, random_indices(f, SHAPE(90, 1, 1), 120), updates, 0, LT_REPLACE), 0);
}

static void scatter_does_not_split_an_axis_that_it_updates_in_part(void **state) {
    fixture *f = *state;
    lt_node *data = any_literal(f, LT_F32, SHAPE(3, 8), 1), *updates = any_literal(f, LT_F32, SHAPE(2, 6), 1);
    const lt_node *node = lt_scatter(&f->graph, data, random_indices(f, SHAPE(2, 1), 3), updates, 0, LT_REPLACE);
    lt_index_attrs attrs = *(const lt_index_attrs *)node->attrs;
    assert_false(node->op->reorder(node, 3, (const int[]){1, 0, 1}, &attrs));
    assert_true(node->op->reorder(node, 2, (const int[]){1, 0}, &attrs));
    assert_int_equal(attrs.axis, 1);
}

static void narrow_types_combine_and_sum(void **state) {
    lt_graph *graph = &((fixture *)*state)->graph;
    lt_node *indices = literal_of(graph, LT_I64, SHAPE(3), VALUES(1, -2, 0));
    lt_node *bytes = literal_of(graph, LT_U8, SHAPE(3), VALUES(200, 100, 7));
    lt_node *halves = literal_of(graph, LT_F16, SHAPE(3), VALUES(0.5, -2, 8));
    assert_values(graph, lt_scatter(graph, bytes, indices, bytes, 0, LT_COMBINE_ADD), 207, 144, 7);
    assert_values(graph, lt_scatter(graph, halves, indices, halves, 0, LT_COMBINE_MUL), 4, 2, 8);
    assert_values(graph, lt_cumulative_sum(graph, bytes, 0), 200, 44, 51);
    assert_values(graph, lt_cumulative_sum(graph, halves, 0), 0.5, -1.5, 6.5);
}

static void scatter_keeps_nan(void **state) {
    fixture *f = *state;
    for (lt_combine combine = LT_COMBINE_MIN; combine <= LT_COMBINE_MAX; combine++) {
        lt_node *data = literal_of(&f->graph, LT_F32, SHAPE(2), VALUES(NAN, 1));
        lt_node *updates = literal_of(&f->graph, LT_F32, SHAPE(2), VALUES(1, NAN));
        check(f, lt_scatter(&f->graph, data, lt_iota(&f->graph, 2), updates, 0, combine), 0);
    }
}

static void ranks(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(200); i++) {
        int axis;
        lt_shape shape = small_shape(f, &axis);
        shape.dims[axis] = random_int(&f->random, 1, 30);
        lt_node *x = any_literal(f, random_dtype(&f->random), &shape, 12);
        check(f, lt_top_indices(&f->graph, x, axis, random_int(&f->random, 0, shape.dims[axis]), i % 2), 0);
    }
    check(f, lt_top_indices(&f->graph, any_literal(f, LT_F32, SHAPE(2, 3000), 1), 1, 100, true), 0);
}

static void ranks_special_floats(void **state) {
    lt_graph *graph = &((fixture *)*state)->graph;
    for (lt_dtype dtype = LT_F32; dtype <= LT_BF16; dtype++) {
        lt_node *x = literal_of(graph, dtype, SHAPE(7), VALUES(-0.0, INFINITY, -NAN, 0, -INFINITY, NAN, -1));
        assert_values(graph, lt_top_indices(graph, x, 0, 7, true), 2, 5, 1, 0, 3, 6, 4);
        assert_values(graph, lt_top_indices(graph, x, 0, 6, false), 4, 6, 0, 3, 1, 2);
    }
}

static void sums(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(150); i++) {
        int axis;
        lt_shape shape = small_shape(f, &axis);
        check(f, lt_cumulative_sum(&f->graph, any_literal(f, wide_dtype(f), &shape, 100), axis), 1e-7);
    }
    for (int axis = 0; axis < 2; axis++)
        check(f, lt_cumulative_sum(&f->graph, any_literal(f, LT_F32, SHAPE(60, 300), 1), axis), 1e-7);
    check(f, lt_cumulative_sum(&f->graph, any_literal(f, LT_F32, SHAPE(2, 7000), 1), 1), 1e-7);
}

static void finds_true_positions(void **state) {
    fixture *f = *state;
    lt_node *mask = literal_of(&f->graph, LT_BOOL, SHAPE(2, 2), VALUES(0, 1, 0, 1));
    assert_values(&f->graph, lt_true_positions(&f->graph, mask), 1, 3, -1, -1);
    for (int i = 0; i < case_count(60); i++) {
        lt_shape shape = random_shape(&f->random, i % 4, 0, 6);
        check(f, lt_true_positions(&f->graph, any_literal(f, LT_BOOL, &shape, 1)), 0);
    }
}

static void an_index_out_of_range_fails_the_run(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    lt_node *x = any_literal(f, LT_F32, SHAPE(3, 2), 1), *row = any_literal(f, LT_F32, SHAPE(1, 2), 1);
    const double wrong[] = {3, -4, -0x1p63};
    for (int i = 0; i < LT_COUNT(wrong); i++) {
        lt_node *index = literal_of(graph, LT_I64, SHAPE(1, 1), &wrong[i]);
        assert_run_fails(graph, lt_gather(graph, x, index, 0), "out of range for an axis of size 3");
        assert_run_fails(graph, lt_scatter(graph, x, index, row, 0, LT_REPLACE), "out of range for an axis of size 3");
        assert_run_fails(graph, lt_gather(graph, any_literal(f, LT_F32, SHAPE(0, 2), 1), index, 0), "size 0");
    }
}

static void a_range_check_copies_what_lies_in_its_range(void **state) {
    fixture *f = *state;
    const lt_dtype dtypes[] = {LT_I64, LT_F32, LT_F64};
    for (int i = 0; i < case_count(60); i++) {
        int axis;
        lt_shape shape = small_shape(f, &axis);
        check(f, lt_range_check(&f->graph, any_literal(f, dtypes[i % 3], &shape, 3), -3, 3, "the value"), 0);
    }
}

static void a_range_check_names_what_lies_outside(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    const struct {
        lt_dtype dtype;
        double value;
        const char *message;
    } cases[] = {{LT_I64, -1, "the label -1 is out of range: it must be from 0 to 2"},
                 {LT_I64, 3, "the label 3 is"},
                 {LT_F32, 2.25, "the label 2.25 is"},
                 {LT_F64, NAN, "is out of range"}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        lt_node *x = literal_of(graph, cases[i].dtype, SHAPE(2, 2), (double[]){0, 2, 1, cases[i].value});
        assert_run_fails(graph, lt_range_check(graph, x, 0, 2, "the label"), cases[i].message);
    }
    assert_not_built(graph, lt_range_check(graph, any_literal(f, LT_I32, SHAPE(2), 1), 0, 1, ""), "not int32");
}

static void builders_refuse_nonsense(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    lt_node *x = any_literal(f, LT_F32, SHAPE(3, 4), 1), *indices = random_indices(f, SHAPE(3, 2), 3);
    assert_not_built(graph, lt_gather(graph, x, x, 0), "int64 indices");
    assert_not_built(graph, lt_gather(graph, x, indices, 0), "do not fit");
    assert_not_built(graph, lt_gather(graph, x, indices, 2), "no axis 2");
    assert_not_built(graph, lt_scatter(graph, x, indices, x, 1, LT_COMBINE_ADD), "do not fit");
    assert_not_built(graph, lt_top_indices(graph, x, 0, 4, true), "top 4 of 3");
    assert_not_built(graph, lt_cumulative_sum(graph, x, -1), "no axis -1");
    assert_not_built(graph, lt_true_positions(graph, x), "bool");
    assert_not_built(graph, lt_iota(graph, -1), "negative");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(counts),
        graph_test(gathers),
        graph_test(lookups),
        graph_test(scatters),
        graph_test(scatter_does_not_split_an_axis_that_it_updates_in_part),
        graph_test(narrow_types_combine_and_sum),
        graph_test(scatter_keeps_nan),
        graph_test(ranks),
        graph_test(ranks_special_floats),
        graph_test(sums),
        graph_test(finds_true_positions),
        graph_test(an_index_out_of_range_fails_the_run),
        graph_test(a_range_check_copies_what_lies_in_its_range),
        graph_test(a_range_check_names_what_lies_outside),
        graph_test(builders_refuse_nonsense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
