/* The elementwise functions, and the fusing of maps. */
#include <float.h>
#include <math.h>

#include "backends/cpu/evaluate.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "support/fixture.h"
#include "support/region_check.h"

static const check_options close_in_float = {.absolute = 2e-6, .relative = 2e-6};

static void check(fixture *f, const lt_node *node, check_options options) {
    check_regions(&f->graph, node, &f->random, options);
    lt_graph_release(&f->graph);
}

static lt_node *floats(fixture *f, const lt_shape *shape) {
    return random_literal(&f->graph, &f->random, LT_F32, shape, -2, 2);
}

static lt_node *applied(lt_graph *graph, lt_function function, lt_node *a, lt_node *b) {
    return lt_function_arity(function) == 1 ? lt_unary(graph, function, a) : lt_binary(graph, function, a, b);
}

static bool takes_floats(lt_function function) {
    return function != LT_FN_NOT && (function < LT_FN_AND || function > LT_FN_SHIFT_RIGHT);
}

/* Fuses into `node` every map that it reads, as long as the expression has room. */
static lt_node *merged(lt_graph *graph, lt_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        lt_node *larger = lt_map_merge(graph, node, node->inputs[i]);
        if (larger)
            return merged(graph, larger);
    }
    return node;
}

/* For the gated activations, only the absolute error is bounded. */
static double absolute_error(lt_function function, double of_others) {
    return lt_function_is_gated(function) ? 3e-7 : of_others;
}

static void every_function_on_every_type(void **state) {
    fixture *f = *state;
    for (lt_dtype dtype = LT_F32; dtype <= LT_BOOL; dtype++) {
        for (lt_function function = LT_FN_NEG; function < LT_FN_SELECT; function++) {
            bool real = lt_dtype_is_float(dtype);
            if (real && !takes_floats(function))
                continue;
            double range = real ? 3 : 100;
            lt_node *a = random_literal(&f->graph, &f->random, dtype, SHAPE(2, 75), -range, range);
            lt_node *b = random_literal(&f->graph, &f->random, dtype, SHAPE(2, 75), -3, 9);
            check_options options = {.relative = dtype == LT_F32 ? 4e-7 : dtype == LT_F64 ? 1e-14 : 0, .regions = 1};
            options.absolute = dtype == LT_F32                                     ? absolute_error(function, 0)
                               : dtype == LT_F64 && lt_function_is_gated(function) ? 1e-14
                                                                                   : 0;
            check(f, applied(&f->graph, function, a, b), options);
        }
    }
}

static void special_values(void **state) {
    fixture *f = *state;
    const double values[] = {0, -0.0, 1, -1, 2, 0.5, -2.5, 1e-42, 88.7, 88.8, -200, FLT_MAX, INFINITY, -INFINITY, NAN};
    for (lt_function function = LT_FN_NEG; function < LT_FN_SELECT; function++) {
        if (!takes_floats(function))
            continue;
        lt_node *a = literal_of(&f->graph, LT_F32, SHAPE(LT_COUNT(values)), values);
        lt_node *b = literal_of(&f->graph, LT_F32, SHAPE(LT_COUNT(values), 1), values);
        check(f, applied(&f->graph, function, a, b),
              (check_options){.absolute = absolute_error(function, 1e-44), .relative = 4e-7});
    }
}

static void vector_functions_are_accurate_at_every_scale(void **state) {
    fixture *f = *state;
    enum { COUNT = 6000 };
    static double values[COUNT];
    for (lt_function function = LT_FN_EXP; function < LT_FN_COUNT; function++) {
        if (!lt_function_activates(function) && function != LT_FN_SIN && function != LT_FN_COS)
            continue;
        for (int i = 0; i < COUNT; i++) {
            double power = i % 3 ? random_real(&f->random, -4, 7) : random_real(&f->random, -125, 127);
            values[i] = exp2(power) * (random_chance(&f->random, 0.5) ? 1 : -1);
        }
        lt_node *x = literal_of(&f->graph, LT_F32, SHAPE(COUNT), values);
        check(f, lt_unary(&f->graph, function, x),
              (check_options){.absolute = absolute_error(function, 2e-38), .relative = 4e-7, .regions = 1});
    }
}

