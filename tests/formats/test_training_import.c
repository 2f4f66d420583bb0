/* The parameters of a model, and its forward pass in training. */
#include <math.h>
#include <string.h>

#include "formats/onnx/fields.h"
#include "passes/lowering/forward.h"
#include "support/naive.h"
#include "support/onnx_writer.h"

/* The model's one input has slot 0. */
enum { SEED_SLOT = 1, FIRST_PARAMETER_SLOT, MOST_PARAMETERS = 16 };

typedef struct import {
    scratch_file *f;
    lt_model *model;
    lt_zone zone;
    lt_parameters parameters;
    lt_graph graph;
    lt_forward forward;
    const double *slots[FIRST_PARAMETER_SLOT + MOST_PARAMETERS];
} import;

static import start(scratch_file *f, onnx_writer *w) {
import m = {.f = f, .zone.heap = & f->heap };
    lt_graph_init(&m.graph, &f->heap);
    if (open_written_model(w, f, &m.model) != LT_OK ||
        lt_model_parameters(m.model, &m.zone, &m.parameters, &f->error) != LT_OK)
        fail_msg("%s", f->error.message);
    return m;
}

static void end(import *m) {
    lt_graph_release(&m->graph);
    lt_zone_release(&m->zone);
    lt_model_close(m->model);
}

static int find(const import *m, const char *name) {
    int index = m->parameters.count - 1;
    while (index >= 0 && strcmp(m->parameters.items[index].tensor.name, name) != 0)
        index--;
    return index;
}

/* Every parameter but `frozen` gets a slot. */
static lt_status lower(import *m, const lt_shape *input, const char *frozen) {
    lt_port ports[MOST_PARAMETERS];
    for (int i = 0; i < m->parameters.count; i++)
        ports[i] = (lt_port){.slot = i == find(m, frozen) ? LT_NO_SLOT : FIRST_PARAMETER_SLOT + i};
    lt_training_request request = {&(lt_given){.dtype = LT_F32, .shape = *input}, &m->parameters, ports,
                                   .seed.slot = SEED_SLOT};
    lt_graph_release(&m->graph);
    return lt_lower_for_training(m->model, &request, &m->graph, &m->forward, &m->f->error);
}

static void set(import *m, const char *name, const double *values) {
    assert_true(find(m, name) >= 0);
    m->slots[FIRST_PARAMETER_SLOT + find(m, name)] = values;
}

static void assert_is(import *m, const lt_node *node, const double *expected) {
    assert_non_null(node);
    const double *values = naive_evaluate(&m->graph, node, m->slots, &m->zone);
    for (int64_t i = 0; i < lt_shape_elements(&node->shape); i++)
        assert_true(fabs(values[i] - expected[i]) <= 1e-4);
}

#define REALS(...) ((const double[]){__VA_ARGS__})

static onnx_writer start_graph(const lt_shape *input) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, input);
    put_output(&w, "y");
    return w;
}

static void put_batch_norm(onnx_writer *w, const char *inputs, const char *outputs) {
    open_node(w, "BatchNormalization", inputs, outputs);
    if (w->opset >= 14)
        put_int_attribute(w, "training_mode", strchr(outputs, ' ') != NULL);
    close_message(w);
}

/* The statistics are tied to the weights, as an exporter leaves a new layer. */
static onnx_writer start_batch_norm(const lt_shape *input, int opset) {
    onnx_writer w = start_graph(input);
    w.opset = opset;
    put_floats(&w, "scale", DIMS(1), (float[]){1});
    put_floats(&w, "bias", DIMS(1), (float[]){0});
    put_node(&w, "Identity", "bias", "mean");
    put_node(&w, "Identity", "scale", "variance");
    return w;
}

static void set_batch_norm(import *m, const double *x) {
    static const double values[] = {3, 5, 10, 4};
    static const char *const names[] = {"scale", "bias", "mean", "variance"};
    for (int i = 0; i < LT_COUNT(names); i++)
        set(m, names[i], &values[i]);
    m->slots[0] = x;
}

