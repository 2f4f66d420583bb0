/* Models that are opened from memory, and what a caller states about their tensors. */
#include <stdio.h>
#include <string.h>

#include "formats/onnx/fields.h"
#include "support/onnx_writer.h"

static const float X[] = {1, 2, 3}, GAINS[] = {10, 20, 30};

static void put_external(onnx_writer *w, const char *name, const lt_shape *shape) {
    open_initializer(w, name, ONNX_FLOAT, shape);
    put_integer(w, TENSOR_LOCATION, LOCATION_EXTERNAL);
    close_message(w);
}

/* y = x ^ power * gains + running_mean. Only `power` and the unused `count` have their values in the model. */
static onnx_writer small_model(void) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(3));
    put_output(&w, "y");
    put_floats(&w, "power", DIMS(1), (float[]){2});
    put_int64s(&w, "count", DIMS(7));
    put_external(&w, "gains", DIMS(3));
    put_external(&w, "running_mean", DIMS(3));
    put_node(&w, "Pow", "x power", "a");
    put_node(&w, "Mul", "a gains", "b");
    put_node(&w, "Add", "b running_mean", "y");
    end_model(&w);
    return w;
}

#define SOURCE(w, ...)                                                                                                 \
    (&(lt_model_source){.size = sizeof(lt_model_source),                                                               \
                        .data = (w).bytes,                                                                             \
                        .bytes = (w).count,                                                                            \
                        .name = "net",                                                                                 \
                        .tensors = (lt_model_tensor[]){__VA_ARGS__},                                                   \
                        .tensor_count = LT_COUNT(((lt_model_tensor[]){__VA_ARGS__}))})

#define WITH_VALUES(tensor, values)                                                                                    \
    { .name = (tensor), .data = (values), .bytes = sizeof(float[3]) }

static void bind_x_and_y(scratch_file *f, lt_session *session, float y[3]) {
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, DIMS(3), X, &f->error));
    assert_ok(f, lt_bind_output_memory(session, 0, y, sizeof(float[3]), &f->error));
}

static void a_model_in_memory_runs_with_the_callers_unaligned_weights(void **state) {
    scratch_file *f = *state;
    onnx_writer w = small_model();
    _Alignas(float) char unaligned[1 + sizeof GAINS];
    memcpy(unaligned + 1, GAINS, sizeof GAINS);
    lt_session *session;
    assert_ok(f, lt_session_open_from(SOURCE(w, WITH_VALUES("gains", unaligned + 1), WITH_VALUES("running_mean", X)),
                                      NULL, &session, &f->error));
    float y[3];
    bind_x_and_y(f, session, y);
    assert_ok(f, lt_session_run(session, NULL, &f->error));
    assert_memory_equal(y, ((float[]){11, 82, 273}), sizeof y);

    const lt_file *file = lt_session_model_file(session, 0);
    assert_string_equal(lt_file_path(file), "net");
    assert_fails(f, lt_file_read(file, lt_file_size(file) - 1, y, 2, &f->error), LT_ERROR_DATA, "cut short");
    lt_session_close(session);
    free_model(&w);
}

static void an_output_may_not_overlap_the_models_memory(void **state) {
    scratch_file *f = *state;
    onnx_writer w = small_model();
    float memory[6] = {10, 20, 30};
    lt_session *session;
    assert_ok(f, lt_session_open_from(SOURCE(w, WITH_VALUES("gains", memory), WITH_VALUES("running_mean", X)), NULL,
                                      &session, &f->error));
    bind_x_and_y(f, session, memory + 2);
    assert_fails(f, lt_session_run(session, NULL, &f->error), LT_ERROR_USAGE, "overlaps the model's memory 'gains'");
    bind_x_and_y(f, session, (void *)w.bytes);
    assert_fails(f, lt_session_run(session, NULL, &f->error), LT_ERROR_USAGE, "overlaps the model's memory 'net'");
    bind_x_and_y(f, session, memory + 3);
    assert_ok(f, lt_session_run(session, NULL, &f->error));
    assert_memory_equal(memory, ((float[]){10, 20, 30, 11, 82, 273}), sizeof memory);
    lt_session_close(session);
    free_model(&w);
}

