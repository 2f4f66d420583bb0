/* Executes the plan of a training step, or one half of it, and applies each gradient as the executor hands it over. */
#ifndef LT_TRAIN_STEP_RUN_H
#define LT_TRAIN_STEP_RUN_H

#include "session/execute.h"
#include "train/trainer.h"

static inline bool lt_goes_backward(const lt_trainer *trainer) {
    return trainer->call == LT_CALL_STEP || trainer->call == LT_CALL_BACKWARD;
}

/* Runs the present call as the run's only phase. The caller ends that phase. */
lt_status lt_run_step(lt_trainer *trainer, lt_run *run, lt_prepared *prepared, lt_error *error);

#endif
