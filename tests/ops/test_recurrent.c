#include <math.h>

#include "ops/compose.h"
#include "ops/recurrent/gradient.h"
#include "support/fixture.h"
#include "support/gradient_check.h"
#include "support/region_check.h"

typedef struct sizes {
    int64_t batch, steps, units;
} sizes;

static lt_recurrent_spec random_settings(rng *random, lt_cell cell, bool smooth) {
    lt_recurrent_spec spec = lt_usual_recurrent_spec(cell);
    spec.reverse = random_chance(random, 0.5);
    spec.clip = random_chance(random, 0.3) ? 0.7F : 0;
    for (int i = 0; i < LT_COUNT(spec.activations); i++) {
        lt_gate_function function = (lt_gate_function)random_int(random, 0, LT_GATE_FUNCTIONS - 1);
        if (random_chance(random, 0.5) && !(smooth && function == LT_GATE_THRESHOLDED_RELU))
            spec.activations[i] = (lt_gate_activation){function, 0.6F, 0.4F};
    }
    return spec;
}

/* With `slots`, the floating-point operands are variables, and otherwise literals. */
static lt_node *operand(fixture *f, int *slots, lt_dtype dtype, const lt_shape *shape, double scale) {
    if (!slots)
        return random_literal(&f->graph, &f->random, dtype, shape, -scale, scale);
    return lt_affine(&f->graph, lt_graph_input(&f->graph, dtype, shape, (lt_port){.slot = (*slots)++}), scale, 0);
}

static lt_node *random_layer(fixture *f, lt_recurrent_spec spec, sizes n, lt_dtype dtype, int *slots) {
    int64_t gates = lt_gate_count(spec.cell) * n.units;
    spec.input = operand(f, slots, dtype, SHAPE(n.batch, n.steps, gates), 1);
    spec.weights = operand(f, slots, dtype, SHAPE(gates, n.units), 0.7 / sqrt((double)n.units));
    if (random_chance(&f->random, 0.7))
        spec.initial = operand(f, slots, dtype, SHAPE(n.batch, 1, lt_state_parts(spec.cell) * n.units), 1);
    if (random_chance(&f->random, 0.4))
        spec.mask = random_literal(&f->graph, &f->random, LT_BOOL, SHAPE(n.batch, n.steps, 1), 0, 1);
    if (random_chance(&f->random, 0.5) && (spec.cell == LT_CELL_GRU || lt_is_lstm(spec.cell)))
        spec.vector = operand(f, slots, dtype, SHAPE(lt_is_lstm(spec.cell) ? 3 * n.units : n.units), 0.3);
    return lt_recurrent(&f->graph, &spec);
}

/* Checks a layer, and the backward scan that the gradient of one of its operands builds. */
static void check_both(fixture *f, lt_recurrent_spec spec, sizes n, lt_dtype dtype, int regions) {
    double error = dtype == LT_F64 ? 1e-11 : 2e-5;
    check_options options = {.absolute = error, .relative = error, .regions = regions};
    lt_node *layer = random_layer(f, spec, n, dtype, NULL);
    check_regions(&f->graph, layer, &f->random, options);
    lt_recurrent_grad(&f->graph, layer, operand(f, NULL, dtype, &layer->shape, 1),
                      random_chance(&f->random, 0.5) ? LT_RECURRENT_INPUT : LT_RECURRENT_INITIAL);
    int id = f->graph.node_count - 1;
    while (f->graph.nodes[id]->op != &lt_op_recurrent_gradient)
        id--;
    check_regions(&f->graph, f->graph.nodes[id], &f->random, options);
}

static void any_region_of_small_layers(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(70); i++) {
        sizes n = {random_int(&f->random, 1, 9), random_int(&f->random, 1, 6), random_int(&f->random, 1, 36)};
        check_both(f, random_settings(&f->random, (lt_cell)((i + LT_CELL_LSTM) % 5), true), n,
                   i % 4 == 3 ? LT_F64 : LT_F32, 2);
    }
}

/* Threads share these by their units or by their samples, and a card takes a launch for each step. */
static void large_layers(void **state) {
    fixture *f = *state;
    for (lt_cell cell = LT_CELL_RNN; cell <= LT_CELL_LSTM; cell++) {
        check_both(f, lt_usual_recurrent_spec(cell), (sizes){1 + cell % 2, 3, 203}, LT_F32, 1);
        check_both(f, lt_usual_recurrent_spec(cell), (sizes){cell == LT_CELL_RNN ? 200 : 14, 3, 70}, LT_F32, 1);
    }
}

static void gradients_agree_with_differences(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(150); i++) {
        sizes n = {random_int(&f->random, 1, 3), random_int(&f->random, 1, 5),
                   random_int(&f->random, 1, i % 7 ? 4 : 18)};
        int slots = 0;
        lt_node *y =
            random_layer(f, random_settings(&f->random, (lt_cell)(i % 5), false), n, i % 4 ? LT_F32 : LT_F64, &slots);
        check_gradients(&f->graph, y, &f->random, (gradient_options){0});
        lt_graph_release(&f->graph);
        lt_graph_init(&f->graph, &f->heap);
    }
}

static void the_final_state_is_the_last_step_at_any_length(void **state) {
    fixture *f = *state;
    for (int i = 0; i < 4; i++) {
        lt_recurrent_spec spec = lt_usual_recurrent_spec(LT_CELL_LSTM);
        spec.reverse = i % 2;
        lt_node *layer = random_layer(f, spec, (sizes){2, i < 2 ? 3 : 3000, 3}, LT_F32, NULL);
        lt_node *last = lt_pick(&f->graph, layer, LT_TIME_AXIS, spec.reverse ? 0 : layer->shape.dims[LT_TIME_AXIS] - 1);
        assert_memory_equal(naive_evaluate(&f->graph, lt_final_state(&f->graph, layer), NULL, &f->graph.zone),
                            naive_evaluate(&f->graph, last, NULL, &f->graph.zone), 12 * sizeof(double));
    }
}

static void refuses_operands_that_do_not_fit(void **state) {
    fixture *f = *state;
    lt_recurrent_spec spec = lt_usual_recurrent_spec(LT_CELL_GRU);
    spec.weights = operand(f, NULL, LT_F32, SHAPE(6, 2), 1);
    spec.input = operand(f, NULL, LT_F32, SHAPE(1, 4, 5), 1);
    assert_not_built(&f->graph, lt_recurrent(&f->graph, &spec), "1x4x6 as its input");
    spec.input = operand(f, NULL, LT_F32, SHAPE(1, 4, 6), 1);
    spec.initial = operand(f, NULL, LT_F64, SHAPE(1, 1, 2), 1);
    assert_not_built(&f->graph, lt_recurrent(&f->graph, &spec), "initial state");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(any_region_of_small_layers),       graph_test(large_layers),
        graph_test(gradients_agree_with_differences), graph_test(the_final_state_is_the_last_step_at_any_length),
        graph_test(refuses_operands_that_do_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