static int64_t planned_bytes(scratch_file *f, const lt_model_source *source) {
    lt_session *session;
    lt_session_options options = {.size = sizeof options, .budget_bytes = LT_BUDGET_SMALLEST, .threads = 1};
    assert_ok(f, lt_session_open_from(source, &options, &session, &f->error));
    assert_ok(f, lt_session_plan(session, NULL, &f->error));
    int64_t bytes = lt_session_summary(session)->planned_bytes;
    lt_session_close(session);
    return bytes;
}

static void the_models_bytes_are_not_copied(void **state) {
    scratch_file *f = *state;
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(1, 1024));
    put_output(&w, "y");
    put_weight(&w, "matrix", DIMS(1024, 2048));
    put_node(&w, "MatMul", "x matrix", "y");
    finish_model(&w, f);
    int64_t bytes =
        planned_bytes(f, &(lt_model_source){.size = sizeof(lt_model_source), .data = w.bytes, .bytes = w.count});
    assert_int_equal(bytes, planned_bytes(f, LT_MODEL_AT(f->path)));
    assert_true(bytes < (int64_t)w.count / 2);
    free_model(&w);
}

static void stated_roles_overrule_names(void **state) {
    scratch_file *f = *state;
    onnx_writer w = small_model();
    lt_trainer *trainer;
    assert_ok(f, lt_trainer_open_from(SOURCE(w, {.name = "power", .role = LT_TENSOR_CONSTANT},
                                             {.name = "gains", .role = LT_TENSOR_BUFFER},
                                             {.name = "running_mean", .role = LT_TENSOR_PARAMETER}),
                                      NULL, NULL, &trainer, &f->error));
    assert_int_equal(lt_trainer_weight_count(trainer), 2);
    const lt_weight_info *gains = lt_trainer_weight(trainer, 0), *mean = lt_trainer_weight(trainer, 1);
    assert_true(gains->frozen && !gains->in_doubt);
    assert_true(!mean->frozen && !mean->statistic && !mean->in_doubt);

    float y[3], bound[2][3] = {{10, 20, 30}, {1, 2, 3}};
    bind_x_and_y(f, lt_trainer_session(trainer), y);
    assert_fails(f, lt_trainer_read_weight(trainer, 0, y, 3, &f->error), LT_ERROR_DATA, "'gains' has no values");
    for (int i = 0; i < 2; i++) {
        assert_fails(f, lt_trainer_forward(trainer, NULL, NULL, &f->error), LT_ERROR_DATA, "has no values");
        assert_ok(f, lt_bind_weight_memory(trainer, i, bound[i], 3, &f->error));
    }
    assert_ok(f, lt_trainer_forward(trainer, NULL, NULL, &f->error));
    assert_memory_equal(y, ((float[]){11, 82, 273}), sizeof y);
    lt_trainer_close(trainer);
    free_model(&w);
}

/* Pow would read an exponent that is a constant. */
static void a_weight_without_values_has_a_shape_but_cannot_run(void **state) {
    scratch_file *f = *state;
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(3));
    put_output(&w, "y");
    put_external(&w, "power", DIMS(1, 1));
    put_node(&w, "Pow", "x power", "y");
    end_model(&w);
    const lt_model_source *source = SOURCE(w, {.name = "power"});
    lt_dtype dtype;
    lt_shape shape;
    assert_ok(f, lt_infer_outputs(source, &dtype, &shape, 1, &f->error));
    assert_true(dtype == LT_F32 && lt_shape_equal(&shape, DIMS(1, 3)));

    lt_session *session;
    assert_ok(f, lt_session_open_from(source, NULL, &session, &f->error));
    assert_fails(f, lt_session_plan(session, NULL, &f->error), LT_ERROR_DATA,
                 "net: node 'y' (Pow): a weight has no values");
    lt_session_close(session);
    free_model(&w);
}

