/* A trainer's promise, and lt_trainer_plan. The promise covers an epoch's short last batch as well as a full one.
 *
 * Before it refuses a budget, the trainer tries its low-memory mode. With a spill directory, that mode keeps only the
 * running statistics in memory, and spills all weights and moments. Without one, it stops holding all the gradients of
 * a float16 step, at the price of a trial run before each step. */
#ifndef LT_TRAIN_STEP_PROMISE_H
#define LT_TRAIN_STEP_PROMISE_H

#include "train/trainer.h"

/* Opens the inputs and targets of the present call, describes its graph in the trainer's `step`, makes the promise, and
 * allocates the state. */
lt_status lt_promise_trainer_call(lt_trainer *trainer, lt_memory_estimate *estimate, lt_error *error);

#endif
