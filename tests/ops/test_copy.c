/* Transpose, slice, reshape and concat, region by region. */
#include <string.h>

#include "ops/copy/copy.h"
#include "support/fixture.h"
#include "support/random_cases.h"
#include "support/region_check.h"

#define ORDER(...) ((const int[]){__VA_ARGS__})

static lt_node *any_literal(fixture *f, lt_dtype dtype, const lt_shape *shape) {
    return random_literal(&f->graph, &f->random, dtype, shape, -120, 120);
}

static void check(fixture *f, const lt_node *node) {
    check_regions(&f->graph, node, &f->random, (check_options){0});
    lt_graph_release(&f->graph);
}

static void assert_needs(const lt_node *node, lt_region region, int input, lt_region expected) {
    lt_region need;
    node->op->needs(node, &region, input, &need);
    assert_int_equal(need.rank, expected.rank);
    assert_memory_equal(need.lo, expected.lo, (size_t)need.rank * sizeof(int64_t));
    assert_memory_equal(need.hi, expected.hi, (size_t)need.rank * sizeof(int64_t));
}

static void transposes_any_order(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(150); i++) {
        int rank = (int)random_int(&f->random, 2, 6), order[LT_MAX_RANK];
        lt_shape shape = random_shape(&f->random, rank, 1, rank == 2 ? 70 : rank == 3 ? 20 : 4);
        random_order(&f->random, rank, order);
        check(f, lt_transpose(&f->graph, any_literal(f, random_dtype(&f->random), &shape), order));
    }
}

static void transposes_between_layouts(void **state) {
    fixture *f = *state;
    const int64_t channels[] = {1, 2, 3, 5, 7, 8, 16, 19, 64};
    for (int i = 0; i < LT_COUNT(channels); i++) {
        check(f, lt_transpose(&f->graph, any_literal(f, LT_F32, SHAPE(1, channels[i], 11, 67)), ORDER(0, 2, 3, 1)));
        check(f, lt_transpose(&f->graph, any_literal(f, LT_F32, SHAPE(1, 11, 67, channels[i])), ORDER(0, 3, 1, 2)));
        check(f,
              lt_transpose(&f->graph, any_literal(f, LT_F32, SHAPE(3, 18, channels[i], 2, 2)), ORDER(0, 3, 1, 4, 2)));
        check(f,
              lt_transpose(&f->graph, any_literal(f, LT_F32, SHAPE(3, 18, 2, 2, channels[i])), ORDER(0, 2, 1, 3, 4)));
    }
    check(f, lt_transpose(&f->graph, any_literal(f, LT_F32, SHAPE(300, 270)), ORDER(1, 0)));
    check(f, lt_transpose(&f->graph, any_literal(f, LT_F32, SHAPE(20, 24, 3, 3)), ORDER(1, 0, 2, 3)));
}

static lt_node *sliced_literal(fixture *f, const lt_shape *shape, int64_t longest) {
    lt_dtype dtype = random_dtype(&f->random);
    lt_slice_attrs attrs = random_slice(&f->random, shape, longest);
    _Alignas(double) unsigned char fill[sizeof attrs.fill] = {0};
    naive_store(dtype, fill, 0, 1);
    memcpy(attrs.fill, fill, sizeof fill);
    return lt_slice(&f->graph, any_literal(f, dtype, shape), &attrs);
}

static void slices_with_any_border(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(400); i++) {
        int rank = (int)random_int(&f->random, 1, 4);
        lt_shape shape = random_shape(&f->random, rank, i % 8 ? 1 : 0, rank < 3 ? 40 : 6);
        check(f, sliced_literal(f, &shape, rank < 3 ? 90 : 8));
    }
    check(f, sliced_literal(f, SHAPE(40, 50, 64), 80));
}

/* Slicing a tensor whose values are their own positions shows which elements each region really reads. */
static void slice_needs_no_more_than_it_reads(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(2000); i++) {
        lt_slice_attrs attrs = {.border = (lt_border)random_int(&f->random, 0, LT_BORDER_WRAP)};
        attrs.axes[0] = (lt_slice_axis){20, random_int(&f->random, -12, 12), random_int(&f->random, -9, 9)};
        lt_node *x = literal_of(&f->graph, LT_U8, SHAPE(random_int(&f->random, 1, 7)), VALUES(1, 2, 3, 4, 5, 6, 7));
        const lt_node *node = lt_slice(&f->graph, x, &attrs);
        const double *read = naive_evaluate(&f->graph, node, NULL, &f->graph.zone);
        lt_region whole = lt_region_whole(&node->shape), region = random_region(&f->random, &whole);
        int64_t lo = INT64_MAX, hi = 0;
        for (int64_t at = region.lo[0]; at < region.hi[0]; at++) {
            lo = read[at] > 0 ? lt_min(lo, (int64_t)read[at] - 1) : lo;
            hi = lt_max(hi, (int64_t)read[at]);
        }
        assert_needs(node, region, 0, (lt_region){1, {lt_min(lo, hi)}, {hi}});
        lt_graph_release(&f->graph);
    }
}