static void parameters_are_told_from_other_constants(void **state) {
    onnx_writer w = start_batch_norm(DIMS(2, 1, 4), 18);
    put_weight(&w, "factors", DIMS(3));
    put_weight(&w, "val_7", DIMS(1));
    put_weight(&w, "frozen.running_var", DIMS(1));
    put_int64s(&w, "counter", DIMS(3));
    put_batch_norm(&w, "x scale bias mean variance", "a new_mean new_variance");
    put_node(&w, "Sum", "a val_7 frozen.running_var", "b");
    put_node(&w, "Abs", "factors", "scales");
    put_node(&w, "Resize", "b  scales", "y");
import m = start(* state, & w);
    static const char *const expected[] = {"scale", "bias", "frozen.running_var", "mean", "variance"};
    assert_int_equal(m.parameters.count, LT_COUNT(expected));
    for (int i = 0; i < LT_COUNT(expected); i++) {
        assert_string_equal(m.parameters.items[i].tensor.name, expected[i]);
        assert_int_equal(m.parameters.items[i].role, i >= 2 ? LT_ROLE_STATISTIC : LT_ROLE_WEIGHT);
        assert_int_equal(m.parameters.items[i].moves, i >= 3);
    }
    assert_null(m.parameters.flaw);
    end(&m);
}

static void roles_depend_on_the_writer_the_name_and_the_reader(void **state) {
    static const struct {
        const char *producer, *type, *name, *inputs;
        lt_role role;
    } cases[] = {
        {"pytorch", "Conv", "onnx::Conv_81", "x onnx::Conv_81", LT_ROLE_FOLDED},
        {"pytorch", "Conv", "497", "x 497", LT_ROLE_FOLDED},
        {"pytorch", "MatMul", "val_4", "x val_4", LT_ROLE_FOLDED},
        {"pytorch", "Conv", "blur", "x blur", LT_ROLE_IN_DOUBT},
        {"pytorch", "Mul", "norm.weight", "x norm.weight", LT_ROLE_WEIGHT},
        {"other", "Conv", "kernel", "x kernel", LT_ROLE_WEIGHT},
        {"other", "MatMul", "const_fold_opt__3", "x const_fold_opt__3", LT_ROLE_WEIGHT},
        {"other", "Add", "const_fold_opt__3", "x const_fold_opt__3", LT_ROLE_IN_DOUBT},
        {"other", "Sub", "mean", "x mean", LT_ROLE_IN_DOUBT},
        {"other", "Add", "head_bias", "x head_bias", LT_ROLE_WEIGHT},
        {"lowtide", "Add", "val_4", "x val_4", LT_ROLE_WEIGHT},
        {"lowtide", "Sub", "running_mean", "x running_mean", LT_ROLE_WEIGHT},
    };
    for (int i = 0; i < LT_COUNT(cases); i++) {
        onnx_writer w = start_graph(DIMS(1, 2, 1));
        put_weight(&w, cases[i].name, DIMS(1, 2, 1));
        put_node(&w, cases[i].type, cases[i].inputs, "y");
        close_message(&w);
        put_text(&w, MODEL_PRODUCER, cases[i].producer);
        open_message(&w, 100); /* a field that nothing reads, which finishing the model closes in place of the graph */
import m = start(* state, & w);
        assert_int_equal(m.parameters.count, 1);
        assert_int_equal(m.parameters.items[0].role, cases[i].role);
        end(&m);
    }
}

static void each_tied_name_is_a_weight_of_its_own(void **state) {
    onnx_writer w = start_graph(DIMS(1));
    put_floats(&w, "a", DIMS(1), (float[]){2});
    put_node(&w, "Identity", "b", "c");
    put_node(&w, "Identity", "a", "b");
    put_node(&w, "Sum", "x a b c", "y");
import m = start(* state, & w);
    m.slots[0] = REALS(1);
    set(&m, "a", REALS(10));
    set(&m, "b", REALS(100));
    set(&m, "c", REALS(1000));
    assert_int_equal(lower(&m, DIMS(1), "b"), LT_OK);
    assert_is(&m, m.forward.outputs[0], REALS(1013));
    const lt_node *leaf = m.forward.leaves[find(&m, "c")];
    assert_true(leaf->constant && leaf->varies && !m.forward.leaves[find(&m, "b")] && !m.forward.seed);
    assert_int_equal(lt_node_source(m.forward.inputs[0])->port.slot, 0);
    end(&m);
}

