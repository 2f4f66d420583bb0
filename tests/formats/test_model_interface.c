/* Runs and trains a model that has nothing to do with ONNX, through the public calls.
 *
 * This file defines lt_model_open, so the linker leaves the library's own out, and all of formats/onnx with it. */
#include <string.h>

#include "formats/open.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "passes/lowering/parameters.h"
#include "passes/lowering/readback.h"
#include "support/scratch_file.h"

/* ---- The model ----
 *
 * Layer 0 multiplies each of an image's two channels by a gain. The model "gain" ends there. In the model "head", layer
 * 1 keeps as many columns as the second input says, so the output's shape depends on the data. */

enum { GAIN_LAYER, HEAD_LAYER };

static const float GAINS[] = {2, -1};
static const lt_parameter GAIN = {
    {"gain", LT_F32, {4, {1, 2, 1, 1}}, {.memory = (void *)GAINS}}, LT_ROLE_WEIGHT, false};
static const lt_declared INPUTS[] = {{"image", LT_F32, {4, {-1, -1, -1, -1}}, {0}, NULL},
                                     {"columns", LT_I64, {0}, {0}, NULL}};
static const lt_declared OUTPUT = {"result", LT_F32, {4, {-1, -1, -1, -1}}, {0}, NULL};

typedef struct toy_state {
    lt_node *scaled, *result;
} toy_state;

static lt_node *first_columns(lt_lowering *lowering, lt_node *x) {
    const int64_t *columns = lt_known_values(lowering, lowering->inputs[1]);
    if (!x || (!columns && lt_request_readback(lowering, lowering->inputs[1])))
        return NULL;
    lt_slice_attrs slice = lt_slice_whole(&x->shape);
    slice.axes[3].size = columns ? lt_clamp(*columns, 1, x->shape.dims[3]) : x->shape.dims[3];
    lowering->graph.layer = HEAD_LAYER;
    return lt_slice(&lowering->graph, x, &slice);
}

static bool toy_lower(lt_lowering *lowering) {
    toy_state *state = lowering->state;
    if (!state) {
        state = lowering->state = lt_lowering_array(lowering, &lowering->zone, 1, sizeof *state);
        if (!state)
            return false;
        lowering->graph.layer = GAIN_LAYER;
        lt_node *gain = lowering->training ? lt_lower_parameter(lowering, 0) : lt_lower_weight(lowering, &GAIN.tensor);
        state->scaled = lt_binary(&lowering->graph, LT_FN_MUL, lowering->inputs[0], gain);
    }
    state->result = lowering->model->layer_count > HEAD_LAYER ? first_columns(lowering, state->scaled) : state->scaled;
    return state->result != NULL;
}

static lt_value toy_output(lt_lowering *lowering, int index) {
    assert_int_equal(index, 0);
    const toy_state *state = lowering->state;
    return state ? (lt_value){state->result, state->result != NULL} : (lt_value){0};
}

static void toy_mark_live(lt_lowering *lowering, bool *live) {
    live[((const toy_state *)lowering->state)->scaled->id] = true;
}

static void toy_show_axes(lt_lowering *lowering, lt_evidence_callback report, void *user) {
    report(user, &(lt_axis_evidence){lowering->inputs[0], .channels = 1, .certain = true});
}

static lt_layer_label toy_layer(const lt_model *model, int index) {
    (void)model;
    return index == GAIN_LAYER ? (lt_layer_label){"scale", "Gain"} : (lt_layer_label){"keep", "Head"};
}

static lt_status toy_parameters(const lt_model *model, lt_zone *zone, lt_parameters *parameters, lt_error *error) {
    (void)model, (void)zone, (void)error;
    *parameters = (lt_parameters){.items = &GAIN, .count = 1};
    return LT_OK;
}

static void toy_close(lt_model *model) {
    test_free(model);
}

lt_status lt_model_open(lt_heap *heap, const lt_model_source *source, lt_model **model, lt_error *error) {
    static const lt_model_ops ops = {.close = toy_close,
                                     .layer = toy_layer,
                                     .lower = toy_lower,
                                     .output = toy_output,
                                     .mark_live = toy_mark_live,
                                     .show_axes = toy_show_axes,
                                     .parameters = toy_parameters};
    (void)heap, (void)error;
    int layers = strcmp(source->path, "head") == 0 ? 2 : 1;
    *model = test_malloc(sizeof **model);
    **model = (lt_model){&ops,
                         "toy",
                         .inputs = INPUTS,
                         .input_count = layers,
                         .outputs = &OUTPUT,
                         .output_count = 1,
                         .layer_count = layers};
    return LT_OK;
}

/* ---- Tests ---- */

