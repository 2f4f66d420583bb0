/* Resumes from a file, as the trainer that wrote the committed checkpoint, and plans and takes a step. */
#include "fuzz/trial.h"
#include "train/open.h"

#define MODEL SOURCE_ROOT "/tests/cli/checkpoint_v1/model.onnx"

enum { SAMPLES = 10, FEATURES = 5, CLASSES = 3 };

static lt_status open_trainer(trial *t, lt_trainer **trainer) {
    static const float zeros[SAMPLES * FEATURES];
    lt_session_options session = {.size = sizeof session, .budget_bytes = 64 * LT_MIB, .threads = 1};
    lt_trainer_options options = {
        .size = sizeof options, .loss = LT_LOSS_MSE, .optimizer = LT_OPTIMIZER_ADAM, .batch = 4, .shuffle = true};
    LT_TRY(lt_trainer_open_on(&t->heap, LT_MODEL_AT(MODEL), &session, &options, trainer, &t->error));
    LT_TRY(lt_bind_target_memory(*trainer, 0, LT_F32, &(lt_shape){2, {SAMPLES, CLASSES}}, zeros, &t->error));
    return lt_bind_input_memory(lt_trainer_session(*trainer), 0, LT_F32, &(lt_shape){2, {SAMPLES, FEATURES}}, zeros,
                                &t->error);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    trial t = {0};
    lt_trainer *trainer;
    if (succeeded(&t, open_trainer(&t, &trainer)) &&
        succeeded(&t, lt_trainer_resume(trainer, trial_file("checkpoint", bytes, count), &t.error)))
        succeeded(&t, lt_trainer_step(trainer, NULL, &t.error));
    lt_trainer_close(trainer);
    return end_trial(&t);
}
