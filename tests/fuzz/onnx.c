/* Opens a model, plans it for inference or for training, and runs it if it is small. The file's length picks the
 * options. */
#include <string.h>

#include "api/trainer.h"
#include "fuzz/trial.h"

#define DYNAMIC_SIZE 3

/* Planning a larger input can take a minute here, above all at the smallest budget. */
#define MOST_ELEMENTS (INT64_C(1) << 32)

static int read_zeros(void *input, const lt_region *region, void *data) {
    size_t bytes = lt_dtype_size(((const lt_tensor_info *)input)->dtype);
    for (int axis = 0; axis < region->rank; axis++)
        bytes *= (size_t)(region->hi[axis] - region->lo[axis]);
    memset(data, 0, bytes);
    return 0;
}

static int discard_text(void *user, const char *text, size_t length) {
    (void)user, (void)text, (void)length;
    return 0;
}

static lt_status bind_inputs(lt_session *session, lt_error *error) {
    const lt_tensor_info *input;
    for (int i = 0; (input = lt_session_input(session, i)); i++) {
        lt_shape shape = input->shape.rank < 0 ? (lt_shape){2, {-1, -1}} : input->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = shape.dims[axis] < 0 ? DYNAMIC_SIZE : shape.dims[axis];
        if (lt_shape_valid(&shape) && lt_shape_elements(&shape) > MOST_ELEMENTS)
            return lt_fail(error, LT_ERROR_DATA, "the input is too large to fuzz");
        LT_TRY(lt_bind_input_callback(session, i, input->dtype, &shape, read_zeros, (void *)input, error));
    }
    return LT_OK;
}

static void infer(trial *t, const char *path, const lt_session_options *options, lt_format format) {
    lt_session *session;
    lt_report *report = NULL;
    if (succeeded(t, lt_session_open_on(&t->heap, path, options, &session, &t->error)) &&
        succeeded(t, bind_inputs(session, &t->error)) && succeeded(t, lt_session_plan(session, &report, &t->error)) &&
        succeeded(t, lt_report_write(report, format, discard_text, NULL, &t->error)) && is_quick(session))
        succeeded(t, lt_session_run(session, NULL, &t->error));
    lt_report_free(report);
    lt_session_close(session);
}

static void train(trial *t, const char *path, const lt_session_options *session_options) {
    lt_trainer_options options = {.size = sizeof options, .loss = LT_LOSS_OUTPUT, .optimizer = LT_OPTIMIZER_SGD};
    lt_trainer *trainer;
    if (succeeded(t, lt_trainer_open_on(&t->heap, path, session_options, &options, &trainer, &t->error)) &&
        succeeded(t, bind_inputs(lt_trainer_session(trainer), &t->error)) &&
        succeeded(t, lt_trainer_plan(trainer, NULL, &t->error)) && is_quick(lt_trainer_session(trainer)))
        succeeded(t, lt_trainer_step(trainer, NULL, &t->error));
    lt_trainer_close(trainer);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static const char external_data[1024], *external_path;
    if (!external_path)
        external_path = trial_file("data", external_data, sizeof external_data);
    trial t = {0};
    const char *path = trial_file("model.onnx", bytes, count);
    lt_session_options options = {.size = sizeof options,
                                  .budget_bytes = count % 2 ? LT_BUDGET_SMALLEST : 64 * LT_MIB,
                                  .spill_directory = count % 3 ? NULL : trial_folder(),
                                  .threads = 1,
                                  .precision = count % 7 ? LT_PRECISION_OF_MODEL : LT_PRECISION_FP16};
    if (count % 5)
        infer(&t, path, &options, count % 11 ? LT_FORMAT_JSON : LT_FORMAT_TEXT);
    else
        train(&t, path, &options);
    return end_trial(&t);
}
