/* Compares every primitive's gradient with finite differences, and with PyTorch's choices where there is no
 * derivative. */
#include <string.h>

#include "ops/index/index.h"
#include "ops/reduce/reduce.h"
#include "support/fixture.h"
#include "support/gradient_check.h"
#include "support/layers.h"
#include "support/random_cases.h"

static void check_between(fixture *f, lt_node *y, double lo, double hi) {
    check_gradients(&f->graph, y, &f->random, (gradient_options){.lo = lo, .hi = hi});
    lt_graph_release(&f->graph);
}

static void check(fixture *f, lt_node *y) {
    check_between(f, y, -1, 1);
}

static lt_shape small_shape(fixture *f) {
    return random_shape(&f->random, (int)random_int(&f->random, 1, 4), 1, 5);
}

static int any_axis(fixture *f, const lt_shape *shape) {
    return (int)random_int(&f->random, 0, shape->rank - 1);
}

static lt_node *broadcast_variable(fixture *f, int slot, lt_shape shape) {
    shape = partly_broadcast(&f->random, shape, -1, 0.3);
    return variable(&f->graph, slot, &shape);
}

static void functions_of_one_operand(void **state) {
    fixture *f = *state;
    for (lt_function function = LT_FN_NEG; function <= LT_FN_ATANH; function++) {
        bool above_one = function == LT_FN_SQRT || function == LT_FN_LOG || function == LT_FN_ACOSH;
        lt_node *y = lt_unary(&f->graph, function, variable(&f->graph, 0, SHAPE(5, 7)));
        check_between(f, y, above_one ? 1.1 : -0.9, above_one ? 3 : 0.9);
    }
}

static void functions_of_two_operands(void **state) {
    fixture *f = *state;
    for (lt_function function = LT_FN_ADD; function <= LT_FN_GATE; function++) {
        for (int i = 0; i < case_count(20); i++) {
            lt_shape shape = small_shape(f);
            lt_node *a = broadcast_variable(f, 0, shape), *b = broadcast_variable(f, 1, shape);
            if (function >= LT_FN_DIV && function <= LT_FN_FMOD)
                b = lt_by_number(&f->graph, LT_FN_ADD, lt_by_number(&f->graph, LT_FN_MUL, b, 0.1), i % 2 ? 0.4 : -0.4);
            check_between(f, lt_binary(&f->graph, function, a, b), function == LT_FN_POW ? 0.2 : -1, 1.5);
        }
    }
}

static void functions_with_numbers(void **state) {
    fixture *f = *state;
    const lt_function functions[] = {LT_FN_MIN, LT_FN_MAX, LT_FN_MIN, LT_FN_MAX, LT_FN_LEAKY, LT_FN_SUB};
    const double numbers[] = {0, 0, 0.3, -0.4};
    for (int i = 0; i < case_count(300); i++) {
        lt_node *y = variable(&f->graph, 0, SHAPE(3, 9));
        for (int64_t count = random_int(&f->random, 1, 3); count > 0; count--) {
            lt_function function = functions[random_int(&f->random, 0, LT_COUNT(functions) - 1)];
            double number = numbers[random_int(&f->random, 0, LT_COUNT(numbers) - 1)];
            y = random_chance(&f->random, 0.7) ? lt_by_number(&f->graph, function, y, number)
                                               : lt_number_by(&f->graph, function, number, y);
        }
        check(f, y);
    }
    for (int exponent = 0; exponent < 4; exponent++)
        check(f, lt_by_number(&f->graph, LT_FN_POW, variable(&f->graph, 0, SHAPE(9)), exponent));
}

static void selections(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(20); i++) {
        lt_shape shape = small_shape(f);
        lt_node *a = broadcast_variable(f, 0, shape), *b = broadcast_variable(f, 1, shape);
        lt_node *condition = lt_binary(&f->graph, LT_FN_LESS, broadcast_variable(f, 2, shape), a);
        check(f, lt_select(&f->graph, condition, a, b));
    }
}

static void reductions(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(120); i++) {
        lt_shape shape = small_shape(f);
        unsigned axes = (unsigned)random_int(&f->random, 0, (1 << shape.rank) - 1);
        lt_reduction reduction = (lt_reduction)(i % (LT_REDUCE_MAX + 1));
        check(f, lt_reduce(&f->graph, reduction, variable(&f->graph, 0, &shape), axes));
    }
}