static void axes_are_traced_through_a_weight_without_values(void **state) {
    scratch_file *f = *state;
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(1, 8, 8, 8));
    put_output(&w, "y");
    put_external(&w, "filter", DIMS(8, 8, 1, 1));
    put_node(&w, "Conv", "x filter", "y");
    end_model(&w);
    lt_session *session;
    lt_tensor_axes axes;
    assert_ok(f, lt_session_open_from(SOURCE(w, {.name = "filter"}), NULL, &session, &f->error));
    assert_ok(f, lt_session_axes(session, true, 0, &axes, &f->error));
    assert_true(axes.rank == 4 && axes.channels == 1 && axes.spatial == 0xc);
    lt_session_close(session);
    free_model(&w);
}

static void a_constant_is_no_running_statistic(void **state) {
    scratch_file *f = *state;
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(2, 3));
    put_output(&w, "y");
    put_weight(&w, "affine", DIMS(3));
    put_weight(&w, "mean", DIMS(3));
    put_weight(&w, "variance", DIMS(3));
    put_node(&w, "BatchNormalization", "x affine affine mean variance", "y");
    end_model(&w);
    lt_trainer *trainer;
    assert_ok(f, lt_trainer_open_from(SOURCE(w, {.name = "mean", .role = LT_TENSOR_CONSTANT},
                                             {.name = "variance", .role = LT_TENSOR_PARAMETER}),
                                      NULL, NULL, &trainer, &f->error));
    assert_int_equal(lt_trainer_find_weight(trainer, "mean"), -1);
    assert_true(lt_trainer_weight(trainer, lt_trainer_find_weight(trainer, "variance"))->statistic);
    lt_trainer_close(trainer);
    free_model(&w);
}

/* Only `gains` is trained, and `offsets` are the values of the frozen `running_mean`. */
static lt_trainer *open_trainer(scratch_file *f, const onnx_writer *w, const float *offsets) {
    lt_trainer_options options = {
        .size = sizeof options, .loss = LT_LOSS_OUTPUT, .optimizer = LT_OPTIMIZER_SGD, .rate = 0.75};
    lt_trainer *trainer;
    assert_ok(f, lt_trainer_open_from(SOURCE(*w, {.name = "power", .role = LT_TENSOR_CONSTANT},
                                             {"gains", LT_TENSOR_PARAMETER, GAINS, sizeof GAINS},
                                             {"running_mean", LT_TENSOR_BUFFER, offsets, sizeof(float[3])}),
                                      NULL, &options, &trainer, &f->error));
    assert_ok(f, lt_bind_input_memory(lt_trainer_session(trainer), 0, LT_F32, DIMS(3), X, &f->error));
    return trainer;
}

static void a_model_in_memory_is_checkpointed_and_saved(void **state) {
    scratch_file *f = *state;
    onnx_writer w = small_model();
    char saved[sizeof f->path + 8];
    snprintf(saved, sizeof saved, "%s.onnx", f->path);
    lt_trainer *trainer = open_trainer(f, &w, X);
    assert_ok(f, lt_trainer_step(trainer, NULL, &f->error));
    assert_ok(f, lt_trainer_checkpoint(trainer, f->path, &f->error));
    lt_trainer_close(trainer);

    trainer = open_trainer(f, &w, GAINS);
    assert_fails(f, lt_trainer_resume(trainer, f->path, &f->error), LT_ERROR_DATA, "another model than net");
    lt_trainer_close(trainer);

    trainer = open_trainer(f, &w, X);
    assert_ok(f, lt_trainer_resume(trainer, f->path, &f->error));
    assert_ok(f, lt_trainer_save(trainer, saved, &f->error));
    lt_trainer_close(trainer);
    free_model(&w);

    lt_session *session;
    float y[3];
    assert_ok(f, lt_session_open(saved, NULL, &session, &f->error));
    bind_x_and_y(f, session, y);
    assert_ok(f, lt_session_run(session, NULL, &f->error));
    lt_session_close(session);
    assert_int_equal(remove(saved), 0);
    /* The step has lowered each gain by the rate times x^2 / 3. */
    const float expected[] = {9.75F + 1, 4 * 19 + 2, 9 * 27.75F + 3};
    for (int i = 0; i < 3; i++)
        assert_float_equal(y[i], expected[i], 1e-3);
}