static void a_shared_batch_norm_moves_its_statistics_once_for_each_call(void **state) {
    static const char *const second_calls[] = {"a scale bias mean variance", "a scale bias mean1 variance1"};
    for (int form = 0; form < 4; form++) {
        onnx_writer w = start_batch_norm(DIMS(2, 1), form / 2 ? 9 : 15);
        put_batch_norm(&w, "x scale bias mean variance", "a mean1 variance1");
        put_batch_norm(&w, second_calls[form % 2], "y mean2 variance2");
import m = start(* state, & w);
        set_batch_norm(&m, REALS(0, 4)); /* the first call turns these into 2 and 8 */
        assert_int_equal(lower(&m, DIMS(2, 1), ""), LT_OK);
        assert_is(&m, m.forward.outputs[0], REALS(2, 8));
        assert_is(&m, m.forward.moved[find(&m, "mean")], REALS((10 * 0.9 + 2 * 0.1) * 0.9 + 5 * 0.1));
        assert_is(&m, m.forward.moved[find(&m, "variance")], REALS((4 * 0.9 + 8 * 0.1) * 0.9 + 18 * 0.1));
        assert_null(m.forward.moved[find(&m, "scale")]);
        assert_file_refused(m.f, lower(&m, DIMS(1, 1), ""), "more than one value for each channel");
        end(&m);
    }
}

static void a_frozen_batch_norm_keeps_its_statistics(void **state) {
    for (int opset = 9; opset <= 15; opset += 6) {
        onnx_writer w = start_batch_norm(DIMS(2, 1), opset);
        put_batch_norm(&w, "x scale bias mean variance", "y");
import m = start(* state, & w);
        set_batch_norm(&m, REALS(0, 4));
        assert_int_equal(lower(&m, DIMS(2, 1), ""), LT_OK);
        assert_is(&m, m.forward.outputs[0], REALS(-10, -4));
        const int mean = find(&m, "mean");
        assert_true(m.parameters.items[mean].role == LT_ROLE_STATISTIC && !m.parameters.items[mean].moves &&
                    !m.forward.moved[mean]);
        end(&m);
    }
}

static void repeated_statistics_move_by_their_mean(void **state) {
    onnx_writer w = start_batch_norm(DIMS(1, 2, 2), 15);
    put_int64s(&w, "n", DIMS(2));
    put_node(&w, "Tile", "scale n", "scales");
    put_node(&w, "Tile", "bias n", "biases");
    put_node(&w, "Tile", "mean n", "means");
    put_node(&w, "Tile", "variance n", "variances");
    put_node(&w, "BatchNormalization", "x scales biases means variances", "y a b c d"); /* as PyTorch writes it */
import m = start(* state, & w);
    set_batch_norm(&m, REALS(0, 4, 10, 12));
    assert_int_equal(lower(&m, DIMS(1, 2, 2), ""), LT_OK);
    assert_is(&m, m.forward.moved[find(&m, "mean")], REALS(10 * 0.9 + 6.5 * 0.1));
    assert_is(&m, m.forward.moved[find(&m, "variance")], REALS(4 * 0.9 + 5 * 0.1));
    end(&m);
}

static void dropouts_draw_their_own_masks_from_the_seed(void **state) {
    enum { COUNT = 4000 };
    static double ones[COUNT];
    for (int i = 0; i < COUNT; i++)
        ones[i] = 1;
    onnx_writer w = start_graph(DIMS(COUNT));
    put_floats(&w, "ratio", &(lt_shape){0}, (float[]){0.2F});
    open_initializer(&w, "mode", ONNX_BOOL, &(lt_shape){0});
    put_bytes(&w, 9, "\1", 1);
    close_message(&w);
    put_node(&w, "Dropout", "x ratio mode", "a");
    put_node(&w, "Dropout", "a ratio mode", "b");
    put_node(&w, "Dropout", "b ratio", "y");
import m = start(* state, & w);
    assert_int_equal(m.parameters.count, 0);
    assert_int_equal(lower(&m, DIMS(COUNT), ""), LT_OK);
    m.slots[0] = ones;
    const double *results[2];
    for (int seed = 0; seed < 2; seed++) {
        m.slots[SEED_SLOT] = REALS(seed);
        results[seed] = naive_evaluate(&m.graph, m.forward.outputs[0], m.slots, &m.zone);
        int kept = 0;
        for (int i = 0; i < COUNT; i++) {
            assert_true(results[seed][i] == 0 || fabs(results[seed][i] - 1 / 0.64) < 1e-5);
            kept += results[seed][i] != 0;
        }
        assert_in_range(kept, COUNT * 0.61, COUNT * 0.67);
    }
    assert_memory_not_equal(results[0], results[1], sizeof ones);
    end(&m);
}