static const lt_shape IMAGE = {4, {1, 2, 1, 3}};
static const float PIXELS[] = {1, 2, 3, 4, 5, 6};

static void a_session_runs_it_and_reports_its_layers(void **state) {
    scratch_file *f = *state;
    lt_session *session;
    lt_report *report;
    float result[6];
    assert_ok(f, lt_session_open("gain", NULL, &session, &f->error));
    assert_null(lt_session_model_file(session, 0));
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, &IMAGE, PIXELS, &f->error));
    assert_ok(f, lt_bind_output_memory(session, 0, result, sizeof result, &f->error));
    assert_ok(f, lt_session_run(session, NULL, &f->error));
    assert_memory_equal(result, ((float[]){2, 4, 6, -4, -5, -6}), sizeof result);

    assert_ok(f, lt_session_plan(session, &report, &f->error));
    assert_string_equal(lt_report_layer(report, 0)->type, "Gain");
    assert_null(lt_report_layer(report, 1));
    lt_report_free(report);

    assert_ok(f, lt_bind_input_shape(session, 0, &(lt_shape){5, {2, 2, 2, 2, 2}}, &f->error));
    assert_fails(f, lt_session_plan(session, NULL, &f->error), LT_ERROR_DATA, "toy: input 'image' has shape");
    lt_session_close(session);
}

static void processing_wraps_it(void **state) {
    scratch_file *f = *state;
    lt_session *session;
    lt_input_processing input = {
        .size = sizeof input, .mean = {(double[]){2, 5}, 2}, .layout = LT_CHANNELS_LAST, .pad_to = 4};
    uint8_t labels[3];
    assert_ok(f, lt_session_open("gain", NULL, &session, &f->error));
    assert_ok(f, lt_process_input(session, 0, &input, &f->error));
    assert_ok(f, lt_process_output(session, 0,
                                   &(lt_output_processing){.size = sizeof(lt_output_processing), .argmax = true},
                                   &f->error));
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, &(lt_shape){4, {1, 1, 3, 2}}, PIXELS, &f->error));
    assert_ok(f, lt_bind_output_memory(session, 0, labels, sizeof labels, &f->error));
    assert_ok(f, lt_session_run(session, NULL, &f->error));
    /* The pixels' scores are (-2, 3), (2, 1) and (6, -1). */
    assert_memory_equal(labels, ((uint8_t[]){1, 0, 0}), sizeof labels);
    assert_true(lt_shape_equal(&lt_session_result(session, 0)->shape, &(lt_shape){3, {1, 1, 3}}));
    lt_session_close(session);
}

static void a_readback_cuts_it_into_phases(void **state) {
    scratch_file *f = *state;
    lt_session *session;
    float result[4];
    const int64_t columns = 2;
    assert_ok(f, lt_session_open("head", NULL, &session, &f->error));
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, &IMAGE, PIXELS, &f->error));
    assert_ok(f, lt_bind_input_memory(session, 1, LT_I64, &(lt_shape){0}, &columns, &f->error));
    assert_ok(f, lt_bind_output_memory(session, 0, result, sizeof result, &f->error));
    assert_ok(f, lt_session_run(session, NULL, &f->error));
    assert_true(lt_session_summary(session)->data_dependent);
    assert_memory_equal(result, ((float[]){2, 4, -4, -5}), sizeof result);
    lt_session_close(session);
}

static void a_trainer_trains_it_and_saves_its_weights(void **state) {
    scratch_file *f = *state;
    lt_trainer *trainer;
    lt_trainer_options options = {
        .size = sizeof options, .loss = LT_LOSS_OUTPUT, .optimizer = LT_OPTIMIZER_SGD, .rate = 1};
    float gains[2];
    assert_ok(f, lt_trainer_open("gain", NULL, &options, &trainer, &f->error));
    assert_ok(f, lt_bind_input_memory(lt_trainer_session(trainer), 0, LT_F32, &IMAGE, PIXELS, &f->error));
    assert_ok(f, lt_trainer_step(trainer, NULL, &f->error));
    assert_ok(f, lt_trainer_read_weight(trainer, lt_trainer_find_weight(trainer, "gain"), gains, 2, &f->error));
    assert_float_equal(gains[0], 2 - 6.0 / 6, 1e-6);
    assert_float_equal(gains[1], -1 - 15.0 / 6, 1e-6);
    assert_ok(f, lt_trainer_save(trainer, f->path, &f->error));
    lt_trainer_close(trainer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(a_session_runs_it_and_reports_its_layers),
        file_test(processing_wraps_it),
        file_test(a_readback_cuts_it_into_phases),
        file_test(a_trainer_trains_it_and_saves_its_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