static void pads_as_numpy_does(void **state) {
    lt_graph *graph = &((fixture *)*state)->graph;
    lt_node *x = literal_of(graph, LT_I8, SHAPE(3), VALUES(1, 2, 3));
    lt_slice_attrs attrs = {.axes = {{9, -4, 1}}, .fill = {9}};
    assert_values(graph, lt_slice(graph, x, &attrs), 9, 9, 9, 9, 1, 2, 3, 9, 9);
    attrs.border = LT_BORDER_EDGE;
    assert_values(graph, lt_slice(graph, x, &attrs), 1, 1, 1, 1, 1, 2, 3, 3, 3);
    attrs.border = LT_BORDER_REFLECT;
    assert_values(graph, lt_slice(graph, x, &attrs), 1, 2, 3, 2, 1, 2, 3, 2, 1);
    attrs.border = LT_BORDER_WRAP;
    assert_values(graph, lt_slice(graph, x, &attrs), 3, 1, 2, 3, 1, 2, 3, 1, 2);
    assert_values(graph, lt_broadcast(graph, x, SHAPE(2, 3)), 1, 2, 3, 1, 2, 3);
}

static void broadcasts(void **state) {
    fixture *f = *state;
    check(f, lt_broadcast(&f->graph, any_literal(f, LT_F32, &(lt_shape){0}), SHAPE(3, 5000)));
    check(f, lt_broadcast(&f->graph, any_literal(f, LT_U8, SHAPE(4, 1, 3)), SHAPE(2, 4, 100, 3)));
    check(f, lt_broadcast(&f->graph, any_literal(f, LT_I64, SHAPE(6, 1)), SHAPE(6, 70)));
}

/* Distributes the factors over the axes of a shape. Unless `shuffled`, they stay in order, so that two such shapes have
 * groups of axes in common. */
static lt_shape shape_of_factors(rng *random, const lt_shape *factors, bool shuffled) {
    lt_shape shape = random_shape(random, (int)random_int(random, 1, 6), 1, 1);
    int64_t axis = 0;
    for (int i = 0; i < factors->rank; i++) {
        axis = random_int(random, shuffled ? 0 : axis, shuffled ? shape.rank - 1 : lt_min(axis + 2, shape.rank - 1));
        shape.dims[axis] *= factors->dims[i];
    }
    return shape;
}

static void reshapes(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(400); i++) {
        lt_shape factors = random_shape(&f->random, (int)random_int(&f->random, 0, 6), 1, 5);
        lt_shape from = shape_of_factors(&f->random, &factors, false),
                 to = shape_of_factors(&f->random, &factors, i % 2);
        check(f, lt_reshape(&f->graph, any_literal(f, random_dtype(&f->random), &from), &to));
    }
    check(f, lt_reshape(&f->graph, any_literal(f, LT_F32, SHAPE(1, 1)), &(lt_shape){0}));
    check(f, lt_reshape(&f->graph, any_literal(f, LT_F32, &(lt_shape){0}), SHAPE(1, 1)));
    check(f, lt_reshape(&f->graph, any_literal(f, LT_F32, SHAPE(50, 60, 24)), SHAPE(18000, 4)));
}

static void reshape_streams_within_each_group(void **state) {
    fixture *f = *state;
    lt_node *x = any_literal(f, LT_F32, SHAPE(5, 6, 12));
    const lt_node *node = lt_reshape(&f->graph, x, SHAPE(1, 30, 3, 4));
    assert_needs(node, (lt_region){4, {0, 7, 1, 0}, {1, 10, 2, 4}}, 0, (lt_region){3, {1, 1, 4}, {2, 4, 8}});
    assert_needs(node, (lt_region){4, {0, 11, 0, 1}, {1, 13, 2, 2}}, 0, (lt_region){3, {1, 0, 1}, {3, 6, 6}});
}