static void a_trained_exponent_is_not_folded(void **state) {
    onnx_writer w = start_graph(DIMS(1));
    put_floats(&w, "p", DIMS(1), (float[]){2});
    put_node(&w, "Pow", "x p", "y");
import m = start(* state, & w);
    m.slots[0] = REALS(2);
    set(&m, "p", REALS(3));
    assert_int_equal(lower(&m, DIMS(1), ""), LT_OK);
    assert_is(&m, m.forward.outputs[0], REALS(8));
    end(&m);
}

static void sizes_come_neither_from_data_nor_from_trained_weights(void **state) {
    for (int from_data = 0; from_data < 2; from_data++) {
        onnx_writer w = start_graph(DIMS(2));
        put_weight(&w, "w", DIMS(2));
        put_node(&w, "Relu", from_data ? "x" : "w", "a");
        put_node(&w, "NonZero", "a", "y");
import m = start(* state, & w);
        assert_file_refused(m.f, lower(&m, DIMS(2), ""), from_data ? "depend on the data" : "weight 'w'");
        assert_int_equal(lower(&m, DIMS(2), "w"), from_data ? LT_ERROR_DATA : LT_OK);
        end(&m);
    }
}

static lt_status lower_reshape_for_one_sample(scratch_file *f, const lt_shape *sizes) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(2, 3, 2));
    put_typed_output(&w, "y", ONNX_FLOAT, DIMS(2, 6));
    put_int64s(&w, "sizes", sizes);
    put_node(&w, "Reshape", "x sizes", "y");
import m = start(f, & w);
    assert_file_refused(f, lower(&m, DIMS(1, 3, 3), ""), "the model takes 2x3x2");
    lt_status status = lower(&m, DIMS(1, 3, 2), "");
    end(&m);
    return status;
}

static void another_batch_size_works_if_the_graph_allows_it(void **state) {
    assert_int_equal(lower_reshape_for_one_sample(*state, DIMS(-1, 6)), LT_OK);
    assert_file_refused(*state, lower_reshape_for_one_sample(*state, DIMS(2, 6)), "exported for batches of 2");
    assert_file_refused(*state, lower_reshape_for_one_sample(*state, DIMS(2, -1)), "does not follow the batch");
}

static void every_allocation_may_fail(void **state) {
    scratch_file *f = *state;
    onnx_writer w = start_batch_norm(DIMS(2, 1), 15);
    put_batch_norm(&w, "x scale bias mean variance", "y mean1 variance1");
import m = start(f, & w);
    lt_status status = LT_ERROR_SYSTEM;
    for (int attempt = 1; status != LT_OK; attempt++) {
        assert_int_equal(status, LT_ERROR_SYSTEM);
        lt_zone_release(&m.zone);
        f->heap.fail_at = f->heap.allocations + attempt;
        status = lt_model_parameters(m.model, &m.zone, &m.parameters, NULL);
        status = status == LT_OK ? lower(&m, DIMS(2, 1), "") : status;
    }
    assert_true(f->heap.allocations < f->heap.fail_at);
    end(&m);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(parameters_are_told_from_other_constants),
        file_test(roles_depend_on_the_writer_the_name_and_the_reader),
        file_test(each_tied_name_is_a_weight_of_its_own),
        file_test(a_shared_batch_norm_moves_its_statistics_once_for_each_call),
        file_test(a_frozen_batch_norm_keeps_its_statistics),
        file_test(repeated_statistics_move_by_their_mean),
        file_test(dropouts_draw_their_own_masks_from_the_seed),
        file_test(a_trained_exponent_is_not_folded),
        file_test(sizes_come_neither_from_data_nor_from_trained_weights),
        file_test(another_batch_size_works_if_the_graph_allows_it),
        file_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