static void assert_refused(scratch_file *f, const lt_model_source *source, lt_status status, const char *words) {
    lt_session *session;
    assert_fails(f, lt_session_open_from(source, NULL, &session, &f->error), status, words);
    assert_null(session);
}

static void wrong_sources_are_refused(void **state) {
    scratch_file *f = *state;
    onnx_writer w = small_model();
    const size_t size = sizeof(lt_model_source);
    assert_refused(f, NULL, LT_ERROR_USAGE, "needs a model");
    assert_refused(f, &(lt_model_source){.path = "a"}, LT_ERROR_USAGE, "begin with its size");
    assert_refused(f, &(lt_model_source){.size = size}, LT_ERROR_USAGE, "either a path or data");
    assert_refused(f, &(lt_model_source){.size = size, .path = "a", .data = "b"}, LT_ERROR_USAGE,
                   "either a path or data");
    assert_refused(f, &(lt_model_source){.size = size, .data = "b", .bytes = SIZE_MAX}, LT_ERROR_USAGE, "cannot have");
    assert_refused(f, &(lt_model_source){.size = size, .path = "a", .tensor_count = 1}, LT_ERROR_USAGE,
                   "does not hold");
    assert_refused(f, &(lt_model_source){.size = size, .data = ""}, LT_ERROR_DATA, "model: not an ONNX model");
    assert_refused(f, &(lt_model_source){.size = size, .data = w.bytes, .bytes = w.count / 2}, LT_ERROR_DATA,
                   "model: ");
    free_model(&w);
}

static void wrong_statements_are_refused(void **state) {
    scratch_file *f = *state;
    onnx_writer w = small_model();
    assert_refused(f, SOURCE(w, {.name = "gains"}), LT_ERROR_DATA, "a model in memory has no folder");
    assert_refused(f, SOURCE(w, {.name = NULL}), LT_ERROR_USAGE, "has no name");
    assert_refused(f, SOURCE(w, {.name = "gains", .role = (lt_tensor_role)9}), LT_ERROR_USAGE, "9 is no role");
    assert_refused(f, SOURCE(w, {.name = "gains", .bytes = 12}), LT_ERROR_USAGE, "its data is NULL");
    assert_refused(f, SOURCE(w, {.name = "gains"}, {.name = "gains"}), LT_ERROR_USAGE, "listed twice");
    assert_refused(f, SOURCE(w, {.name = "gains", .data = X, .bytes = 8}), LT_ERROR_USAGE, "needs 12 bytes");
    assert_refused(f, SOURCE(w, WITH_VALUES("power", X)), LT_ERROR_USAGE, "does not mark it as external");
    assert_refused(f, SOURCE(w, {.name = "count", .role = LT_TENSOR_BUFFER}), LT_ERROR_USAGE, "it is int64");
    assert_refused(f, SOURCE(w, {.name = "gains"}, {.name = "running_mean"}, {.name = "x"}), LT_ERROR_USAGE,
                   "'x' is listed, but");
    free_model(&w);
}

static void every_allocation_may_fail(void **state) {
    scratch_file *f = *state;
    onnx_writer w = small_model();
    const lt_model_source *source = SOURCE(w, WITH_VALUES("gains", GAINS), {.name = "running_mean"});
    lt_model *model = NULL;
    lt_status status = LT_ERROR_SYSTEM;
    for (int attempt = 1; status != LT_OK; attempt++) {
        assert_int_equal(status, LT_ERROR_SYSTEM);
        f->heap.fail_at = f->heap.allocations + attempt;
        status = lt_model_open(&f->heap, source, &model, NULL);
    }
    lt_model_close(model);
    free_model(&w);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(a_model_in_memory_runs_with_the_callers_unaligned_weights),
        file_test(an_output_may_not_overlap_the_models_memory),
        file_test(the_models_bytes_are_not_copied),
        file_test(stated_roles_overrule_names),
        file_test(a_weight_without_values_has_a_shape_but_cannot_run),
        file_test(axes_are_traced_through_a_weight_without_values),
        file_test(a_constant_is_no_running_statistic),
        file_test(a_model_in_memory_is_checkpointed_and_saved),
        file_test(wrong_sources_are_refused),
        file_test(wrong_statements_are_refused),
        file_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