static void concatenates(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(120); i++) {
        lt_node *parts[300];
        int count = i == 0 ? LT_COUNT(parts) : (int)random_int(&f->random, 1, i % 10 ? 4 : 40);
        lt_dtype dtype = random_dtype(&f->random);
        lt_shape shape = random_shape(&f->random, (int)random_int(&f->random, 1, i ? 4 : 1), 1, 6);
        int axis = (int)random_int(&f->random, 0, shape.rank - 1);
        int64_t total = 0;
        for (int part = 0; part < count; part++) {
            total += shape.dims[axis] = random_int(&f->random, 0, 9);
            parts[part] = any_literal(f, dtype, &shape);
        }
        const lt_node *node = lt_concat(&f->graph, parts, count, axis);
        assert_int_equal(node->shape.dims[axis], total);
        check(f, node);
    }
    lt_node *halves[] = {any_literal(f, LT_F32, SHAPE(30, 40, 16)), any_literal(f, LT_F32, SHAPE(30, 40, 48))};
    check(f, lt_concat(&f->graph, halves, 2, 2));
}

static void nested_concat_keeps_the_order(void **state) {
    lt_graph *graph = &((fixture *)*state)->graph;
    lt_node *parts[LT_MAX_INPUTS * LT_MAX_INPUTS + 3];
    double expected[LT_COUNT(parts)];
    for (int i = 0; i < LT_COUNT(parts); i++) {
        expected[i] = i;
        parts[i] = literal_of(graph, LT_I32, SHAPE(1), &expected[i]);
    }
    assert_elements(graph, lt_concat(graph, parts, LT_COUNT(parts), 0), expected, LT_COUNT(parts));
}

static void builders_simplify(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    lt_node *x = any_literal(f, LT_F32, SHAPE(2, 3, 4)), *turned = lt_transpose(graph, x, ORDER(1, 2, 0));
    assert_ptr_equal(lt_transpose(graph, turned, ORDER(2, 0, 1)), x);
    const lt_node *twice = lt_transpose(graph, turned, ORDER(0, 2, 1));
    assert_ptr_equal(twice->inputs[0], x);
    assert_true(lt_shape_equal(&twice->shape, SHAPE(3, 2, 4)));

    lt_node *flat = lt_reshape(graph, x, SHAPE(24));
    assert_ptr_equal(lt_reshape(graph, flat, &x->shape), x);
    assert_ptr_equal(lt_reshape(graph, flat, SHAPE(6, 4))->inputs[0], x);
    assert_ptr_equal(lt_broadcast(graph, x, &x->shape), x);
    assert_ptr_equal(lt_concat(graph, (lt_node *[]){any_literal(f, LT_F32, SHAPE(2, 0, 4)), x}, 2, 1), x);
}

static void builders_refuse_nonsense(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    lt_node *x = any_literal(f, LT_F32, SHAPE(2, 3)), *empty = any_literal(f, LT_F32, SHAPE(0));
    assert_not_built(graph, lt_transpose(graph, x, ORDER(1, 1)), "each of the 2 axes");
    assert_not_built(graph, lt_transpose(graph, lt_transpose(graph, x, ORDER(1, 0)), ORDER(0, 99)), "each of");
    assert_not_built(graph, lt_reshape(graph, x, SHAPE(7)), "2x3 cannot be reshaped to 7");
    assert_not_built(graph, lt_reshape(graph, x, SHAPE(-2, -3)), "cannot be reshaped");
    assert_not_built(graph, lt_broadcast(graph, x, SHAPE(4, 3)), "does not broadcast");
    assert_not_built(graph, lt_concat(graph, (lt_node *[]){x, any_literal(f, LT_F32, SHAPE(3, 3))}, 2, 1), "joined");
    assert_not_built(graph, lt_concat(graph, (lt_node *[]){x, any_literal(f, LT_I32, SHAPE(2, 3))}, 2, 1), "int32");
    assert_not_built(graph, lt_concat(graph, &x, 1, 2), "no axis 2");
    assert_not_built(graph, lt_slice(graph, x, &(lt_slice_attrs){.axes = {{2, 0, INT64_MAX}, {3, 0, 1}}}), "too far");
    assert_not_built(graph, lt_slice(graph, x, &(lt_slice_attrs){.axes = {{-1, 0, 1}, {3, 0, 1}}}), "negative");
    assert_not_built(graph, lt_slice(graph, empty, &(lt_slice_attrs){{{2, 0, 1}}, LT_BORDER_EDGE, {0}}), "empty");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(transposes_any_order),
        graph_test(transposes_between_layouts),
        graph_test(slices_with_any_border),
        graph_test(slice_needs_no_more_than_it_reads),
        graph_test(pads_as_numpy_does),
        graph_test(broadcasts),
        graph_test(reshapes),
        graph_test(reshape_streams_within_each_group),
        graph_test(concatenates),
        graph_test(nested_concat_keeps_the_order),
        graph_test(builders_simplify),
        graph_test(builders_refuse_nonsense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
