/* Gives an array to a model, plans that, and runs it. The file's length picks the shape that the model declares. */
#include "fuzz/trial.h"
#include "support/onnx_writer.h"

static const char *write_model(const lt_shape *declared) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, declared);
    put_node(&w, "Relu", "x", "y");
    put_output(&w, "y");
    end_model(&w);
    const char *path = trial_file("model.onnx", w.bytes, w.count);
    free_model(&w);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static const lt_shape declared[] = {
        {1, {-1}}, {2, {-1, -1}}, {3, {-1, -1, -1}}, {4, {1, 3, -1, -1}}, {8, {-1, -1, -1, -1, -1, -1, -1, -1}}};
    trial t = {0};
    lt_session_options options = {.size = sizeof options, .budget_bytes = LT_BUDGET_SMALLEST, .threads = 1};
    lt_session *session;
    const char *model = write_model(&declared[count % LT_COUNT(declared)]);
    if (succeeded(&t, lt_session_open_on(&t.heap, LT_MODEL_AT(model), &options, &session, &t.error)) &&
        succeeded(&t, lt_bind_input_file(session, 0, trial_file("x.npy", bytes, count), &t.error)) &&
        succeeded(&t, lt_session_plan(session, NULL, &t.error)))
        succeeded(&t, lt_session_run(session, NULL, &t.error));
    lt_session_close(session);
    return end_trial(&t);
}