/* Near a zero, the error of the angle's reduction is all of the result. The last angles are beyond the vector path. */
static void sines_are_accurate_near_their_zeros(void **state) {
    fixture *f = *state;
    static double angles[3000];
    for (int i = 0; i < LT_COUNT(angles); i++)
        angles[i] = (float)(i * acos(0));
    for (lt_function function = LT_FN_SIN; function <= LT_FN_COS; function++) {
        lt_node *x = literal_of(&f->graph, LT_F32, SHAPE(LT_COUNT(angles)), angles);
        check(f, lt_unary(&f->graph, function, x), (check_options){.relative = 4e-7, .regions = 1});
    }
}

static void casts_between_all_types(void **state) {
    fixture *f = *state;
    for (lt_dtype from = LT_F32; from <= LT_BOOL; from++) {
        for (lt_dtype to = LT_F32; to <= LT_BOOL; to++) {
            double range = lt_dtype_bytes(from) == 1 ? 127 : random_chance(&f->random, 0.5) ? 300 : 32000;
            lt_node *x = random_literal(&f->graph, &f->random, from, SHAPE(3, 50), -range, range);
            check(f, lt_cast(&f->graph, x, to), (check_options){.regions = 1});
        }
    }
}

static void short_floats_round_to_even(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    const double hard[] = {0x1.002p0, 0x1.0020000001p0, 0x1.006p0,   65519.99, 65520,
                           0x1p-25,   0x1.01p-25,       0x1.ffcp-15, -1e300};
    assert_values(g, lt_cast(g, literal_of(g, LT_F64, SHAPE(LT_COUNT(hard)), hard), LT_F16), 1, 0x1.004p0, 0x1.008p0,
                  65504, INFINITY, 0, 0x1p-24, 0x1p-14, -INFINITY);
    lt_node *x = literal_of(g, LT_F32, SHAPE(4), VALUES(0x1.01p0, 0x1.03p0, FLT_MAX, 0x1.8p-133));
    assert_values(g, lt_cast(g, x, LT_BF16), 1, 0x1.04p0, INFINITY, 0x1p-132);

    static uint16_t every[1 << 16];
    for (int i = 0; i < LT_COUNT(every); i++)
        every[i] = (uint16_t)i;
    for (lt_dtype dtype = LT_F16; dtype <= LT_BF16; dtype++) {
        lt_node *there = lt_cast(g, lt_graph_literal(g, dtype, SHAPE(LT_COUNT(every)), every), LT_F32);
        check(f, merged(g, lt_cast(g, there, dtype)), (check_options){.regions = 1});
    }
}

static void casts_to_integers_saturate(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    lt_node *x = literal_of(g, LT_F32, SHAPE(6), VALUES(NAN, INFINITY, -INFINITY, 300.9, -1.9, 0x1p63));
    assert_values(g, lt_cast(g, x, LT_U8), 0, 255, 0, 255, 0, 255);
    assert_values(g, lt_cast(g, x, LT_I32), 0, INT32_MAX, INT32_MIN, 300, -1, INT32_MAX);
    assert_values(g, lt_cast(g, x, LT_U64), 0, 0x1p64, 0, 300, 0, 0x1p63);
    assert_values(g, lt_cast(g, x, LT_BOOL), 1, 1, 1, 1, 1, 1);
    check(*state, lt_cast(g, lt_broadcast(g, x, SHAPE(20, 6)), LT_U8), (check_options){0});
}

static int64_t exact(lt_graph *g, lt_function function, lt_dtype dtype, int64_t a, int64_t b) {
    lt_node *node =
        applied(g, function, lt_graph_literal(g, dtype, SHAPE(1), &a), lt_graph_literal(g, dtype, SHAPE(1), &b));
    void *value;
    assert_int_equal(lt_evaluate(g, node, LT_MIB, &g->zone, &value, NULL), LT_OK);
    return node->dtype == LT_BOOL ? *(uint8_t *)value : *(int64_t *)value;
}