static void pools_and_resamplings(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(200); i++) {
        lt_shape shape = random_shape(&f->random, (int)random_int(&f->random, 1, 3), 1, 6);
        lt_pool_attrs pool = random_pool(&f->random, &shape, (lt_pooling)(i % 4));
        check(f, lt_pool(&f->graph, variable(&f->graph, 0, &shape), &pool));
        lt_resample_attrs resample = random_resample(&f->random, &shape);
        check(f, lt_resample(&f->graph, variable(&f->graph, 0, &shape), &resample));
    }
}

static void slices(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(600); i++) {
        lt_shape shape = random_shape(&f->random, (int)random_int(&f->random, 1, 3), i % 16 ? 1 : 0, 6);
        lt_slice_attrs attrs = random_slice(&f->random, &shape, 9);
        memcpy(attrs.fill, &(float){3}, sizeof(float));
        check(f, lt_slice(&f->graph, variable(&f->graph, 0, &shape), &attrs));
    }
}

static void rearrangements_and_running_sums(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    for (int i = 0; i < case_count(30); i++) {
        lt_shape shape = small_shape(f), other = shape;
        int order[LT_MAX_RANK], axis = any_axis(f, &shape);
        random_order(&f->random, shape.rank, order);
        check(f, lt_transpose(graph, variable(graph, 0, &shape), order));
        check(f, lt_reshape(graph, variable(graph, 0, &shape), SHAPE(lt_shape_elements(&shape), 1)));
        check(f, lt_cumulative_sum(graph, variable(graph, 0, &shape), axis));
        other.dims[axis] = random_int(&f->random, 0, 4);
        lt_node *twice = variable(graph, 0, &shape);
        check(f, lt_concat(graph, (lt_node *[]){twice, variable(graph, 1, &other), twice}, 3, axis));
    }
}

static lt_node *random_indices(fixture *f, const lt_shape *shape, int64_t size) {
    return random_literal(&f->graph, &f->random, LT_I64, shape, (double)-size, (double)size - 1);
}

static void gathers(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(80); i++) {
        lt_shape shape = small_shape(f);
        int axis = any_axis(f, &shape);
        lt_shape data = partly_broadcast(&f->random, shape, axis, 0.2);
        lt_shape indices = partly_broadcast(&f->random, shape, axis, 0.6);
        indices.dims[axis] = random_int(&f->random, 0, 8);
        check(f,
              lt_gather(&f->graph, variable(&f->graph, 0, &data), random_indices(f, &indices, data.dims[axis]), axis));
    }
}

/* No two updates replace the same element here, because the gradient of an overwritten update is only a convention. */
static void scatters(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    for (int i = 0; i < case_count(150); i++) {
        lt_combine combine = (lt_combine)(i % (LT_COMBINE_MAX + 1));
        lt_shape shape = small_shape(f), updated = shape;
        int axis = any_axis(f, &shape);
        for (int other = 0; other < shape.rank; other++)
            updated.dims[other] = random_int(&f->random, 1, shape.dims[other]);
        lt_shape places = partly_broadcast(&f->random, updated, axis, 0.6);
        lt_node *indices = random_indices(f, &places, shape.dims[axis]);
        if (combine == LT_REPLACE) {
            places.dims[axis] = shape.dims[axis];
            indices = lt_top_indices(graph, random_indices(f, &places, 99), axis, updated.dims[axis], true);
        }
        check(f, lt_scatter(graph, variable(graph, 0, &shape), indices, variable(graph, 1, &updated), axis, combine));
    }
}

static void alignments(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(30); i++) {
        lt_shape shape = random_shape(&f->random, 4, 1, 6);
        check(f, random_roi_align(&f->graph, &f->random, variable(&f->graph, 0, &shape), false));
    }
}

static lt_node *vector(lt_graph *graph, const double *values, int64_t count) {
    return literal_of(graph, LT_F32, SHAPE(count), values);
}

#define VECTOR(graph, ...) vector(graph, VALUES(__VA_ARGS__), LT_COUNT(VALUES(__VA_ARGS__)))

static lt_node *slopes(lt_graph *graph, lt_node *y, lt_node *x) {
    return gradient_of(graph, y, lt_filled(graph, y->dtype, &y->shape, 1), x);
}

