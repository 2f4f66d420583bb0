/* Opens a model, plans it for inference or for training, and runs it if it is small. The file's length picks the
 * options and the processing. */
#include <string.h>

#include "fuzz/trial.h"
#include "support/testing.h"
#include "train/open.h"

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

/* Draws no value, one, or a few, which may or may not be as many as the channels. */
static lt_channel_values draw_values(rng *random) {
    static const double values[] = {1.0 / 255, -2, 0.5, 1e30};
    return (lt_channel_values){values, random_int(random, 0, random_chance(random, 0.8) ? 1 : LT_COUNT(values))};
}

static lt_tensor_layout draw_layout(rng *random) {
    return (lt_tensor_layout)random_int(random, LT_LAYOUT_OF_MODEL, LT_CHANNELS_LAST);
}

/* A setting that does not suit the model is refused, and the trial goes on without it. */
static void add_processing(trial *t, lt_session *session, rng *random) {
    static const int multiples[] = {1, 2, 4, 7, 32, 65536};
    lt_input_processing inputs[3] = {0};
    inputs[0].layout = draw_layout(random);
    inputs[1].scale = draw_values(random);
    inputs[1].mean = draw_values(random);
    inputs[1].std = draw_values(random);
    inputs[2].pad_to = random_chance(random, 0.5) ? multiples[random_int(random, 0, LT_COUNT(multiples) - 1)] : 0;
    for (lt_input_processing *input = inputs; input < inputs + LT_COUNT(inputs); input++) {
        input->size = sizeof *input;
        succeeded(t, lt_process_input(session, (int)random_int(random, LT_EVERY_TENSOR, 0), input, &t->error));
    }
    lt_output_processing output = {.size = sizeof output, .layout = draw_layout(random)};
    output.argmax = random_chance(random, 0.4);
    succeeded(t, lt_process_output(session, (int)random_int(random, LT_EVERY_TENSOR, 0), &output, &t->error));
}

static void infer(trial *t, const char *path, const lt_session_options *options, rng *random) {
    lt_session *session;
    lt_report *report = NULL;
    lt_format format = random_chance(random, 0.9) ? LT_FORMAT_JSON : LT_FORMAT_TEXT;
    if (!succeeded(t, lt_session_open_on(&t->heap, LT_MODEL_AT(path), options, &session, &t->error)))
        return;
    if (random_chance(random, 0.4))
        add_processing(t, session, random);
    if (succeeded(t, bind_inputs(session, &t->error)) && succeeded(t, lt_session_plan(session, &report, &t->error)) &&
        succeeded(t, lt_report_write(report, format, discard_text, NULL, &t->error)) && is_quick(session))
        succeeded(t, lt_session_run(session, NULL, &t->error));
    lt_report_free(report);
    lt_session_close(session);
}

static void train(trial *t, const char *path, const lt_session_options *session_options) {
    lt_trainer_options options = {.size = sizeof options, .loss = LT_LOSS_OUTPUT, .optimizer = LT_OPTIMIZER_SGD};
    lt_trainer *trainer;
    if (succeeded(t, lt_trainer_open_on(&t->heap, LT_MODEL_AT(path), session_options, &options, &trainer, &t->error)) &&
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
        infer(&t, path, &options, &(rng){count});
    else
        train(&t, path, &options);
    return end_trial(&t);
}