static void long_integers_stay_exact(void **state) {
    lt_graph *g = &((fixture *)*state)->graph;
    assert_int_equal(exact(g, LT_FN_SUB, LT_I64, INT64_MAX, 2), INT64_MAX - 2);
    assert_int_equal(exact(g, LT_FN_ADD, LT_I64, INT64_MAX, 1), INT64_MIN);
    assert_int_equal(exact(g, LT_FN_DIV, LT_I64, INT64_MIN, -1), INT64_MIN);
    assert_int_equal(exact(g, LT_FN_MOD, LT_I64, INT64_MIN, -1), 0);
    assert_int_equal(exact(g, LT_FN_POW, LT_I64, 3, 39), INT64_C(4052555153018976267));
    assert_int_equal(exact(g, LT_FN_FLOOR, LT_I64, INT64_MAX - 1, 0), INT64_MAX - 1);
    assert_int_equal(exact(g, LT_FN_LESS, LT_I64, INT64_MAX - 1, INT64_MAX), 1);
    assert_int_equal(exact(g, LT_FN_LESS, LT_U64, -1, 1), 0);
    assert_int_equal(exact(g, LT_FN_DIV, LT_U64, -1, 2), INT64_MAX);
    assert_int_equal(exact(g, LT_FN_SHIFT_RIGHT, LT_U64, -1, 63), 1);

    /* This lies just above the midpoint of two floats, by less than a double can resolve. */
    int64_t above_tie = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1;
    assert_values(g, lt_cast(g, lt_graph_literal(g, LT_I64, SHAPE(1), &above_tie), LT_F32), 0x1p60 + 0x1p37);
}

static lt_node *broadcast_operand(fixture *f, lt_dtype dtype, lt_shape shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (random_chance(&f->random, 0.35))
            shape.dims[axis] = 1;
    return random_literal(&f->graph, &f->random, dtype, &shape, -100, 100);
}

static void selects_among_broadcasts(void **state) {
    fixture *f = *state;
    const int64_t longest[] = {1, 3000, 150, 24, 9, 5};
    for (int i = 0; i < case_count(150); i++) {
        int rank = (int)random_int(&f->random, 0, 5);
        lt_shape shape = random_shape(&f->random, rank, 1, longest[rank]);
        lt_dtype dtype = i % 2 ? LT_F32 : random_dtype(&f->random);
        lt_node *condition = broadcast_operand(f, LT_BOOL, shape), *a = broadcast_operand(f, dtype, shape);
        check(f, lt_select(&f->graph, condition, a, broadcast_operand(f, dtype, shape)), (check_options){.regions = 2});
    }
}

static void normalises_short_and_long_pixels(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    const int64_t sizes[][2] = {{1, 1}, {1, 3}, {1, 16}, {8, 2}, {8, 6}, {1, 150}, {2, 700}};
    for (int i = 0; i < LT_COUNT(sizes); i++) {
        int64_t groups = sizes[i][0], channels = sizes[i][1], pixels = 9000 / (groups * channels);
        lt_node *y = floats(f, SHAPE(2, pixels, groups, channels));
        y = lt_binary(g, LT_FN_SUB, y, floats(f, SHAPE(2, 1, groups, 1)));
        y = lt_binary(g, LT_FN_MUL, y, floats(f, SHAPE(groups, channels)));
        y = lt_binary(g, LT_FN_ADD, y, floats(f, SHAPE(2, pixels, 1, 1)));
        y = merged(g, lt_binary(g, LT_FN_LEAKY, y, lt_scalar(g, LT_F32, 0.2)));
        assert_int_equal(y->input_count, 5);
        check(f, y, close_in_float);
    }
}

/* Small whole numbers keep every type exact, and casts among them exercise buffers of different widths. */
static void merging_keeps_the_meaning(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    const lt_function functions[] = {LT_FN_SUB, LT_FN_MIN, LT_FN_MAX, LT_FN_LESS, LT_FN_NEG, LT_FN_SIGN};
    const lt_dtype dtypes[] = {LT_F32, LT_F32, LT_F64, LT_I16, LT_I64};
    for (int round = 0; round < case_count(60); round++) {
        lt_node *made[12];
        for (int i = 0; i < 3; i++)
            made[i] = lt_cast(g, broadcast_operand(f, LT_I8, *SHAPE(9, 70)), LT_I32);
        for (int i = 3; i < LT_COUNT(made); i++) {
            lt_dtype dtype = dtypes[random_int(&f->random, 0, LT_COUNT(dtypes) - 1)];
            lt_node *a = lt_cast(g, made[i - 1], dtype), *b = lt_cast(g, made[random_int(&f->random, 0, i - 1)], dtype);
            made[i] = applied(g, functions[random_int(&f->random, 0, LT_COUNT(functions) - 1)], a, b);
        }
        lt_node *apart = made[random_int(&f->random, 5, LT_COUNT(made) - 1)], *together = merged(g, apart);
        assert_ptr_not_equal(together, apart);
        assert_elements(g, together, naive_evaluate(g, apart, NULL, &g->zone), lt_shape_elements(&apart->shape));
        check(f, together, (check_options){.regions = 1});
    }
}