static void kinks_are_as_in_pytorch(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *x = VECTOR(g, -1, 0, 1, 2, 3), *relu = lt_by_number(g, LT_FN_MAX, x, 0);
    assert_values(g, slopes(g, relu, x), 0, 0, 1, 1, 1);
    assert_values(g, slopes(g, lt_by_number(g, LT_FN_MIN, relu, 2), x), 0, 0, 1, 0, 0);
    assert_values(g, slopes(g, lt_by_number(g, LT_FN_LEAKY, x, 0.25), x), 0.25, 0.25, 1, 1, 1);
    assert_values(g, slopes(g, lt_unary(g, LT_FN_ABS, x), x), -1, 0, 1, 1, 1);
    assert_values(g, slopes(g, lt_binary(g, LT_FN_MAX, x, VECTOR(g, 1, 1, 1, 1, 3)), x), 0, 0, 0.5, 1, 0.5);
    assert_values(g, slopes(g, lt_by_number(g, LT_FN_POW, x, 0), x), 0, 0, 0, 0, 0);

    x = VECTOR(g, -4, 0, 4);
    assert_values(g, slopes(g, lt_unary(g, LT_FN_SQRT, lt_by_number(g, LT_FN_MAX, x, 0)), x), 0, 0, 0.25);
    lt_node *cube = lt_by_number(g, LT_FN_POW, x, 3);
    assert_values(g, slopes(g, lt_with_gradient_of(g, lt_unary(g, LT_FN_LOG, x), cube), x), 48, 0, 48);
    lt_node *exponents = VECTOR(g, 0, 2);
    assert_values(g, slopes(g, lt_number_by(g, LT_FN_POW, 0, exponents), exponents), 0, 0);
}

static void ties_and_zeros_are_as_in_pytorch(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *x = VECTOR(g, 3, 3, 0, 2);
    assert_values(g, slopes(g, lt_reduce(g, LT_REDUCE_MAX, x, 1), x), 0.5, 0.5, 0, 0);
    assert_values(g, slopes(g, lt_reduce(g, LT_REDUCE_PRODUCT, x, 1), x), 0, 0, 18, 0);
    lt_pool_attrs pairs = {LT_POOL_MAX, {{.taps = 2, .stride = 1, .dilation = 1, .size = 3}}};
    assert_values(g, slopes(g, lt_pool(g, x, &pairs), x), 1, 1, 0, 1);
    x = VECTOR(g, 0, 5, 0);
    assert_values(g, slopes(g, lt_reduce(g, LT_REDUCE_PRODUCT, x, 1), x), 0, 0, 0);
}

/* The backward pass may see the saved extreme beside an input that was computed again, with other rounding. */
static void an_extreme_is_found_in_a_recomputed_input(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *first = literal_of(g, LT_F32, SHAPE(2, 2), VALUES(1, 2, 3, 0));
    lt_node *again = literal_of(g, LT_F32, SHAPE(2, 2), VALUES(1, 2, 2.99999, 0));
    lt_node saved = *lt_reduce(g, LT_REDUCE_MAX, first, 3);
    saved.inputs = &again;
    assert_values(g, lt_op_reduce.grad(g, &saved, literal_of(g, LT_F32, SHAPE(1, 1), VALUES(5)), 0), 0, 0, 5, 0);
}

static void casts_keep_the_gradient_between_floats(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *x = literal_of(g, LT_F16, SHAPE(2), VALUES(1.5, -2)), *wide = lt_cast(g, x, LT_F64);
    lt_node *gradient = slopes(g, lt_binary(g, LT_FN_MUL, wide, wide), x);
    assert_int_equal(gradient->dtype, LT_F16);
    assert_values(g, gradient, 3, -4);
    assert_null(slopes(g, lt_cast(g, lt_cast(g, x, LT_I32), LT_F32), x));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(functions_of_one_operand),
        graph_test(functions_of_two_operands),
        graph_test(functions_with_numbers),
        graph_test(selections),
        graph_test(reductions),
        graph_test(pools_and_resamplings),
        graph_test(slices),
        graph_test(rearrangements_and_running_sums),
        graph_test(gathers),
        graph_test(scatters),
        graph_test(alignments),
        graph_test(kinks_are_as_in_pytorch),
        graph_test(ties_and_zeros_are_as_in_pytorch),
        graph_test(an_extreme_is_found_in_a_recomputed_input),
        graph_test(casts_keep_the_gradient_between_floats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