/* Kernels that join terms must notice an operand on either side, and a result that a later term reads again. */
static void runs_of_scales_and_shifts(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    const lt_function functions[] = {LT_FN_SUB, LT_FN_MUL, LT_FN_MUL, LT_FN_ADD};
    for (int round = 0; round < case_count(150); round++) {
        lt_node *made[8];
        for (int i = 0; i < 3; i++)
            made[i] = lt_cast(g, broadcast_operand(f, LT_I8, *SHAPE(5, 43)), LT_F32);
        for (int i = 3; i < LT_COUNT(made); i++) {
            lt_function function = functions[random_int(&f->random, 0, LT_COUNT(functions) - 1)];
            lt_node *other = made[random_int(&f->random, 0, random_chance(&f->random, 0.8) ? 2 : i - 1)];
            made[i] = random_chance(&f->random, 0.7) ? lt_binary(g, function, made[i - 1], other)
                                                     : lt_binary(g, function, other, made[i - 1]);
        }
        check(f, merged(g, made[LT_COUNT(made) - 1]), (check_options){.relative = 2e-6, .regions = 1});
    }
}

static void merging_shares_inputs_and_terms(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    lt_node *x = floats(f, SHAPE(40)), *gate = lt_unary(g, LT_FN_SIGMOID, x);
    lt_node *silu = merged(g, lt_binary(g, LT_FN_MUL, x, gate));
    assert_int_equal(silu->input_count, 1);
    assert_int_equal(lt_map_function(gate), LT_FN_SIGMOID);
    assert_int_equal(lt_map_function(silu), LT_FN_COUNT);
    assert_int_equal(lt_map_function(x), LT_FN_COUNT);

    /* Without common subexpressions, the number of terms would double at each level. */
    lt_node *y = x;
    for (int level = 0; level < 8; level++)
        y = merged(g, lt_binary(g, LT_FN_ADD, lt_unary(g, LT_FN_TANH, y), lt_unary(g, LT_FN_TANH, y)));
    assert_int_equal(y->input_count, 1);
    assert_ptr_equal(y->inputs[0], x);
    check(f, y, (check_options){.relative = 1e-5});
}

static void merging_stops_when_full(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    for (int wide = 0; wide < 2; wide++) {
        lt_node *sum = lt_unary(g, LT_FN_NEG, floats(f, SHAPE(5, 9))), *other = floats(f, SHAPE(5, 1));
        int merges = 0;
        for (lt_node *next = sum; next; merges++) {
            sum = next;
            next = lt_map_merge(g, lt_binary(g, LT_FN_ADD, sum, wide ? floats(f, SHAPE(1, 9)) : other), sum);
        }
        assert_in_range(merges, LT_MAX_INPUTS, 40);
        assert_int_equal(sum->input_count, wide ? LT_MAX_INPUTS : 2);
        assert_int_equal(g->error.status, LT_OK);
        check(f, sum, (check_options){.absolute = 2e-5});
    }
}

static void builders_refuse_nonsense(void **state) {
    fixture *f = *state;
    lt_graph *g = &f->graph;
    lt_node *x = floats(f, SHAPE(2, 3));
    assert_not_built(g, lt_binary(g, LT_FN_ADD, x, floats(f, SHAPE(2))), "2x3 and 1x2 do not broadcast");
    assert_not_built(g, lt_binary(g, LT_FN_ADD, x, lt_scalar(g, LT_I64, 1)), "float32 and int64");
    assert_not_built(g, lt_binary(g, LT_FN_XOR, x, x), "cannot take float32");
    assert_not_built(g, lt_select(g, x, x, x), "must be bool");
    assert_not_built(g, lt_unary(g, LT_FN_NEG, NULL), "lacks an operand");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(every_function_on_every_type),
        graph_test(special_values),
        graph_test(vector_functions_are_accurate_at_every_scale),
        graph_test(sines_are_accurate_near_their_zeros),
        graph_test(casts_between_all_types),
        graph_test(short_floats_round_to_even),
        graph_test(casts_to_integers_saturate),
        graph_test(long_integers_stay_exact),
        graph_test(selects_among_broadcasts),
        graph_test(normalises_short_and_long_pixels),
        graph_test(merging_keeps_the_meaning),
        graph_test(runs_of_scales_and_shifts),
        graph_test(merging_shares_inputs_and_terms),
        graph_test(merging_stops_when_full),
        graph_test(builders_refuse_nonsense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
